"""Extraction of each archive variant, compared with zipfile, uv and rattler."""

import bz2
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import zipfile
from compression import zstd
from importlib.metadata import distributions

import pytest
from uv import find_uv_bin

from envbuilder.errors import MachineError, ResolutionError
from envbuilder.resolution.model import Wheel
from envbuilder.store.extraction import tars, zips
from envbuilder.store.extraction.stream import ChunkReader
from tests.support.store_fixture import SITE_PACKAGES, Unseekable, add_wheel_metadata, create_zip

RANDOM = random.Random(3)
FILES = {
    "odd/__init__.py": b"",
    "odd/zeros.bin": bytes(5_000_000),
    "odd/noise.bin": RANDOM.randbytes(700_000),
    "odd/naïve, name.txt": b"PK\7\x08PK\3\4" * 9,
    "odd/tool": b"#!/bin/sh\n",
    "odd/empty/": b"",
}
WHEEL = "odd-1.0-py3-none-any.whl"


def read_files(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".dist-info" not in str(path))
    return {str(path.relative_to(root)): (path.read_bytes(), bool(path.stat().st_mode & 0o100)) for path in files}


@pytest.mark.parametrize(
    ("options", "header", "fetch_count"),
    [
        ({}, b"", 1),
        ({"method": zipfile.ZIP_STORED}, b"", 1),
        ({"zip64": True, "method": zipfile.ZIP_STORED}, b"", 1),
        ({"output": Unseekable}, b"", 1),
        ({"output": Unseekable, "zip64": True}, b"", 1),
        ({"output": Unseekable, "method": zipfile.ZIP_STORED}, b"", 2),
        ({"method": zipfile.ZIP_LZMA}, b"", 2),
        ({}, b"#!/bin/sh\n", 2),
    ],
)
def test_each_zip_variant_extracts_the_same_files(store_fixture, options, header, fetch_count):
    wheel = store_fixture.publish_file(
        WHEEL, header + create_zip(add_wheel_metadata("odd", FILES), programs=["odd/tool"], **options)
    )
    site = store_fixture.install(wheel) / SITE_PACKAGES
    assert read_files(site) == {name: (data, name == "odd/tool") for name, data in FILES.items() if name[-1] != "/"}
    assert (site / "odd/empty").is_dir()
    assert store_fixture.count_requests(wheel) == fetch_count


def test_zip_streaming_is_independent_of_chunk_boundaries():
    generator = random.Random(5)
    for _ in range(60):
        files = {f"f{n}": generator.randbytes(generator.randrange(40)) * generator.randrange(900) for n in range(12)}
        content, step = create_zip(files, output=generator.choice([io.BytesIO, Unseekable])), generator.randint(1, 300)
        reader = ChunkReader(content[offset : offset + step] for offset in range(0, len(content), step))
        assert {entry.path: b"".join(data) for entry, data in zips.stream_members(reader)} == files


def test_a_member_missing_from_the_central_directory_is_not_installed(store_fixture):
    hidden = create_zip({"hidden.py": "x"})
    content = hidden[: hidden.index(b"PK\1\2")] + create_zip(add_wheel_metadata("odd", {"odd.py": "y"}))
    assert set(read_files(store_fixture.install(store_fixture.publish_file(WHEEL, content)) / SITE_PACKAGES)) == {
        "odd.py"
    }


