"""Read pip's lines: requirements, options, and the URLs of indexes, repositories and wheels."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion
from pydantic import ValidationError

from envbuilder.errors import InputError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import find_recipe, load_vendor_urls
from envbuilder.matrix.readers import names
from envbuilder.matrix.readers.requirements import PYTHON_VERSIONS, CudaPriority, ImportedPackage, RequirementsBuilder
from envbuilder.matrix.readers.text import MAX_LINE_LENGTH, SourceLine, read_requirement_lines, split_url
from envbuilder.matrix.spec.fields import PackageName, PackageRequirement, validate_option
from envbuilder.matrix.spec.model import IndexSpec, SourceBuild
from envbuilder.util.redaction.urls import find_url_userinfo, strip_url_credentials_and_query

EXCLUDED_BY_MARKER = "its marker excludes it"
PIP_OPTION = "a pip option"
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "platform_machine": "x86_64"}
_INDEX_OPTION = re.compile(r"(?:^|\s)(-i|--index-url|--extra-index-url|-f|--find-links)[\s=]*['\"]?([^\s'\"]+)['\"]?")


def evaluate_marker(marker: Marker | None, python_versions: Iterable[str]) -> set[bool]:
    """Return the values that `marker` takes on Linux for `python_versions`."""
    if marker is None:
        return {True}
    try:
        return {
            marker.evaluate(_LINUX | {"python_version": version, "python_full_version": f"{version}.9"})
            for version in python_versions
        }
    except UndefinedComparison, UndefinedEnvironmentName:
        return {True, False}


def add_pip_line(builder: RequirementsBuilder, line: SourceLine, directory: Path = Path()) -> None:
    """Add a line of a requirements file. The path of a constraints file is relative to `directory`."""
    if len(line.text) > MAX_LINE_LENGTH:
        raise InputError(f"{line.location}: the line is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
    for option, url in _INDEX_OPTION.findall(line.text):
        _add_index(builder, line.with_text(f"{option} {url}"), url, flat=option in ("-f", "--find-links"))
    text = _INDEX_OPTION.sub("", line.text).strip()
    if constraint_option := re.fullmatch(r"(?:-c|--constraint)[ =]*([^:]{1,255})", text):
        builder.merge(_read_constraints(directory / constraint_option[1]))
    elif text == "--pre":
        builder.pre = True
    elif text.startswith("-") and not text.startswith(("-e", "--editable")):
        builder.notes.skip(line.with_text(text), PIP_OPTION)
    elif text:
        text, dashes, options = text.partition(" --")
        _add_requirement(builder, line.with_text(text))
        if options:
            builder.notes.skip(line.with_text(dashes + options), PIP_OPTION)


def _read_constraints(file: Path) -> RequirementsBuilder:
    builder = RequirementsBuilder()
    for line in read_requirement_lines(file):
        if not line.text.startswith(("-c", "--constraint")):
            add_pip_line(builder, line)
    builder.constraints, builder.packages = builder.packages, []
    return builder


def _add_requirement(builder: RequirementsBuilder, line: SourceLine) -> None:
    text, url = split_url(line.text)
    if url is not None:
        name, semicolon, marker = text.partition(";")
        if marker and _parse_for_linux(builder, line, text) is None:
            return
        if not (equivalent := _add_url_requirement(builder, line, name.strip(), url)):
            return
        text = equivalent + semicolon + marker
    if requirement := _parse_for_linux(builder, line, text):
        add_listed_package(builder, ImportedPackage(requirement, line, "pip"))


def _parse_for_linux(builder: RequirementsBuilder, line: SourceLine, text: str) -> Requirement | None:
    """Parse `text` and drop a marker that is always true on Linux. Skip `line` if the marker is never true."""
    requirement = Requirement(
        validate_option(PackageRequirement, strip_url_credentials_and_query(text), str(line.location))
    )
    if not requirement.name[-1].isalnum():
        validate_option(PackageName, requirement.name, str(line.location))
    marker_values = evaluate_marker(requirement.marker, PYTHON_VERSIONS)
    if marker_values == {False}:
        builder.notes.skip(line, EXCLUDED_BY_MARKER)
        return None
    if marker_values == {True}:
        requirement.marker = None
    return requirement


def add_listed_package(builder: RequirementsBuilder, package: ImportedPackage) -> None:
    """Add `package`, allowing for lists that name Python, CUDA or a module in place of a distribution."""
    requirement, line, _ = package
    name = canonicalize_name(requirement.name)
    if name == "python":
        builder.add_python(requirement.specifier, line)
    elif name in ("cuda", "cudatoolkit"):
        builder.add_cuda_hint(CudaPriority.TOOLKIT, str(requirement.specifier), line)
    elif not requirement.marker and (reason := names.get_skip_reason(requirement.name)):
        builder.notes.skip(line, reason)
    else:
        if corrected_name := names.get_table("mistaken").get(name):
            # All releases of the sklearn placeholder are 0.0, which scikit-learn does not have.
            specifier = "" if re.fullmatch(r"==0\.0(\..*)?", str(requirement.specifier)) else requirement.specifier
            requirement = Requirement(f"{corrected_name}{specifier}")
            builder.notes.substitute(line, requirement, "its name on PyPI")
        builder.add_package(package._replace(requirement=requirement))


def _identify_vendor(url: str) -> str | None:
    """Identify a vendor's index by its host, or by its path layout, which mirrors keep."""
    for vendor, root_url in load_vendor_urls().items():
        if root_url.partition("://")[2] in url:
            return vendor
    if re.search(r"/(whl|pytorch-wheels)/(nightly/|test/)?(cu\d+|cpu|rocm|xpu|torch_stable)", url):
        return "pytorch"
    return "pyg" if "pytorch-geometric" in url else None


