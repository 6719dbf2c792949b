"""Read conda's match specs and environment files, and translate them to PyPI requirements."""

import re
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envbuilder.errors import InputError
from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import find_recipe
from envbuilder.matrix.readers import names
from envbuilder.matrix.readers.pip import EXCLUDED_BY_MARKER, add_listed_package, add_pip_line
from envbuilder.matrix.readers.requirements import CudaPriority, ImportedPackage, RequirementsBuilder
from envbuilder.matrix.readers.text import (
    MAX_LINE_LENGTH,
    Location,
    SourceLine,
    expand_includes,
    iterate_logical_lines,
    sanitize_text,
)

_SYSTEM_PACKAGE = "not a Python package; the stack provides its own libraries, and apt: adds others"
_MATCH_SPEC = re.compile(
    r"(?:(?P<channel>\S+)::)?(?P<name>\w[\w.-]*)\s*"
    r"(?P<version>(?:[<>=!~]*\s*[\d*][\w.*+!]*\s*[,|]\s*)*[<>=!~]*\s*[\d*][\w.*+!]*)?(?:[=\s]+(?P<build>[\w.*+]+)(?:[=\s].*)?)?",
    re.ASCII,
)
_NON_LINUX_SELECTOR = re.compile(r"#\s*\[(win|osx|not linux|not unix)\w*\]")


def add_conda_spec(builder: RequirementsBuilder, line: SourceLine, text: str | None = None) -> None:
    """Add the match spec `text`, which defaults to the text of `line`."""
    text = text or line.text
    head, _, brackets = text.partition("[")
    keywords = dict(re.findall(r"(version|build)=['\"]?([^'\"\]]+)", brackets[:MAX_LINE_LENGTH]))
    spec = _MATCH_SPEC.fullmatch(head.strip()) if len(text) < 300 else None
    if not spec or (spec["build"] and not spec["version"]):
        raise InputError(f"{line.location}: {sanitize_text(line.text)!r} is not a package such as pytorch=2.4.1.")
    name, build = canonicalize_name(spec["name"]), spec["build"] or keywords.get("build", "")
    version = re.sub(r"\s", "", spec["version"] or keywords.get("version", ""))
    add_channel(builder, line.with_text(spec["channel"] or ""))
    if name in ("cpuonly", "pytorch-cpu") or (find_recipe(name) and re.search("cpu|^mkl|^eigen", build)):
        builder.unresolved_lines.append(line)
    if name in names.get_table("toolkits") or name == "pytorch-cuda":
        builder.add_cuda_hint(CudaPriority.TOOLKIT, version, line)
        if name == "pytorch-cuda" and builder.cuda_hints:
            # Among hints of equal priority, the first is selected.
            builder.cuda_hints.insert(0, builder.cuda_hints.pop())
    elif re.fullmatch(r"cuda\d+", name):
        builder.add_cuda_hint(CudaPriority.TOOLKIT, cuda_facts.parse_cuda_label(name) or "", line)
    elif build == "pypi_0":
        pip_version = re.sub(r"[-_.](?=cu\d+$|cpu$)", "+", version.lstrip("="))
        add_pip_line(builder, line.with_text(f"{spec['name']}=={pip_version}"))
    elif name != "cpuonly":
        _add_conda_package(builder, line, spec["name"], version, build)


def _add_conda_package(
    builder: RequirementsBuilder, line: SourceLine, conda_name: str, version: str, build: str
) -> None:
    name = names.translate_conda_name(conda_name)
    version, _, label = re.sub(r"[.+_](?=cu\d+$)", " ", version).partition(" ")
    has_exact_build = bool(build) and "*" not in build
    if dgl_cuda := re.fullmatch(r"dgl-cuda(\d+)-(\d)", name):
        label = f"cu{dgl_cuda[1]}{dgl_cuda[2]}"
        name = f"dgl-{label}" if find_recipe(f"dgl-{label}") else "dgl"
    is_renamed = name != canonicalize_name(conda_name)
    if recipe := find_recipe(name):
        dotted = re.search(r"cuda(\d+\.\d)", build)
        if cuda := dotted[1] if dotted else cuda_facts.parse_cuda_label(f"{build} {label}"):
            builder.add_cuda_hint(CudaPriority.TOOLKIT if recipe.host else CudaPriority.BUILD, cuda, line)
    elif name != "python" and not names.get_skip_reason(conda_name):
        # The build string of a Python package contains "py".
        has_native_build = has_exact_build and not is_renamed and "py" not in build
        if has_native_build or names.is_system_package(conda_name):
            builder.notes.skip(line, _SYSTEM_PACKAGE)
            return
    try:
        specifier = _translate_version(
            version, exact=has_exact_build, always_series=name in names.get_table("longer_versions")
        )
    except InvalidSpecifier:
        specifier = SpecifierSet()
        builder.notes.substitute(line, "any release", "PyPI has no such version")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        builder.notes.skip(line, _SYSTEM_PACKAGE)
        return
    requirement = Requirement(f"{name}{specifier}")
    if is_renamed or "|" in version:
        builder.notes.substitute(line, requirement)
    if name in names.get_table("conda_forge_only"):
        builder.origins[name] = "conda-forge"
    add_listed_package(builder, ImportedPackage(requirement, line, "conda"))