def test_wheel_layout_matches_uv(store_fixture, tmp_path):
    data = "odd-1.0.data"
    files = {
        "odd.py": "def main(): print('main')",
        f"{data}/purelib/pure/a.py": "a",
        f"{data}/platlib/b.so": "b",
        f"{data}/data/share/odd/c.txt": "c",
        f"{data}/scripts/plain": "#!/bin/sh\necho plain",
        f"{data}/scripts/snake": "#!python\nprint('snake')",
        f"{data}/headers/odd.h": "h",
        "odd-1.0.dist-info/entry_points.txt": "[console_scripts]\nOdd-Tool = odd:main [extra]\n[other]\nx = y\n",
    }
    (tmp_path / WHEEL).write_bytes(content := create_zip(add_wheel_metadata("odd", files)))
    prefix, uv_prefix = store_fixture.install(store_fixture.publish_file(WHEEL, content)), tmp_path / "uv"
    uv = [find_uv_bin(), "pip", "install", "--no-cache", "--python", sys.executable, "--prefix", uv_prefix]
    subprocess.run([*uv, tmp_path / WHEEL], check=True)

    # The startup hook is the only file that does not come from the wheel.
    (prefix / "lib/python3.11").chmod(0o755)
    (prefix / "lib/python3.11/sitecustomize.py").unlink()

    def summarize_files(root):
        return {
            os.path.basename(path): (data.startswith(b"#!") or data, is_executable)
            for path, (data, is_executable) in read_files(root).items()
            if path != ".lock"
        }

    assert summarize_files(prefix) == summarize_files(uv_prefix)
    assert {f"{SITE_PACKAGES}/pure/a.py", "share/odd/c.txt", "bin/plain", "include/python3.11/odd/odd.h"} < set(
        read_files(prefix)
    )
    assert str(prefix / "bin/python") in (prefix / "bin/snake").read_text()
    [installed] = distributions(path=[str(prefix / SITE_PACKAGES)])
    assert {file.locate().resolve() for file in installed.files} == {
        path for path in prefix.rglob("*") if path.is_file()
    }


def test_wheels_with_the_same_path_do_not_modify_each_other(store_fixture):
    def publish_wheel(name):
        files = {"both/__init__.py": name, f"{name}-1.0.data/{'data/bin' if name == 'a' else 'scripts'}/both": name}
        return store_fixture.publish_file(f"{name}-1.0-py3-none-any.whl", create_zip(add_wheel_metadata(name, files)))

    a, b = publish_wheel("a"), publish_wheel("b")
    for packages, last in (([a, b], "b"), ([a], "a")):
        prefix = store_fixture.install(*packages)
        assert [(prefix / path).read_text() for path in (f"{SITE_PACKAGES}/both/__init__.py", "bin/both")] == [
            last,
            last,
        ]
    assert store_fixture.count_requests(a) == 1


def create_tar(*members):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, kind, data in members:
            member = tarfile.TarInfo(name)
            member.type, member.mtime, member.mode = kind, 1234567890, 0o755 if name.startswith("bin/") else 0o644
            member.size, member.linkname = (len(data), "") if kind == tarfile.REGTYPE else (0, data)
            archive.addfile(member, io.BytesIO(data) if kind == tarfile.REGTYPE else None)
    return content.getvalue()


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_conda_packages_are_linked_and_relocated(store_fixture, extension):
    placeholder, long_path = "/opt/placeholder", f"share/{'long' * 40}"
    payload = [
        ("bin/tool", tarfile.REGTYPE, f"#!{placeholder}/bin/sh".encode()),
        ("lib/libx.so", tarfile.SYMTYPE, "libx.so.1"),
        ("lib/libx.so.1", tarfile.REGTYPE, FILES["odd/noise.bin"] * 3),
        (long_path, tarfile.LNKTYPE, "lib/libx.so.1"),
    ]
    paths = [{"_path": name, "path_type": "softlink" if name[-1] == "o" else "hardlink"} for name, _, _ in payload]
    paths[0] |= {"prefix_placeholder": placeholder, "file_mode": "text"}
    metadata = {
        "info/index.json": {"name": "x", "version": "1", "build": "0", "build_number": 0},
        "info/paths.json": {"paths": paths, "paths_version": 1},
    }
    info = [(name, tarfile.REGTYPE, json.dumps(document).encode()) for name, document in metadata.items()]
    parts = {"metadata.json": "{}", "pkg-x.tar.zst": zstd.compress(create_tar(*payload))}
    content = create_zip(parts | {"info-x.tar.zst": zstd.compress(create_tar(*info))}, zipfile.ZIP_STORED)
    package = store_fixture.publish_file(
        f"x-1-0{extension}", content if extension == ".conda" else bz2.compress(create_tar(*info, *payload), 1)
    )
    prefix = store_fixture.install(package)
    assert read_files(prefix)["bin/tool"] == (f"#!{prefix}/bin/sh".encode(), True)
    assert os.readlink(prefix / "lib/libx.so") == "libx.so.1"
    assert (prefix / long_path).read_bytes() == payload[2][2]
    assert (prefix / "lib/libx.so").samefile(
        store_fixture.store.claim_package_directory(package.sha256) / "lib/libx.so.1"
    )
    assert (prefix / "lib/libx.so").stat().st_mtime == 1234567890
    assert store_fixture.count_requests(package) == 1