def derive_index_name(url: str) -> str:
    host_words = re.findall("[a-z][a-z0-9]*", url.partition("://")[2].partition("/")[0].lower())
    return f"{host_words[-2][:30] if len(host_words) > 1 else 'own'}_index"


def _add_index(builder: RequirementsBuilder, line: SourceLine, url: str, *, flat: bool) -> None:
    public_url = strip_url_credentials_and_query(url)
    vendor = _identify_vendor(public_url)
    if cuda := cuda_facts.parse_cuda_label(unquote(public_url.partition("://")[2].partition("/")[2])):
        builder.add_cuda_hint(CudaPriority.INDEX if vendor == "pytorch" else CudaPriority.COMPANION, cuda, line)
    if vendor == "pytorch" and re.search("/(cpu|rocm|xpu)", public_url):
        builder.unresolved_lines.append(line)
    elif vendor and not cuda:
        builder.notes.skip(line, "the recipes already list this vendor's index")
    elif not vendor:
        try:
            builder.indexes[line] = IndexSpec(url=public_url, flat=flat, **_name_credentials(builder, line, url))
        except ValidationError:
            builder.notes.skip(line, "not an index URL")
    if vendor and "/nightly" in public_url:
        builder.notes.guess(line.location, "releases replace the nightly builds")


def _name_credentials(builder: RequirementsBuilder, line: SourceLine, url: str) -> dict[str, str]:
    """Return `username_env` and `password_env` for `url`: its own ${NAME} references, or generated names."""
    index_name = derive_index_name(strip_url_credentials_and_query(url))
    variables = {}
    for key, value in zip(("username", "password"), find_url_userinfo(url).split(":", 1), strict=False):
        if value:
            reference = re.fullmatch(r"\$\{([A-Z_][A-Z0-9_]*)\}", value)
            variables[f"{key}_env"] = reference[1] if reference else f"{index_name}_{key}".upper()
    if variables:
        replacement = " and ".join(variables.values())
        builder.notes.substitute(line.with_text("the index's credentials"), replacement, "set them before locking")
    return variables


def _add_url_requirement(builder: RequirementsBuilder, line: SourceLine, name: str, url: str) -> str | None:
    """Handle a requirement that is given by `url`. Return the equivalent index requirement, if there is one."""
    pin = None
    with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
        pin = "{}=={}".format(*parse_wheel_filename(unquote(re.split("[#?]", url)[0]).rpartition("/")[2]))
    package_name = re.split(r"[^\w.-]", pin or name)[0]
    if pin and find_recipe(package_name) and _identify_vendor(url):
        builder.notes.substitute(line, pin)
        return pin
    if find_recipe(package_name):
        builder.unresolved_lines.append(line)
        builder.fallback_packages.append(ImportedPackage(Requirement(pin or package_name), line, "pip"))
    elif url.startswith("git+"):
        _add_repository(builder, line, url.removeprefix("git+"))
    elif name and url.startswith("file:///"):
        # `pip freeze` prints a conda package as "numpy @ file:///build/...", with no version.
        builder.notes.substitute(line.with_text(f"{name}, given by a path,"), "any release")
        return pin or name
    elif "://" in url or pin:
        builder.notes.skip(line, "only an index or git can be locked")
    else:
        builder.local_installs.append(line)
    return None


def _add_repository(builder: RequirementsBuilder, line: SourceLine, url: str) -> None:
    url_with_ref, _, fragment = strip_url_credentials_and_query(url).partition("#")
    match = re.fullmatch(r"((?:\w+://)?[^/]*/[^@]*)(?:@(.+))?", url_with_ref)
    subdirectory = re.search("subdirectory=([^&]+)", fragment)
    # GitHub no longer serves the git protocol.
    repository = re.sub("^git://(?=github.com/)", "https://", match[1]) if match else ""
    try:
        build = SourceBuild(git=repository, ref=match and match[2], path=subdirectory[1] if subdirectory else ".")
    except ValidationError:
        builder.notes.skip(line, "not a repository URL")
        return
    builder.builds[line] = build
    if find_url_userinfo(url):
        builder.notes.skip(line.with_text("the repository's credentials"), "give them to git's credential helper")