def _translate_version(version: str, *, exact: bool, always_series: bool) -> SpecifierSet:
    """Translate conda's `version`, in which =1.9 is any 1.9.x and ==1.9 is 1.9.0. Use the last of any alternatives."""
    clauses = []
    for operator, number in re.findall(r"([<>=!~]*)([^,]+)", version.rpartition("|")[2]):
        stem = number.rstrip(".*")
        if stem and operator in ("", "=", "==", "!="):
            is_fuzzy = operator in ("", "=") and not exact and re.fullmatch(r"\d+(\.\d+)?", stem)
            suffix = ".*" if "*" in number or always_series or is_fuzzy else ""
            clauses.append(f"{'!=' if operator == '!=' else '=='}{stem}{suffix}")
        elif stem:
            clauses.append(operator + stem)
    return SpecifierSet(",".join(clauses))


def add_channel(builder: RequirementsBuilder, line: SourceLine) -> None:
    """Skip a channel, but take a CUDA hint from a label such as nvidia/label/cuda-11.8.0 or dglteam/label/cu118."""
    label = line.text.partition("/label/")[2]
    if cuda := label.partition("cuda-")[2] or cuda_facts.parse_cuda_label(label):
        builder.add_cuda_hint(CudaPriority.TOOLKIT, cuda, line)
    if line.text:
        builder.notes.skip(line, "a channel: packages come from PyPI, and frameworks from `sources`")


def add_variable(builder: RequirementsBuilder, name: SourceLine, value: str) -> None:
    if name.text in names.get_table("variables") and re.fullmatch(r"[\w:,.=-]{1,100}", value, re.ASCII):
        builder.env[name.text] = value
    else:
        builder.notes.skip(name, "a variable that no framework is known to read; env: sets it")


def read_environment(file: Path, text: str) -> RequirementsBuilder:
    """Read `text`, the content of the environment.yml `file`."""
    sections = _parse_sections(file, text)
    raw_lines: dict[int | None, str] = dict(enumerate(text.split("\n"), 1))
    conda, pip = RequirementsBuilder(), RequirementsBuilder()

    def locate_node(node: yaml.Node) -> Location:
        return Location(file, node.start_mark.line + 1)

    def list_items(node: yaml.Node | None) -> list[SourceLine]:
        items = node.value if isinstance(node, yaml.SequenceNode) else []
        return [SourceLine(locate_node(item), value) for item in items if (value := _get_scalar(item).strip())]

    for line in list_items(sections.get("channels")):
        add_channel(conda, line)
    for line in list_items(sections["dependencies"]):
        if _NON_LINUX_SELECTOR.search(raw_lines.get(line.location.line_number, "")):
            conda.notes.skip(line, EXCLUDED_BY_MARKER)
        else:
            add_conda_spec(conda, line)
    mappings = (item for item in sections["dependencies"].value if isinstance(item, yaml.MappingNode))
    for key, node in dict.fromkeys(pair for mapping in mappings for pair in mapping.value):
        if key.value != "pip":
            conda.notes.skip(SourceLine(locate_node(key), _get_scalar(key)), "not a package")
            continue
        lines = [
            item.with_text(line.text) for item in list_items(node) for line in iterate_logical_lines(item.text, file)
        ]
        for line in expand_includes(lines, file.parent):
            add_pip_line(pip, line, file.parent)
    conda.merge(pip, override=True)
    for name, node in sections.items():
        if name == "variables" and isinstance(node, yaml.MappingNode):
            for variable, value in node.value:
                add_variable(conda, SourceLine(Location(file), _get_scalar(variable)), _get_scalar(value))
        elif name not in ("name", "channels", "dependencies"):
            conda.notes.skip(SourceLine(locate_node(node), f"{name}:"), "not part of a stack")
    return conda


def _get_scalar(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) else ""


def _parse_sections(file: Path, text: str) -> dict[str, yaml.Node]:
    """Return the top-level nodes. Nodes keep 3.10 as a string, have line numbers, and do not expand aliases."""
    try:
        root = yaml.compose(re.sub(r"(?m)^```.*", "", text).expandtabs(4), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{file}:{mark.line + 1 if mark else 1}: this is not valid YAML.") from None
    sections = {_get_scalar(key): node for key, node in root.value} if isinstance(root, yaml.MappingNode) else {}
    if not isinstance(sections.get("dependencies"), yaml.SequenceNode):
        raise InputError(f"{file} has no list of dependencies, so it is not a conda environment.")
    return sections
