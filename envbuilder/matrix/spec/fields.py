"""The string types of a spec. Each is validated here, so that none can later inject a path or a command."""

import datetime
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from envbuilder.errors import InputError, format_spelling_hint
from envbuilder.facts import cuda, gpus
from envbuilder.util.sizes import parse_size

Item = TypeVar("Item")
_RANGE_CLAUSE = r"\s*(==|!=|<=|>=|<|>|~=)?\s*(.*?)\s*"
# Editors read an unquoted 12.8 as a number.
_STRING_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})


def require_pattern(pattern: str, message: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} {message}")
        return text

    return AfterValidator(validate_text)


def _validate_cuda(text: str) -> str:
    toolkits = cuda.list_toolkits()
    if re.fullmatch(r"[1-9]\d?(\.\d)?", text, re.ASCII):
        is_future_release = (
            Version(toolkits[-1]) < Version(text) < Version(str(cuda.get_major_version(toolkits[-1]) + 3))
        )
        if is_future_release or any(cuda.versions_match(text, toolkit) for toolkit in toolkits):
            return text
    hint = (
        format_spelling_hint(cuda.parse_cuda_label(text) or text, toolkits)
        or "; write it like 12.8, or 12 for any 12.x"
    )
    raise ValueError(f"'{text}' is not a CUDA release{hint}")


def _validate_python(text: str) -> str:
    if not re.fullmatch(r"3\.\d{1,2}(\.\d{1,2})?", text, re.ASCII) or Version(text) < Version("3.6"):
        hint = "; did you mean '3.10'?" if text == "3.1" else ""
        raise ValueError(f"'{text}' is not a Python version of 3.6 or later, such as 3.11{hint}")
    return text


def _validate_release(text: str) -> str:
    try:
        if text != "latest":
            Version(text.removesuffix(".*"))
    except InvalidVersion:
        raise ValueError(f"'{text}' is not a version; write it like 2.8.0, 2.8.* or latest") from None
    return text.strip()


def _validate_requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        corrected = re.sub(r"(?<=\w)(=| )(?=\d)", "==", text)
        hint = f"; did you mean '{corrected}'?" if corrected != text else ""
        if text.lstrip()[:1] in tuple("<>=!~"):
            hint = "; put quotes around a requirement that contains a comma"
        raise ValueError(f"{text!r} is not a requirement such as torch==2.8.0{hint}") from None
    if requirement.url:
        raise ValueError(f"'{requirement.name}' is given by URL; only packages from an index can be locked")
    if not re.fullmatch(r"[\w\[\]<>=!~,;.*+'\"() -]*", str(requirement), re.ASCII):
        raise ValueError(f"{text!r} contains characters that are invalid in a requirement")
    return str(requirement)


def _require_range(to_version: Callable[[str], str]) -> AfterValidator:
    """Return a validator that converts a range such as '>=11, <12' to a specifier. A bare 11 means `11.*`."""

    def validate_text(text: str) -> str:
        clauses = [re.fullmatch(_RANGE_CLAUSE, clause, re.DOTALL) for clause in text.split(",")]
        try:
            return str(SpecifierSet(",".join(format_clause(*clause.groups()) for clause in clauses if clause)))
        except InvalidSpecifier:
            raise ValueError(f"'{text}' is not a version or a range such as \">=11,<12\"") from None

    def format_clause(operator: str | None, operand: str) -> str:
        version = to_version(operand)
        is_series = operator in (None, "==", "!=")
        return f"{operator or '=='}{version.removesuffix('.*')}{'.*' if is_series else ''}"

    return AfterValidator(validate_text)


def _validate_date(text: str) -> str:
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError(f"'{text}' is not a date such as 2024-03-31") from None


def _validate_project_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not text.isprintable() or text.startswith("~"):
        raise ValueError(f"{text!r} is not a directory inside the spec's directory; move the spec, or use git:")
    return str(path)


