"""Resolve wheels with uv. On the host it builds nothing and starts no interpreter but envbuilder's own."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin
lazy from packaging import pylock

from envbuilder.errors import MachineError
from envbuilder.resolution.clients import tags
from envbuilder.resolution.clients.index import get_file_name
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.errors import SolverError
from envbuilder.util.processes import run_command
from envbuilder.util.temporary_directory import create_scratch_directory

# For jobs and Dockerfiles: build a wheel with the packages of the interpreter named by --python, and fetch nothing.
BUILD_WHEEL_ARGUMENTS = (
    "build --wheel --force-pep517 --no-build-isolation --no-sources --no-config --no-cache --offline"
)
# The user's other UV_ settings would change what a lock holds.
_NETWORK_SETTINGS = re.compile(r"UV_(HTTP|CONCURRENT|KEYRING|TLS|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|OFFLINE)")
_RESOLUTION_FAILURE = re.compile(
    "No solution found|Failed to build|source distributions.* is disabled|conflicting URLs"
)
_MACHINE_FAILURE = re.compile(
    r"No space left|quota exceeded|error sending request|Failed to fetch|lack of valid authentication|"
    r"network was disabled|Hash mismatch"
)
_MISSING_NAME = re.compile(r"[\w.-]+(?= was not found in)|(?<=there is no version of )[\w.-]+")
_UNMATCHED_NAME = re.compile(r"(?<=no version of )[\w.-]+(?=[=<>\[])|(?<=only )[\w.-]+(?=[=<>])")
_REQUIREMENT_WITHOUT_WHEELS = re.compile(r"(\S+) ha(?:s|ve) no usable wheels")


@dataclass(frozen=True)
class ResolvedFile:
    name: str
    version: str
    file: str
    url: str
    sha256: str
    size: int


@dataclass(frozen=True)
class ResolutionPolicy:
    overrides: Sequence[str] = ()
    lowest: bool = False
    pre: bool = False


_DEFAULT_POLICY = ResolutionPolicy()
_UNBOUNDED_STUB_NAME = "envbuilder-open-requirements"


class UvClient:
    def __init__(self, urls: IndexUrls, cache_directory: Path) -> None:
        self._urls = urls
        self._cache_directory = cache_directory

    def resolve_requirements(
        self,
        requirements: Sequence[str],
        python: str,
        *,
        constraints: Iterable[str] = (),
        provided: Mapping[str, str] = {},
        sdist_requirements: Mapping[ResolvedFile, Sequence[str]] = {},
        as_of: str | None = None,
        policy: ResolutionPolicy = _DEFAULT_POLICY,
    ) -> dict[str, ResolvedFile]:
        """Resolve `requirements` for `python` to one file for each package.

        `provided` are the versions of packages from another source: they constrain the solution and are excluded from
        the result. `sdist_requirements` maps source distributions to their requirements, so that uv does not run their
        code.
        """
        with create_scratch_directory(self._cache_directory.with_name("scratch")) as directory:
            stubs = [_write_stub_wheel(directory, name, version) for name, version in provided.items()]
            (directory / "sdists").mkdir()
            for sdist, requires in sdist_requirements.items():
                _write_stub_wheel(directory / "sdists", sdist.name, sdist.version, requires)
            (directory / "overrides.txt").write_text("\n".join(policy.overrides), "utf-8")
            (directory / "constraints.txt").write_text("\n".join([*constraints, *stubs]), "utf-8")
            if policy.lowest:
                # Without a lower bound, the lowest release is obsolete. A stub makes such requirements indirect.
                bounded = list(filter(_has_lower_bound, requirements))
                unbounded = [text for text in requirements if text not in bounded]
                requirements = [*bounded, _write_stub_wheel(directory, _UNBOUNDED_STUB_NAME, "0", unbounded)]
            options = [
                *("--overrides", "overrides.txt", "--resolution", "lowest-direct" if policy.lowest else "highest"),
                *(["--prerelease=allow"] if policy.pre else []),
                *("--python", sys.executable, "--python-version", python, "--python-platform", tags.UV_PLATFORM),
                *("--constraints", "constraints.txt", "--format", "pylock.toml", "--only-binary", ":all:"),
                *(["--find-links=sdists"] if sdist_requirements else []),
                *([f"--exclude-newer={as_of}T23:59:59Z"] if as_of else []),
            ]
            result = self._run_pip(["compile", "-", *options], "\n".join(requirements), directory)
        if result.returncode:
            raise _parse_error(result)
        sdists = {(sdist.name, sdist.version): sdist for sdist in sdist_requirements}
        return {
            package.name: sdists.get((package.name, str(package.version))) or _select_file(package, python)
            for package in _parse_pylock(result.stdout)
            if package.name not in {*provided, _UNBOUNDED_STUB_NAME}
        }

    def _run_pip(self, arguments: list[str], stdin: str, cwd: Path) -> subprocess.CompletedProcess[str]:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("UV_", "PYTHON")) or _NETWORK_SETTINGS.match(name)
        }
        env |= {"UV_CACHE_DIR": str(self._cache_directory), "UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1"}
        if mirror := self._urls.pypi_mirror:
            env["UV_DEFAULT_INDEX"] = mirror
        command = [find_uv_bin(), "pip", *arguments, "--no-config", "--color", "never"]
        return run_command(command, env, stdin=stdin, cwd=cwd)


def _has_lower_bound(requirement: str) -> bool:
    return bool(re.search("[=>@]", requirement.partition(";")[0].replace("<=", "").replace("!=", "")))


def _parse_error(result: subprocess.CompletedProcess[str]) -> Exception:
    text = result.stderr[max(result.stderr.find("error:"), 0) :]
    text = re.sub(r"^(error|\s*cause): |^hint: Wheels are required.*", "", text, flags=re.MULTILINE).strip()
    if _RESOLUTION_FAILURE.search(text) and not _MACHINE_FAILURE.search(text):
        return SolverError(
            text.removeprefix("No solution found when resolving dependencies").strip(),
            missing_names=_MISSING_NAME.findall(text),
            unmatched_names=_UNMATCHED_NAME.findall(text),
            requirements_without_wheels=_REQUIREMENT_WITHOUT_WHEELS.findall(re.sub(r"\{.*?\}", "", text)),
        )
    return MachineError(f"Fetching wheels failed: {text or f'uv exited with {result.returncode}'}")


def _write_stub_wheel(directory: Path, name: str, version: str, requires: Sequence[str] = ()) -> str:
    """Write a wheel that contains only metadata, and return a requirement for it."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = directory / f"{stem}-py3-none-any.whl"
    extras = {extra for text in requires for extra in re.findall(r"""extra == ['"]([\w.-]+)""", text)}
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    lines += [f"Requires-Dist: {text}" for text in requires]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, ""]))
    return f"{name} @ {path.as_uri()}"


def _parse_pylock(text: str) -> Sequence[pylock.Package]:
    document = tomllib.loads(text)
    for package in document.setdefault("packages", []):
        # Never used, and old ones have file names that packaging rejects, such as NAME.tar.bz2.
        package.pop("sdist", None)
    try:
        return pylock.Pylock.from_dict(document).packages
    except pylock.PylockValidationError as error:
        raise MachineError(f"The index's files cannot be locked, because uv's output is invalid: {error}") from None


def _select_file(package: pylock.Package, python: str) -> ResolvedFile:
    wheels = {get_file_name(wheel.url or ""): wheel for wheel in package.wheels or ()}
    best = tags.select_best_wheel(list(wheels), python)
    file = wheels[best] if best else package.archive
    if not file or not file.url or "sha256" not in file.hashes:
        raise MachineError(f"The index gives no sha256 for {package.name}, so it cannot be locked.")
    return ResolvedFile(
        package.name, str(package.version), get_file_name(file.url), file.url, file.hashes["sha256"], file.size or 0
    )
