"""Load matrix.yaml, and report all of its errors at once, each with its line number."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from envbuilder.errors import InputError, format_spelling_hint
from envbuilder.matrix.spec.model import SECTION_MODELS, KeyPath, SourceBuild, Spec
from envbuilder.matrix.spec.secrets import list_secret_names
from envbuilder.matrix.spec.slurm import Placement
from envbuilder.util.debug_log import register_secret_names
from envbuilder.util.files import FrozenModel

MAX_BYTES = 2**20
MAX_VALUES = 100_000
MAX_DEPTH = 20
_MESSAGES_BY_ERROR_TYPE = {
    "dict_type": "expected a mapping (key: value)",
    "model_type": "expected a mapping (key: value)",
    "tuple_type": "expected a list",
    "string_type": "expected a string",
    "too_short": "this cannot be empty",
    "bool_parsing": "expected true or false",
    "int_parsing": "expected an integer",
}


class SpecIssue(NamedTuple):
    line_number: int
    message: str


def load_spec(path: Path) -> Spec:
    """Return the spec in `path`, and register its secrets for redaction from the debug log."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. `envbuilder init` writes one; -f names another.")
    content, line_numbers, issues = _read_yaml(path)
    try:
        spec = Spec.model_validate(content)
    except ValidationError as error:
        issues += _convert_errors(error, line_numbers)
    if issues:
        raise InputError("\n".join(f"{path}:{number}: {message}" for number, message in sorted(set(issues))))
    register_secret_names(list_secret_names(spec))
    return spec


def format_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Spec.model_json_schema()
    return json.dumps(schema, indent=1) + "\n"


def _read_yaml(path: Path) -> tuple[Any, dict[KeyPath, int], list[SpecIssue]]:
    """Return the content of `path` with every scalar as a string, the line number of each value, and any issues."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    line_numbers: dict[KeyPath, int] = {(): 1}
    issues = []
    value_budget = iter(range(MAX_VALUES))

    def add_issue(node: yaml.Node, message: str) -> None:
        issues.append(SpecIssue(_get_line_number(node), message))

    def convert_node(node: yaml.Node, key_path: KeyPath) -> Any:
        if next(value_budget, None) is None or len(key_path) > MAX_DEPTH:
            raise InputError(
                f"{path}:{_get_line_number(node)}: with its aliases expanded, the file exceeds the limit of "
                f"{MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        if isinstance(node, yaml.SequenceNode):
            line_numbers.update({(*key_path, index): _get_line_number(item) for index, item in enumerate(node.value)})
            return [convert_node(item, (*key_path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return convert_mapping(node, key_path)
        if isinstance(node, yaml.ScalarNode) and not node.style and ":\u00a0" in node.value:
            add_issue(node, "a no-break space follows the colon, as in pasted text; type a space")
        return None if node.tag.endswith(":null") else node.value

    def convert_mapping(node: yaml.MappingNode, key_path: KeyPath) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                add_issue(key, "a key must be a string")
            elif key.tag.endswith(":merge"):
                bases = convert_node(value, (*key_path, "<<"))
                for base in bases if isinstance(bases, list) else [bases]:
                    if isinstance(base, dict):
                        inherited = base | inherited
                    else:
                        add_issue(key, "'<<' takes a mapping, or a list of them")
            elif key.value in explicit:
                add_issue(key, f"duplicate key '{key.value}' (first on line {line_numbers[*key_path, key.value]})")
            else:
                line_numbers[*key_path, key.value] = _get_line_number(key)
                explicit[key.value] = convert_node(value, (*key_path, key.value))
        return inherited | explicit

    return convert_node(_compose_yaml(path), ()), line_numbers, issues


def _compose_yaml(path: Path) -> yaml.Node:
    try:
        root: yaml.Node | None = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        message = " ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in message:
            message = "YAML does not allow a tab here; use spaces"
        elif "block scalar" in message or "'>' that cannot" in message:
            message += '; put quotes around a range, as in ">=12"'
        raise InputError(f"{path}:{line_number}: {message}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path}: the character at position {error.position} is not UTF-8 text; save the file as UTF-8."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    if root is None:
        raise InputError(f"{path} is empty. `envbuilder init` writes an example.")
    return root


def _get_line_number(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def _convert_errors(validation_error: ValidationError, line_numbers: dict[KeyPath, int]) -> Iterator[SpecIssue]:
    for error in validation_error.errors():
        if error["type"] == "too_short" and error["input"]:
            continue  # its items were rejected, and each has its own error
        key_path = tuple(part for part in error["loc"] if part != "[key]")
        nearest_path = next(key_path[:end] for end in range(len(key_path), -1, -1) if key_path[:end] in line_numbers)
        keys = [part for part in key_path if isinstance(part, str)]
        if error["type"] in ("extra_forbidden", "missing"):
            keys.pop()
        message = _format_error(error, key_path)
        yield SpecIssue(line_numbers[nearest_path], f"{'.'.join(keys)}: {message}" if keys else message)


def _format_error(error: ErrorDetails, key_path: KeyPath) -> str:
    match error["type"]:
        case "extra_forbidden":
            key = str(key_path[-1])
            valid_keys = [field.alias or name for name, field in _find_parent_model(key_path).model_fields.items()]
            hint = format_spelling_hint(key, valid_keys) or f"; the keys here are {', '.join(valid_keys)}"
            if set(key) & set(" \"'="):
                hint = "; put quotes around a value that contains a comma"
            return f"unknown key '{key}'{hint}"
        case "missing":
            return f"'{key_path[-1]}' is missing"
        case "literal_error":
            choices = error["ctx"]["expected"]
            hint = format_spelling_hint(str(error["input"]), choices.split("'")[1::2])
            return f"'{error['input']}' is not one of {choices}{hint}"
        case "value_error":
            return str(error["ctx"]["error"])
    return _MESSAGES_BY_ERROR_TYPE.get(error["type"], error["msg"])


def _find_parent_model(key_path: KeyPath) -> type[FrozenModel]:
    match key_path:
        case [_]:
            return Spec
        case [*_, "build", int(), _]:
            return SourceBuild
        case ["slurm", _, _, *_]:
            return Placement
    return SECTION_MODELS[str(key_path[0])]
