"""What a source tree declares is read without running it."""

import pytest

from envbuilder.errors import InputError
from envbuilder.matrix.readers.declared import DeclaredMetadata, read_declared_metadata
from envbuilder.matrix.readers.metadata import read_metadata

REQUIREMENTS_TEXT = "# needs\n-f https://example.org/links\ntorch>=2\n\nclip @ git+https://example.org/clip.git\n"


def read_declared(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    return read_declared_metadata(directory)


@pytest.mark.parametrize(
    "code",
    [
        "setup(install_requires=['torch>=2', 'clip'])",
        "base = ['torch>=2']\nsetuptools.setup(install_requires=base + ['clip'])",
        "LOW = '2'\nr = [f'torch>={LOW}']\nr += ['clip']\nif sys.platform == 'win32':\n r.append('pywin32')\n"
        "if __name__ == '__main__':\n setup(install_requires=r)",
        "r = ['torch>=2']\nif not os.getenv('BARE'):\n r.append('clip')\nsetup(**dict(install_requires=r))",
        "with open(os.path.join(here, 'reqs', 'run.txt')) as f:\n r = f.read().splitlines()\nsetup(install_requires=r)",
        "setup(install_requires=[x.strip() for x in (Path(__file__).parent / 'reqs/run.txt').open() if x])",
        "def read(name='reqs/run.txt'):\n return list(walk(name))\nsetup(install_requires=read())",
        "def read(name):\n return read(name)\ndef main():\n setup(install_requires=read('reqs/run.txt'))",
        "r = []\nfor line in open('reqs/run.txt'):\n if line:\n  r.append(line.strip())\nsetup(install_requires=r)",
        "print 'building'\nsetup(install_requires='''\ntorch>=2\nclip\n'''.split())",
    ],
)
def test_setup_py_is_read_and_not_run(tmp_path, code):
    side_effect = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    assert read_declared(tmp_path, {"setup.py": side_effect + code, "reqs/run.txt": REQUIREMENTS_TEXT}).requires == (
        "torch>=2",
        "clip",
    )
    assert not (tmp_path / "ran").exists()


def test_the_three_metadata_files_are_merged(tmp_path):
    files = {
        "setup.cfg": "[metadata]\nname = ops\n[options]\ninstall_requires =\n  numpy<2  # ABI\n  six\n",
        "setup.py": "setup(setup_requires=['ninja'], install_requires=compute())",
        "pyproject.toml": '\ufeff[build-system]\r\nrequires = ["torch"]\r\n',
    }
    assert read_declared(tmp_path, files) == DeclaredMetadata("ops", ("numpy<2", "six"), ("ninja", "torch"))


def test_dynamic_dependencies_come_from_their_file(tmp_path):
    text = '[project]\nname = "ops"\n[tool.setuptools.dynamic]\ndependencies = {file = ["r.txt"]}'
    assert read_declared(tmp_path, {"pyproject.toml": text, "r.txt": REQUIREMENTS_TEXT}) == DeclaredMetadata(
        "ops", ("torch>=2", "clip")
    )


def test_nonstandard_dependency_groups_are_accepted(tmp_path):
    text = """[dependency-groups]
    dev = ["-e ./ops", {include-group = "test"}, {include-group = "absent"}]
    test = ["pytest", {include-group = "dev"}]
    """
    (tmp_path / "pyproject.toml").write_text(text)
    assert [line.text for line in read_metadata(tmp_path).extras["dev"]] == ["-e ./ops", "pytest"]


def test_poetry_constraints_are_translated(tmp_path):
    text = """[tool.poetry.dependencies]
    python = "^3.9"
    torch = "^1.13"
    einops = "^0.6.1"
    numpy = {version = "~1.24", python = "<3.12"}
    six = "1.16.0"
    tqdm = "*"
    wandb = {version = "*", optional = true}
    clip = {git = "https://example.org/clip.git", rev = "abc"}
    """
    assert read_declared(tmp_path, {"pyproject.toml": text}).requires == (
        "torch<2,>=1.13",
        "einops<0.7,>=0.6.1",
        'numpy<1.25,>=1.24; python_version < "3.12"',
        "six==1.16.0",
        "tqdm",
        "clip",
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[project"),
        ("pyproject.toml", "project = 3"),
        ("pyproject.toml", "[project]\ndependencies = [3]"),
        ("pyproject.toml", "[project]\ndependencies = ['torch=2']"),
        ("setup.cfg", "install_requires = six"),
        ("setup.py", "setup(name="),
        ("setup.py", "a = 'six'\n" + "a = a + a\n" * 80),
    ],
)
def test_an_error_names_the_invalid_file(tmp_path, name, text):
    with pytest.raises(InputError, match=name):
        read_declared(tmp_path, {name: text})
