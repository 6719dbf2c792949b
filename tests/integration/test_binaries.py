"""The binary reader, compared with the output of nvcc and cuobjdump."""

import io
import random
import re
import subprocess
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from envbuilder.analysis.binaries.catalogue import load_catalogue
from envbuilder.analysis.binaries.elf import read_library
from envbuilder.analysis.binaries.fatbin import iterate_fat_binaries
from envbuilder.analysis.binaries.inspector import BinaryInspector
from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.analysis.binaries.package import read_package
from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.model import CondaPackage, Lock, Wheel
from envbuilder.util.progress import Progress
from tests.support.nvcc import WHEELS

TARGETS = ["compute_75:sm_75", "compute_90a:sm_90a", "compute_100f:sm_100f", "compute_80:compute_80"]
EXPECTED = {"sm_75", "sm_90a", "sm_100f", "compute_80@9.0"}


@pytest.fixture(scope="module")
def sample(nvcc, tmp_path_factory):
    return nvcc.build(tmp_path_factory.mktemp("sample") / "libsample.so", TARGETS)


def get_targets(library):
    return {target for code in library.code for target in code.targets}


@pytest.mark.parametrize("compression", ["none", "speed", "size"])
def test_targets_agree_with_nvcc_and_cuobjdump(nvcc, tmp_path, compression):
    options = [f"--compress-mode={compression}", "-Xfatbin=-compress-all"]
    built = nvcc.build(tmp_path / "lib.so", TARGETS, options=options)
    found = get_targets(read_library(built, "lib.so"))
    assert found == EXPECTED
    # cuobjdump names a family target by its first member.
    dumped = re.findall(r"sm_(\d+a?)\w*\.(cubin|ptx)", nvcc.run_tool("cuobjdump", "--list-elf", "--list-ptx", built))
    parsed = {(re.search(r"\d+a?", target)[0], "ptx" if "@" in target else "cubin") for target in found}
    assert parsed == set(dumped)


def test_soname_dependencies_and_glibc_version_are_read(nvcc, tmp_path):
    options = ["-cudart=none", "-Xlinker=--no-as-needed,-l:libcudart.so.13,-soname,libmine.so.1"]
    nvcc.build(tmp_path / "libmine.so.1.2", ["compute_86:sm_86"], options=options)
    facts = read_package("mine", "1", tmp_path, ["libmine.so.1.2"])
    [library] = facts.libraries
    assert (library.soname, facts.cuda, "libcudart.so.13" in library.needs) == ("libmine.so.1", "13", True)
    listing = subprocess.run(["readelf", "-V", tmp_path / library.path], capture_output=True, text=True).stdout
    assert library.glibc == max(
        re.findall(r"GLIBC_([\d.]+)", listing), key=lambda version: [*map(int, version.split("."))]
    )