def test_nothing_is_written_outside_a_package(store_fixture, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    through_link = create_tar(("way", tarfile.SYMTYPE, str(outside)), ("way/file", tarfile.REGTYPE, b"x"))
    script = {"d-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{outside}/file = a:b"}
    for file, content in {
        "a-1.0-py3-none-any.whl": create_zip(add_wheel_metadata("a", {"../../../outside/file": "x"})),
        "b-1.0-py3-none-any.whl": create_zip(add_wheel_metadata("b", {f"{outside}/file": "x"})),
        "c-1-0.tar.bz2": bz2.compress(through_link),
        "d-1.0-py3-none-any.whl": create_zip(add_wheel_metadata("d", script)),
    }.items():
        with pytest.raises(FileExistsError if file.startswith("c") else ResolutionError):
            store_fixture.install(store_fixture.publish_file(file, content))
    assert not list(outside.iterdir())


@pytest.mark.parametrize("file", [WHEEL, "x-1-0.conda", "x-1-0.tar.bz2"])
def test_corruption_in_transit_is_a_machine_error(store_fixture, file):
    tar = create_tar(("file", tarfile.REGTYPE, FILES["odd/noise.bin"][:3000] * 9))
    content = {
        WHEEL: create_zip(add_wheel_metadata("odd", {"odd.py": tar})),
        "x-1-0.conda": create_zip({"pkg-x.tar.zst": zstd.compress(tar)}, zipfile.ZIP_STORED),
        "x-1-0.tar.bz2": bz2.compress(tar),
    }[file]
    package, generator = store_fixture.publish_file(file, content), random.Random(11)
    path = f"/files/{file}" if isinstance(package, Wheel) else f"/conda-forge/linux-64/{file}"
    for _ in range(25):
        offset = generator.choice([generator.randrange(60), generator.randrange(len(content))])
        rest = content[offset + 1 :] * generator.choice([0, 1, 1, 1])
        store_fixture.index.pages[path] = content[:offset] + bytes([content[offset] ^ generator.randint(1, 255)]) + rest
        with pytest.raises(MachineError, match="Hash mismatch"):
            store_fixture.install(package)
    assert not list(store_fixture.store.root.glob("packages/*"))


def test_a_truncated_zstd_frame_with_the_locked_hash_is_an_invalid_package(store_fixture):
    frame = zstd.compress(create_tar(("file", tarfile.REGTYPE, FILES["odd/noise.bin"])))
    package = store_fixture.publish_file(
        "x-1-0.conda", create_zip({"pkg-x.tar.zst": frame[:300_000]}, zipfile.ZIP_STORED)
    )
    with pytest.raises(ResolutionError, match="not a valid package"):
        store_fixture.install(package)


@pytest.mark.parametrize("window_log", [10, 24, 27])
def test_the_window_size_is_read_from_the_frame_header(window_log):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    assert tars._get_window_size(compressor.compress(b"data") + compressor.flush()) == 2**window_log
    assert tars._get_window_size(zstd.compress(bytes(5000))) == 5000
