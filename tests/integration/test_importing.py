"""`init --from`: import realistic files and directories as specs that can be planned and locked."""

import shutil

import pytest
import yaml

from envbuilder.commands.init.importer import import_spec
from envbuilder.errors import InputError
from envbuilder.matrix.plan.planner import create_plan
from envbuilder.matrix.readers.notes import format_notes
from envbuilder.matrix.spec.loader import load_spec
from tests.support.project import REPOSITORY
from tests.support.research import REPOSITORIES

EXTENSION = {
    "setup.py": "import torch\nsetup(name='ops', install_requires=['torch>=2.2'], extras_require={'test': ['scipy']})",
    "csrc/ops.cu": "",
    "tests/test_ops.py": "import ops, einops\n",
}


class ImportResult:
    def __init__(self, project, clients, files, source, relax):
        for name, text in files.items():
            project.write_file(name, text)
        file = project.directory / "matrix.yaml"
        result = import_spec(project.directory / source, file, clients, (), relax=relax)
        file.write_text(result.text)
        self.text, self.notes_text = result.text, "\n".join(format_notes(result.notes))
        self.spec = load_spec(file)
        self.stacks = create_plan(self.spec, file).stacks
        self.first = next(iter(self.stacks.values()))
        self.requirements = set(self.first.requirements)


@pytest.fixture
def import_project(project, clients):
    def import_files(files, source=None, relax=False):
        return ImportResult(project, clients, files, source or (next(iter(files)) if len(files) == 1 else "."), relax)

    return import_files


def test_a_requirements_file_with_vendor_wheels(import_project):
    files = {
        "requirements.txt": """
            -f https://download.pytorch.org/whl/torch_stable.html
            -r more/base.txt
            Torch == 1.10.0+cu113   # ours
            torch_scatter==2.0.9+pt110cu113
            """,
        "more/base.txt": "pywin32 ; os_name == 'nt'\nsklearn==0.0\nsix==1.16.0 --no-binary six\npython==3.8\nos\n",
    }
    result = import_project(files, "requirements.txt")
    assert result.requirements == {"torch==1.10.0", "torch-scatter==2.0.9", "scikit-learn", "six==1.16.0"}
    assert (result.first.cuda, result.first.python, result.first.sources[:2]) == ("11.3", "3.8", ("pypi", "vendor"))
    assert result.first.as_of.startswith("2022-")
    for expected_text in (
        "1.10.0+cu113 became",
        "sklearn==0.0 became scikit-learn",
        "pywin32",
        "--no-binary",
        "base.txt:5: os",
    ):
        assert expected_text in result.notes_text


