"""Create source distributions for a loopback index."""

import io
import tarfile
import textwrap


def create_sdist(name, files, version="1.0", requires=()):
    """Return the file name and content of an archive with `files` and a PKG-INFO."""
    metadata = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
    files = {"PKG-INFO": metadata + "".join(f"Requires-Dist: {text}\n" for text in requires)} | files
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            data = textwrap.dedent(text).encode()
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size, member.mtime = len(data), 1_700_000_000
            archive.addfile(member, io.BytesIO(data))
    return f"{name}-{version}.tar.gz", content.getvalue()


def publish_sdist(index, name, files, **options):
    return index.add_file(f"/simple/{name}/", *create_sdist(name, files, **options))


def format_build_system(*requires, backend="setuptools.build_meta"):
    return f"[build-system]\nrequires = {list(requires)!r}\nbuild-backend = {backend!r}\n"


def create_setuptools_files(name, build_requires=None, preamble="", arguments=""):
    """Return the files of a package whose setup.py runs `preamble`, and which installs the module `name`."""
    call = f"setup(name={name!r}, version='1.0', py_modules=[{name!r}], {arguments})"
    files = {f"{name}.py": "", "setup.py": f"from setuptools import setup\n{textwrap.dedent(preamble)}\n{call}\n"}
    return files | ({"pyproject.toml": format_build_system("setuptools", *build_requires)} if build_requires else {})