def test_a_fat_binary_among_plain_data_is_found(nvcc, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    nvcc.run_tool("nvcc", "-fatbin", "-gencode=arch=compute_89,code=sm_89", "-o", tmp_path / "k.bin", tmp_path / "k.cu")
    content = (tmp_path / "k.bin").read_bytes()
    false_header = content[:16] + bytes(range(200))
    (tmp_path / "data.c").write_text(f"const unsigned char blob[] = {{1, {str(list(false_header + content))[1:-1]}}};")
    subprocess.run(["cc", "-shared", "-o", "libdata.so", "data.c"], cwd=tmp_path, check=True)
    [code] = read_library(tmp_path / "libdata.so", "libdata.so").code
    assert (code.targets, code.registered) == (("sm_89",), False)


def test_compiler_release_is_read():
    if not (WHEELS / "bin/ptxas").exists():
        pytest.skip("needs NVIDIA's wheels")
    [compiler] = read_package("nvcc", "13", WHEELS, ["bin/ptxas", "bin/nvcc"]).compilers
    assert (compiler.kind, compiler.cuda) == ("ptxas", "13.0")


def test_inspect_shows_a_wheel_and_reports_corrupt_files(project, sample):
    with zipfile.ZipFile(project.directory / "x-1-py3-none-linux_x86_64.whl", "w") as wheel:
        wheel.write(sample, "x/libsample.so")
    output = project.run_cli("inspect", "x-1-py3-none-linux_x86_64.whl").stdout
    assert "sm_75, 90a, 100f and PTX 9.0 for compute_80" in output
    content = sample.read_bytes()
    start = content.index(bytes.fromhex("50ed55ba01001000"))
    for name, corrupted in {
        "cut.so": content[: len(content) // 2],
        "size.so": content[: start + 8] + b"\xff" * 8 + content[start + 16 :],
        "cut.whl": content[:100],
    }.items():
        (project.directory / name).write_bytes(corrupted)
        assert f"{name} is corrupt" in project.run_cli("inspect", name, status=2).stderr


def test_random_corruption_is_read_or_rejected_without_a_crash_or_a_hang(nvcc, tmp_path):
    file = nvcc.build(tmp_path / "lib.so", TARGETS, options=["-cudart=none", "-Xlinker=-soname,lib.so.1"])
    content, generator, outcomes = file.read_bytes(), random.Random(7), set()
    elf = ELFFile(io.BytesIO(content))
    tables = {".dynamic", ".dynstr", ".gnu.version_r", ".gnu.hash", ".shstrtab", ".nv_fatbin"}
    ranges = [
        (section["sh_offset"], min(section["sh_size"], 400))
        for section in elf.iter_sections()
        if section.name in tables
    ]
    ranges += [(4, 60), *[(elf["e_shoff"], 64 * elf["e_shnum"])] * 4]

    def read_mutated(*edits):
        corrupted = bytearray(content)
        for offset, width, value in edits:
            corrupted[offset : offset + width] = (value % 256**width).to_bytes(width, "little")
        file.write_bytes(corrupted)
        facts = read_package("lib", "1", tmp_path, [file.name])
        assert PackageFacts.model_validate_json(facts.model_dump_json()) == facts
        return "rejected" if facts.damaged else "read"

    def create_random_edit():
        (start, size), width = generator.choice(ranges), generator.choice([1, 2, 4, 8])
        values = [0, 1, -1, generator.randrange(40), len(content), 256**width // 2, generator.getrandbits(64)]
        return start + generator.randrange(size) // width * width, width, generator.choice(values)

    for _ in range(600):
        outcomes.add(read_mutated(*(create_random_edit() for _ in range(generator.randint(1, 4)))))
    assert outcomes == {"read", "rejected"}
    link, info = 40, 44
    for index, section in enumerate(elf.iter_sections()):
        header = elf["e_shoff"] + 64 * index
        read_mutated((header + link, 4, index))
        if section.name == ".gnu.version_r":
            assert read_mutated((header + info, 4, -1)) == "rejected"


def test_fat_binaries_among_random_bytes_are_all_found(sample):
    """They are found at any offset, and among bytes that resemble a header."""
    section = ELFFile(io.BytesIO(sample.read_bytes())).get_section_by_name(".nv_fatbin").data()
    expected, generator = (
        list(iterate_fat_binaries(io.BytesIO(section), 0, len(section), strict=True)),
        random.Random(9),
    )
    assert {target for fat_binary in expected for target in fat_binary.targets} == EXPECTED
    for _ in range(500):
        false_header = section[: generator.randrange(9)] + generator.randbytes(
            generator.choice([0, 7, 250, 4090]) + generator.randrange(9)
        )
        data = false_header + section + generator.choice([b"", section[: generator.randrange(200)]])
        assert list(iterate_fat_binaries(io.BytesIO(data), 0, len(data), strict=False)) == expected


@pytest.mark.parametrize(
    ("framework", "build", "package"),
    [
        ("dgl", "dgl-cu110", "dgl-cu110"),
        ("torch", "torch", "nvidia-cuda-nvrtc"),
        ("jax", "jax", "jax-cuda1"),
        ("cupy", "cupy-cuda12x", "cuda-nvrtc"),
    ],
)
def test_a_sample_of_the_catalogue_is_reproducible(clients, framework, build, package):
    catalogue = load_catalogue()
    entry = [entry for entry in catalogue.get_entries(framework) if entry.build.name == build][-1]
    sha256, facts = [
        (digest, package_facts)
        for digest in entry.digests
        if (package_facts := catalogue.find_by_digest(digest)).name.startswith(package)
    ][-1]
    fields = {"name": facts.name, "version": facts.version, "file": facts.file, "sha256": sha256}
    locked = Wheel(**fields) if facts.file.endswith(".whl") else CondaPackage(**fields, subdir="linux-64")
    lock = Lock(request=StackRequest(), python=entry.versions["python"])
    assert facts.libraries
    assert BinaryInspector(clients, Progress()).measure_package(locked, lock) == facts