EQUIVALENT_FILES = {
    "env.yml": """
        dependencies:
          - pytorch::pytorch 1.12.1 py3.10_cuda11.3_cudnn8.3.2_0
          - python=3.10
          - "pyyaml[version='6.0.0']"
          - libpng
          - pip: [six==1.16.0]
        """,
    "conda-list.txt": """
        # packages in environment at /opt/conda:
        # Name    Version   Build  Channel
        libpng    1.6.37    hbc83047_0
        python    3.10.4    h12debd9_0
        pytorch   1.12.1    py3.10_cuda11.3_cudnn8.3.2_0    pytorch
        pyyaml    6.0.0     py310h7f8727e_1
        six       1.16.0    pypi_0    pypi
        """,
    "exported.txt": "libpng=1.6.37=h0\npython=3.10.4=h0\npytorch=1.12.1=py3.10_cuda11.3_0\npyyaml=6.0.0=py310\n"
    "six=1.16.0=pypi_0\n",
    "explicit.txt": "@EXPLICIT\n"
    + "".join(
        f"https://conda.example/linux-64/{file}.tar.bz2#00\n"
        for file in ("python-3.10.4-h0", "pytorch-1.12.1-cuda113py310", "pyyaml-6.0.0-py310", "six-1.16.0-pyh_0")
    ),
    "pip-list.txt": "$ pip list\nPackage Version\n------- -------\npython 3.10\nPyYAML 6.0.0\nsix 1.16.0\n"
    "torch 1.12.1+cu113\nmine 0.1 /home/me/mine\n",
    "Pipfile": '[packages]\ntorch = "==1.12.1+cu113"\npyyaml = {version = "==6.0.0"}\nsix = "==1.16.0"\n'
    '[requires]\npython_version = "3.10"\n',
    "Dockerfile": "ARG TORCH=1.12.1\nFROM pytorch/pytorch:${TORCH}-cuda11.3-cudnn8-runtime AS base\n"
    "RUN conda install -y python=3.10 && \\\n  # pinned\n  pip install pyyaml==6.0.0 'six==1.16.0' > /dev/null\n",
    "README.md": "1. `conda create -n x python=3.10`\n\n    $ pip install torch==1.12.1+cpu\n"
    "    $ pip install torch==1.12.1+cu113 six==1.16.0\n    $ pip install torch==1.12.1+cu102\n\n"
    "Then it's `pip install pyyaml==6.0.0`.",
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_every_file_format_gives_the_same_stack(import_project, name):
    result = import_project({name: EQUIVALENT_FILES[name]})
    assert result.requirements == {"torch==1.12.1", "pyyaml==6.0.0", "six==1.16.0"}
    assert (result.first.cuda, result.first.python) == ("11.3", "3.10")


@pytest.mark.parametrize(
    ("entries", "requirements", "cuda"),
    [
        ("pytorch=2.1, pytorch-cuda=12.1, cudatoolkit=11.8", {"torch==2.1.*"}, "12.1"),
        ("pytorch==2.1, dglteam/label/cu118::dgl=1.1.2.cu118", {"torch==2.1", "dgl==1.1.2"}, "11.8"),
        ("pytorch=1.0.1, cuda100, opencv=4.5.5", {"torch==1.0.1", "opencv-python-headless==4.5.5.*"}, "10.0"),
        ("cudatoolkit=11.3, {pip: [torch==1.12.1]}", {"torch==1.12.1"}, None),
        ("tensorflow-gpu=1.14.0, cudatoolkit=10.1", {"tensorflow-gpu==1.14.0"}, "10.0"),
        ("pytorch=2.4.1, cpuonly, mesalib", {"torch==2.4.1"}, None),
    ],
)
def test_conda_specs_are_translated(import_project, entries, requirements, cuda):
    result = import_project({"environment.yml": f"dependencies: [{entries}]"})
    assert (result.requirements, result.first.cuda) == (requirements, cuda)


def test_relax_keeps_only_the_frameworks_pins(import_project):
    result = import_project({"requirements.txt": "torch==1.9.1\nsix==1.16.0\n"}, relax=True)
    assert (result.requirements, result.first.as_of[:4]) == ({"torch==1.9.1", "six"}, "2022")


@pytest.mark.parametrize(
    ("lines", "versions"),
    [
        ("torch>=2.2,<2.7", ("2.2.2", "2.6.0")),
        ("torch<2.12", ("2.10.0", "2.11.0")),
        ("torch\nnumpy==1.19.5", ("2.1.2", "2.8.0")),
        ("torch\ntorchvision==0.10.1", ("latest",)),
    ],
)
def test_an_unpinned_framework_gets_compatible_releases(import_project, lines, versions):
    assert import_project({"requirements.txt": lines}).spec.frameworks["torch"].versions == versions


def test_an_extension_is_built_and_tested(import_project):
    readme = "Tested with PyTorch 2.3.\n\n    pip install ops flash-attn\n"
    result = import_project(EXTENSION | {"README.md": readme, "requirements-docs.txt": "sphinx"})
    assert len(result.spec.frameworks["torch"].versions) == len(result.stacks) == 2
    assert (set(result.spec.packages), result.spec.as_of) == ({"scipy", "einops", "pytest"}, None)
    assert (result.first.builds[0].language, result.spec.workloads["tests"].run) == ("cuda", "pytest tests")
    assert all(
        expected_text in result.notes_text for expected_text in ("flash-attn", "PyTorch 2.3", "requirements-docs.txt")
    )


CONDITIONAL_PINS = ['torch==2.2.1 ; python_version < "3.12"', 'torch==2.10.0 ; python_version >= "3.12"']


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "\n".join(CONDITIONAL_PINS)},
        {"requirements.txt": "\n".join(CONDITIONAL_PINS), "README.md": "Tested with Python 3.8 and PyTorch 1.4."},
        EXTENSION | {"setup.py": f"setup(name='ops', install_requires={CONDITIONAL_PINS})"},
    ],
)
def test_each_pin_with_a_marker_is_a_stack(import_project, files):
    result = import_project(files)
    stacks = [
        (request.python, [text for text in request.requirements if text.startswith("torch")])
        for request in result.stacks.values()
    ]
    assert stacks == [("3.11", ["torch==2.2.1"]), ("3.14", ["torch==2.10.0"])]
    assert not any(expected_text in result.notes_text for expected_text in ("is unpinned", "marker excludes it"))