def _require_url(*schemes: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", text):
            raise ValueError("a URL cannot contain credentials, since the spec and its locks are committed")
        if not re.fullmatch(rf"(?:{'|'.join(schemes)})[\w./:@%+~-]+", text, re.ASCII):
            raise ValueError(f"{text!r} is not a URL such as https://example.org/path")
        return text

    return AfterValidator(validate_text)


def _reject_reserved_variable(name: str) -> str:
    if re.fullmatch("PATH|HOME|CONDA_PREFIX|PYTHON(HOME|USERBASE)|(CUDA|NVIDIA)_VISIBLE_DEVICES|ENVBUILDER_.*", name):
        raise ValueError(f"{name} is set by envbuilder, to keep a job in its own stack and on its own GPU")
    return name


def _validate_build_arch(text: str) -> str:
    """Return `text` in the format of TORCH_CUDA_ARCH_LIST: 8.6, 9.0a or 8.0+PTX."""
    name, ptx, _ = text.upper().partition("+PTX")
    variant = re.search(r"(?<=\d)[AF]$", name) if re.fullmatch(r"(SM_)?[\d.]+[AF]", name) else None
    return f"{gpus.get_compute_capability(gpus.parse_architecture(name))}{variant[0].lower() if variant else ''}{ptx}"


def _parse_size(size: Any) -> Any:
    return parse_size(size, binary=True) if isinstance(size, str) else size


def _allow_single_item(schema: Any, handler: Any) -> Any:
    list_schema = handler(schema)
    return {"anyOf": [list_schema, list_schema["items"]]}


OneOrMany = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    GetPydanticSchema(get_pydantic_json_schema=_allow_single_item),
]
Name = Annotated[
    str,
    require_pattern(
        r"[A-Za-z0-9][\w.+-]{0,79}",
        "cannot be a name: use up to 80 letters, digits and . _ + -, starting with a letter or digit",
    ),
]
PackageName = Annotated[str, require_pattern(r"[A-Za-z0-9]([\w.-]{0,48}[A-Za-z0-9])?", "is not a package name")]
ImageName = Annotated[
    str, require_pattern(r"[A-Za-z0-9/.~][\w./:@+-]{0,300}", "is not an image name such as ubuntu:24.04")
]
Driver = Annotated[
    str,
    require_pattern(r"[1-9]\d\d(\.\d+){0,2}", "is not a driver version such as 550.54.15; see nvidia-smi"),
    _STRING_OR_NUMBER,
]
Arch = Annotated[str, AfterValidator(gpus.parse_architecture), _STRING_OR_NUMBER]
Cuda = Annotated[str, AfterValidator(_validate_cuda), _STRING_OR_NUMBER]
Python = Annotated[str, AfterValidator(_validate_python), _STRING_OR_NUMBER]
Release = Annotated[str, AfterValidator(_validate_release), _STRING_OR_NUMBER]
PackageRequirement = Annotated[str, AfterValidator(_validate_requirement)]
VersionRange = Annotated[str, _require_range(str), _STRING_OR_NUMBER]
ArchRange = Annotated[
    str, _require_range(lambda gpu: str(gpus.get_compute_capability(gpus.parse_architecture(gpu)))), _STRING_OR_NUMBER
]
Date = Annotated[str, AfterValidator(_validate_date), WithJsonSchema({"type": "string", "format": "date"})]
ProjectPath = Annotated[str, AfterValidator(_validate_project_path)]
IndexUrl = Annotated[str, _require_url("https?://")]
GitUrl = Annotated[str, _require_url("https?://", "ssh://", "git://", "file://", r"\w+@")]
GitRef = Annotated[str, require_pattern(r"\w[\w./+-]{0,200}", "is not a git branch, tag or commit"), _STRING_OR_NUMBER]
AptPackage = Annotated[str, require_pattern(r"[a-z0-9][a-z0-9.+-]*[a-z0-9+](=[\w.:~+*-]+)?", "is not an apt package")]
Variable = Annotated[
    str,
    require_pattern(r"[A-Za-z_]\w{0,100}", "is not the name of an environment variable"),
    AfterValidator(_reject_reserved_variable),
]
SingleLine = Annotated[
    str,
    require_pattern(r"[^\x00-\x1f\x7f\x85\u2028\u2029]{0,4000}", "must be one line of text"),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
InputPattern = Annotated[
    str, require_pattern(r"[^\x00-\x1f\x7f]{1,4000}", "is not a path or a glob such as src/**/*.py")
]
BuildArch = Annotated[str, AfterValidator(_validate_build_arch), _STRING_OR_NUMBER]
Size = Annotated[int, BeforeValidator(_parse_size), Field(gt=0, lt=2**50), WithJsonSchema({"type": "string"})]


def is_path(base: str) -> bool:
    """Return whether the base image `base` is a local path rather than a registry reference."""
    return base.startswith(("/", ".", "~")) or (base.endswith(".sif") and "://" not in base)


def validate_option(kind: Any, text: str, location: str) -> str:
    """Validate `text`, which is not from a spec, as the type `kind`. Prefix an error with `location`."""
    try:
        return str(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        raise InputError(f"{location}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
