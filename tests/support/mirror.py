"""Loopback replacements for PyPI and conda-forge, and the guard that keeps the default tiers off the network."""

import hashlib
import io
import json
import os
import platform
import shlex
import socket
import sys
import sysconfig
import tarfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.support.index import LoopbackIndex, pack_wheel
from tests.support.store_fixture import add_wheel_metadata

SIX_VERSIONS = ("1.13.0", "1.14.0", "1.15.0", "1.16.0")
# Python derives sys.executable and sys.prefix from argv[0]. With -p, bash ignores BASH_ENV.
LAUNCHER = """#!/bin/bash -p
export PIP_INDEX_URL="${{PIP_INDEX_URL-{index_url}}}"
exec -a "$0" {interpreter} "$@"
"""


def create_mirror():
    """Serve TOOLS and stub releases of six as PyPI, and the running interpreter as conda-forge's only `python`."""
    mirror = LoopbackIndex()
    mirror.publish_tools()
    for version in SIX_VERSIONS:
        files = add_wheel_metadata("six", {"six.py": f"__version__ = {version!r}\n"}, version)
        mirror.add_file("/simple/six/", *pack_wheel(f"six-{version}", "py3-none-any", files))
    record = {"name": "python", "version": platform.python_version(), "build": "0", "build_number": 0, "depends": []}
    file_name, content = f"python-{record['version']}-0.tar.bz2", pack_python(record, f"{mirror.url}/simple")
    record |= {"subdir": "linux-64", "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    mirror.pages[f"/conda-forge/linux-64/{file_name}"] = content
    for subdir, packages in (("linux-64", {file_name: record}), ("noarch", {})):
        repodata = {"info": {"subdir": subdir}, "packages": packages}
        mirror.pages[f"/conda-forge/{subdir}/repodata.json"] = json.dumps(repodata).encode()
    return mirror


def pack_python(record, index_url):
    """Return a conda package whose prefix has its own site-packages and links to the running standard library."""
    name = f"python{sysconfig.get_python_version()}"
    interpreter = shlex.quote(os.path.realpath(sys.executable))
    files = {
        f"bin/{name}": LAUNCHER.format(index_url=index_url, interpreter=interpreter),
        f"lib/{name}/site-packages/README.txt": "",
    }
    excluded = ("site-packages", "EXTERNALLY-MANAGED", "sitecustomize.py")
    stdlib = [path for path in Path(os.__file__).resolve().parent.iterdir() if path.name not in excluded]
    links = {"bin/python": name, "bin/python3": name} | {f"lib/{name}/{path.name}": str(path) for path in stdlib}
    paths = [{"_path": path, "path_type": "softlink" if path in links else "hardlink"} for path in files | links]
    files |= {
        "info/index.json": json.dumps(record),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:bz2") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text.encode()), 0o755 if path.startswith("bin/") else 0o644
            archive.addfile(member, io.BytesIO(text.encode()))
        for path, target in links.items():
            member = tarfile.TarInfo(path)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return content.getvalue()


@cache
def start_proxy():
    """Return a proxy that records each request and answers 403."""
    proxy = LoopbackIndex()
    proxy.fixed_response = (403, b"")
    return proxy


@contextmanager
def block_network(monkeypatch):
    """Fail the test if it, or a subprocess that honours the proxy variables, connects beyond loopback."""
    proxy, connect = start_proxy(), socket.socket.connect
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "127.0.0.1,localhost" if name == "no_proxy" else proxy.url)

    def connect_on_loopback(client, address):
        if client.family in (socket.AF_INET, socket.AF_INET6) and address[0] not in ("127.0.0.1", "::1", "localhost"):
            pytest.fail(f"This tier has no network, but the test connected to {address}.")
        connect(client, address)

    monkeypatch.setattr(socket.socket, "connect", connect_on_loopback)
    proxy.requests.clear()
    yield
    if proxy.requests:
        pytest.fail(f"This tier has no network, but the test requested {sorted(set(proxy.requests))}.")
