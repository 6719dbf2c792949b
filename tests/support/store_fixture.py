"""Installation from a loopback index through the library. The stacks have no Python, so they install quickly."""

import hashlib
import io
import zipfile
from contextlib import ExitStack

from envbuilder.matrix.plan.request import StackRequest
from envbuilder.resolution.clients.clients import open_clients
from envbuilder.resolution.model import CondaPackage, Lock, Wheel
from envbuilder.store.installer import Installer
from envbuilder.store.store import Store
from tests.support.index import create_wheel

SITE_PACKAGES = "lib/python3.11/site-packages"


class StoreFixture:
    def __init__(self, index, root, monkeypatch):
        self.index = index
        self.store = Store(root)
        monkeypatch.setenv("ENVBUILDER_CACHE", str(root))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", index.url)

    def publish_file(self, file, content):
        name, version, *_ = file.removesuffix(".tar.gz").split("-")
        sha256 = hashlib.sha256(content).hexdigest()
        fields = {"name": name, "version": version, "file": file, "sha256": sha256, "size": len(content)}
        if file.endswith((".conda", ".tar.bz2")):
            self.index.pages[f"/conda-forge/linux-64/{file}"] = content
            return CondaPackage(**fields, subdir="linux-64")
        self.index.add_file(f"/simple/{name}/", file, content)
        return Wheel(**fields)

    def publish_wheel(self, name, **details):
        return self.publish_file(*create_wheel(name, "1.0", **details))

    def install(self, *packages, name="stack"):
        conda = [package for package in packages if isinstance(package, CondaPackage)]
        lock = Lock(
            request=StackRequest(),
            python="3.11.0",
            conda=conda,
            wheels=[package for package in packages if package not in conda],
        )
        with ExitStack() as exit_stack, open_clients() as clients:
            return Installer(self.store, clients, exit_stack).install_stack(name, lock)

    def count_requests(self, package):
        return sum(path.endswith(package.file) for _, path in self.index.requests)


class Unseekable(io.BytesIO):
    """A stream that makes zipfile write each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def create_zip(files, method=zipfile.ZIP_DEFLATED, output=io.BytesIO, zip64=False, programs=()):
    with zipfile.ZipFile(content := output(), "w") as archive:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.compress_type, member.external_attr = method, (0o100755 if name in programs else 0o100644) << 16
            with archive.open(member, "w", force_zip64=zip64) as stream:
                stream.write(data.encode() if isinstance(data, str) else data)
    return content.getvalue()


def add_wheel_metadata(name, files, version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    listed = [path for path in [*files, f"{info}/RECORD"] if not path.endswith("/")]
    return files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in listed)}
