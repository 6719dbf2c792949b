import pytest

from envbuilder.errors import InputError
from envbuilder.facts.gpus import load_architectures, parse_architecture
from envbuilder.matrix.spec.loader import load_spec

CONTRACT = """\
cuda: [10.2, 11.1, 12.8]
arch: [Titan RTX, sm_86, 8.9, H100]
frameworks:
  torch: {versions: [1.9.1, 2.8.0], with: [dgl]}
stacks:
  legacy: {python: 3.10, packages: [torch==1.13.1, "numpy<2"]}
workloads:
  gcn-spmm:
  mine: {run: python train.py, uses: [torch], timeout: 600}
sources: [pypi, conda-forge]
runtime: auto
base: debian:bookworm-slim
fail_on: fail
"""
ROW = "stacks: {a: {packages: [six]}}\n"


@pytest.fixture
def read_spec(tmp_path):
    def read_spec(content):
        file = tmp_path / "matrix.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_spec(file)

    return read_spec


def list_errors(read_spec, content):
    with pytest.raises(InputError) as raised:
        read_spec(content)
    return [line.partition("matrix.yaml")[2] for line in str(raised.value).splitlines()]


def test_versions_stay_text_and_gpus_become_architectures(read_spec):
    spec = read_spec(CONTRACT)
    assert spec.stacks["legacy"].python == ("3.10",)
    assert spec.arch == ("sm_75", "sm_86", "sm_89", "sm_90")
    assert spec.workloads["mine"].timeout == 600
    assert spec.frameworks["torch"].companions == ("dgl",)


@pytest.mark.parametrize(
    "content",
    [
        CONTRACT.replace("\n", "\r\n").encode(),
        CONTRACT.encode("utf-8-sig"),
        CONTRACT.encode("utf-16"),
        f"---\n# mine\n{CONTRACT}\n\n...\n".encode(),
        CONTRACT.replace("[10.2,", '["10.2",').rstrip().encode(),
    ],
)
def test_encodings_and_line_endings_do_not_change_the_spec(read_spec, content):
    assert read_spec(content) == read_spec(CONTRACT)


def test_all_errors_are_reported_with_line_numbers(read_spec):
    errors = list_errors(
        read_spec,
        """\
cuda: [11.1, 12.7]
archs: [H100]
frameworks:
  torch:
    version: [2.8.0]
stacks:
  a: {python: 3.1, packages: [torch=2.0]}
  a: {packages: [six]}
workloads:
  - rscnn
  - gcn-smm
runtime: dokcer
""",
    )
    expected = [
        (1, "'12.7' is not a CUDA release"),
        (2, "unknown key 'archs'; did you mean 'arch'?"),
        (4, "'versions' is missing"),
        (5, "did you mean 'versions'?"),
        (7, "did you mean 'torch==2.0'?"),
        (7, "did you mean '3.10'?"),
        (8, "duplicate key 'a' (first on line 7)"),
        (11, "did you mean 'gcn-spmm'?"),
        (12, "did you mean 'docker'?"),
    ]
    assert len(errors) == len(expected)
    for message, (line, expected_text) in zip(errors, expected, strict=True):
        assert message.startswith(f":{line}: ")
        assert expected_text in message


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("", "is empty"),
        ("- a\n", "expected a mapping"),
        ("cuda: [12.8]\n", "nothing to test"),
        ("stacks:\n\ta: 1\n", "tab"),
        (b"# caf\xe9\n" + ROW.encode(), "save the file as UTF-8"),
        (ROW + "format: 2\n", "upgrade"),
        (ROW + "as_of: 2024-13-01\n", "not a date"),
        (ROW + "workloads: {rscnn: {run: ls}}\n", "is built in"),
        (ROW + "workloads: {mine: {run: ls, timeout: soon}}\n", "expected an integer"),
        (ROW + "workloads: []\n", "cannot be empty"),
        (ROW + "exclude: [{reason: x}]\n", "needs a condition"),
        (ROW + "exclude: [{cuda: 11}]\n", "'reason' is missing"),
        (ROW + "exclude: [{cuda: eleven, reason: x}]\n", "not a version or a range"),
        (ROW + "exclude:\n- cuda: >=12\n", "put quotes around"),
        ("stacks: {a: {packages: [numpy>=1,<2]}}\n", "put quotes around"),
        ("stacks: {../up: {packages: [six]}}\n", "cannot be a name"),
        ("stacks: {a: {packages: ['six @ https://example.org/six.whl']}}\n", "by URL"),
        ("stacks: {a: {packages: [--index-url=x]}}\n", "not a requirement"),
        (ROW + 'base: "debian\\nRUN id"\n', "not an image name"),
        (ROW + "x-a: &a [*a]\n", "limit"),
        (ROW + "x-0: &a0 [1]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 9)), "limit"),
        (ROW + "#" * 2**20, "larger than the limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_its_cause(read_spec, content, expected_text):
    assert expected_text in " ".join(list_errors(read_spec, content))


def test_anchors_and_short_forms(read_spec):
    spec = read_spec("""\
x-old: &old {python: 3.8, packages: six}
cuda: 12
frameworks: {torch: [2.8.0]}
stacks: {a: {<<: *old, python: 3.9}}
workloads: {mine: python train.py}
exclude:
""")
    assert (spec.stacks["a"].python, spec.stacks["a"].packages) == (("3.9",), ("six",))
    assert (spec.cuda, spec.frameworks["torch"].versions) == (("12",), ("2.8.0",))
    assert spec.workloads["mine"].run == "python train.py"


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("RTX 4060", "sm_89"),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", "sm_89"),
        ("rtx4070ti", "sm_89"),
        ("NVIDIA GeForce RTX 4090 D", "sm_89"),
        ("GeForce RTX 2080 SUPER with Max-Q Design", "sm_75"),
        ("sm_89", "sm_89"),
        ("8.9", "sm_89"),
        ("12.0", "sm_120"),
        ("sm_90a", "sm_90"),
        ("1080 Ti", "sm_61"),
        ("Tesla V100-SXM2-32GB", "sm_70"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "sm_80"),
        ("NVIDIA H100 80GB HBM3", "sm_90"),
        ("NVIDIA GH200 480GB", "sm_90"),
        ("A6000", "sm_86"),
        ("NVIDIA RTX 6000 Ada Generation", "sm_89"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "sm_120"),
        ("TITAN X (Pascal)", "sm_61"),
        ("GeForce MX 130", "sm_50"),
        ("Hopper", "sm_90"),
    ],
)
def test_product_names_are_parsed(name, arch):
    assert parse_architecture(name) == arch


def test_every_listed_product_names_its_own_architecture():
    listed = {product: arch for arch, entry in load_architectures().items() for product in entry.products}
    assert {product: parse_architecture(product) for product in listed} == listed


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("Titan X", "GTX Titan X = sm_52, Titan X Pascal = sm_61"),
        ("RTX 6000", "sm_75.*sm_89.*sm_120"),
        ("Ampere", "sm_80.*sm_86"),
        ("RTX 4009", "did you mean"),
        ("sm_84", "no GPU has"),
        ("Voodoo", "give its compute capability"),
        ("MI300", "only NVIDIA"),
    ],
)
def test_an_unknown_or_ambiguous_gpu_is_rejected(name, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        parse_architecture(name)
