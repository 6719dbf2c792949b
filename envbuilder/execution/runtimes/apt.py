"""The spec's `apt` packages: installation in an image, classification of failures, and checks on the host."""

import re
import shlex
import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase

from envbuilder.errors import MachineError, ResolutionError
from envbuilder.util.files import render_template
from envbuilder.util.processes import run_command

_NETWORK_ERROR = re.compile("Failed to fetch|index files failed to download|Failed to download metadata|Curl error")
_PACKAGE_ERROR = re.compile(
    r"Unable to locate package .*|Package '.*' has no installation candidate|Version '.*' for '.*' was not found"
    r"|Unable to correct problems.*|Unable to find a match: .*|conflicting requests"
)


def render_install_instruction(apt: Sequence[str]) -> str:
    return render_template("apt.j2", apt=sorted(set(apt)))


def render_install_script(apt: Sequence[str]) -> str:
    return render_install_instruction(apt).partition("\nRUN ")[2]


def has_network_error(log: str) -> bool:
    return bool(_NETWORK_ERROR.search(log))


def raise_for_package_errors(log: str) -> None:
    """Raise `ResolutionError` if `log` reports unknown or conflicting packages.

    After a network error apt continues without its package lists, and reports every package as unknown.
    """
    errors = dict.fromkeys(error.strip(" .\r") for error in _PACKAGE_ERROR.findall(log))
    if errors and not has_network_error(log):
        raise ResolutionError(f"The `apt` packages cannot be installed in the base image: {'; '.join(errors)}.")


def require_installed(apt: Sequence[str]) -> list[str]:
    """Return `NAME=VERSION` for each of `apt` as installed on the host. Raise `MachineError` if any is missing."""
    installer, installed = _list_installed_packages()
    packages, missing = [], []
    for requirement in sorted(set(apt)):
        required_name, _, pattern = requirement.partition("=")
        if versions := [
            version for name, version in installed if name == required_name and fnmatchcase(version, pattern or "*")
        ]:
            packages.append(f"{required_name}={min(versions)}")
        else:
            missing.append(requirement)
    if missing:
        arguments = shlex.join(name.replace("=", "-") if installer == "dnf" else name for name in missing)
        fix = f"Run `sudo {installer} install {arguments}`, or use" if installer else "With neither dpkg nor rpm, use"
        raise MachineError(f"The host lacks these `apt` packages: {', '.join(missing)}. {fix} a container runtime.")
    return packages


def _list_installed_packages() -> tuple[str | None, list[tuple[str, str]]]:
    """Return the host's package manager, and the name and version of everything that its packages provide."""
    if shutil.which("dpkg-query"):
        command = ["dpkg-query", "-W", "-f", r"${db:Status-Status} ${Version} ${Package}, ${Provides}\n"]
        rows = (line.split(" ", 2) for line in run_command(command, timeout_seconds=120).stdout.splitlines())
        return "apt-get", [
            (name.split()[0], version)
            for status, version, names in rows
            for name in names.split(", ")
            if status == "installed" and name
        ]
    if shutil.which("rpm"):
        command = ["rpm", "-qa", "--qf", r"[%{PROVIDENAME} %{=VERSION} %{=VERSION}-%{=RELEASE}\n]"]
        rows = (line.split() for line in run_command(command, timeout_seconds=120).stdout.splitlines())
        return "dnf", [(row[0], version) for row in rows for version in row[-2:]]
    return None, []