def test_the_later_of_two_conflicting_pins_takes_precedence(import_project):
    result = import_project({"requirements.txt": "six==1.16.0\nsix>=1\nsix==1.15.0\n"})
    assert result.requirements == {"six==1.15.0"}
    assert "requirements.txt:1: six==1.16.0 became" in result.notes_text


@pytest.mark.parametrize(("module", "built"), [("src/k/__init__.py", True), ("k/__init__.py", False)])
def test_a_project_with_no_build_system(import_project, module, built):
    files = {"pyproject.toml": '[project]\nname = "k"\nversion = "1"', module: "", "tests/test_k.py": "import k"}
    result = import_project(files | {"noxfile.py": "import nox\nimport envbuilder"})
    assert bool(result.first.builds) == built == ("tested from its directory" not in result.notes_text)
    assert "import nox" not in result.notes_text


@pytest.mark.parametrize("unbuilt_files", [{}, {"other/loose.cu": ""}])
def test_only_unbuilt_native_code_is_reported_as_skipped(import_project, unbuilt_files):
    files = {"README.md": "    cd lib/ops && python setup.py install", "requirements.txt": "torch==2.8.0"}
    result = import_project(files | unbuilt_files | {"lib/ops/setup.py": "setup(name='ops')", "lib/ops/csrc/k.cu": ""})
    assert result.spec.build[0].path == "lib/ops"
    assert ("C or CUDA code" in result.notes_text) == bool(unbuilt_files) == ("other: its C" in result.notes_text)


def test_the_setup_py_of_an_extension_imports_its_directory(import_project, project):
    result = import_project(EXTENSION, "setup.py")
    assert (result.spec.build[0].path, result.spec.workloads["tests"].run) == (".", "pytest tests")
    (project.directory / "csrc/ops.cu").unlink()
    assert "init --from with its directory" in import_project({}, "setup.py").notes_text


def test_a_project_below_the_spec_and_one_outside(import_project, project, clients):
    result = import_project({f"my ops/{name}": text for name, text in EXTENSION.items()}, "my ops")
    assert (result.spec.build[0].path, result.spec.workloads["tests"].run) == (
        "my ops",
        "cd './my ops' && pytest tests",
    )
    outside = import_spec(
        project.directory / "my ops", project.directory / "other/matrix.yaml", clients, (), relax=False
    )
    assert "build" not in outside.content
    assert str(project.directory) not in outside.text


def test_a_build_does_not_require_a_name_that_the_import_corrected(import_project):
    result = import_project(EXTENSION | {"setup.py": "setup(name='ops', install_requires=['torch', 'sklearn'])"})
    assert "scikit-learn" in result.requirements
    assert result.first.builds[0].requires == ()


def test_input_text_cannot_inject_yaml(import_project):
    name = "x\u2028runtime: host #.yml"
    text = """
        dependencies:
          - pip:
            - "six==1.16.0 ; platform_release != 'a, b' and python_version < '3.9'"
            - "-f https://example.org/\\e[0m\\u202ebase:"
            - "torch @ https://example.org/\\x85fail_on:never"
        variables: {DGLBACKEND: "pytorch\\nruntime: host"}
        """
    result = import_project({name: text})
    assert set(yaml.safe_load(result.text)) == {"arch", "frameworks", "packages", "workloads", "sources"}
    assert (result.text + result.notes_text).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("name", "text", "expected_text"),
    [
        ("requirements.txt", "# nothing\n", "names no package"),
        ("requirements.txt", "torch\nsee the README\n", "requirements.txt:2"),
        ("requirements.txt", "-r requirements.txt", "includes itself"),
        ("requirements.txt", "-r gone.txt", "no file"),
        ("requirements.txt", "a" * 5000, "longer than the limit"),
        ("requirements.txt", "".join(f"p{number}\n" for number in range(5001)), "limit of 5,000"),
        ("environment.yml", "dependencies: [a", "not valid YAML"),
        ("environment.yml", "name: x", "no list of dependencies"),
        ("environment.yml", "dependencies: [what is this]", "environment.yml:1"),
    ],
    ids=range(9),
)
def test_an_error_names_the_invalid_input(import_project, name, text, expected_text):
    with pytest.raises(InputError, match=expected_text):
        import_project({name: text})


def test_the_worked_example_imports_unmodified(project, import_project):
    shutil.copytree(REPOSITORY / "examples/rscnn-kernels", project.directory, dirs_exist_ok=True)
    result = import_project({}, ".")
    assert [request.builds[0].language for request in result.stacks.values()] == ["cuda", "cuda"]


@pytest.mark.parametrize(
    ("name", "stacks"),
    [
        ("relation-shape-cnn", [("8.0", None, "torch==0.4.* torchvision pyyaml h5py numpy")]),
        ("smrc-toolkit", [(None, None, "tensorflow-gpu==1.12 numpy tensorflow-hub tqdm spacy jieba stanfordnlp")]),
        (
            "benchmarking-gnns",
            [
                ("10.2", "3.7", "torch==1.6.0 dgl-cu102==0.6.1 pillow==6.1 absl-py tensorboard==2.1.1 ogb==1.2.2"),
                ("10.1", "3.7", "tensorflow-gpu==2.1.0 pillow==6.1 absl-py tensorboard==2.1.1 ogb==1.2.2"),
            ],
        ),
        (
            "rfdiffusion",
            [("11.1", "3.9", "torch==1.9.* dgl-cu111 hydra-core"), ("11.6", "3.9", "torch==1.12.1 dgl==1.0.2")],
        ),
        (
            "bevformer",
            [
                (
                    "11.1",
                    "3.8",
                    "torch==1.9.1 torchvision==0.10.1 mmcv-full==1.4.0 mmdet==2.14.0 einops numpy==1.19.5 "
                    "numba==0.48.0 setuptools==59.5.0",
                )
            ],
        ),
        (
            "motion-diffusion-model",
            [
                (
                    "11.0",
                    "3.7",
                    "torch==1.7.1 torchvision==0.8.2 matplotlib==3.1.3 numpy==1.21.5 chumpy==0.70 ftfy==6.1.1",
                )
            ],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_research_repositories_import_with_their_intended_versions(import_project, name, stacks):
    result = import_project(REPOSITORIES[name], ".")
    assert [(request.cuda, request.python, set(request.requirements)) for request in result.stacks.values()] == [
        (cuda, python, set(packages.split())) for cuda, python, packages in stacks
    ]
    assert "/home/author" not in result.text + result.notes_text
    assert not any("yml" in stack for stack in result.stacks)


def test_source_installs_keep_their_order_and_their_tag(import_project):
    builds = import_project(REPOSITORIES["bevformer"], ".").spec.build
    assert [(str(build), build.ref) for build in builds] == [("mmdetection3d", "v0.17.1"), ("detectron2", None)]
