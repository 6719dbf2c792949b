"""Format an imported spec as YAML. Text from an input can only become a YAML value or a one-line comment."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from envbuilder.matrix.readers.notes import ImportNote, format_notes
from envbuilder.util.files import render_template

_LINE_WIDTH = 120
_MAX_COMMENTS = 12
_BLOCK_STYLE_KEYS = ("frameworks", "stacks", "workloads", "indexes")


def format_spec(origin: str, content: dict[str, Any], notes: Sequence[ImportNote]) -> str:
    comments = format_notes(note for note in notes if not note.is_skip)[:_MAX_COMMENTS]
    return render_template(
        "imported.yaml.j2",
        origin=origin,
        sections={key: "\n".join(_format_entry(key, value)) for key, value in content.items()},
        comments=comments,
        omitted_count=len(notes) - len(comments),
        has_tests="tests" in content["workloads"],
        has_vendor="vendor" in content.get("sources", ()),
    )


def _format_entry(key: str, value: Any, indent: str = "") -> Iterator[str]:
    prefix = f"{indent}{_format_flow(key)}:"
    flow_line = f"{prefix} {_format_flow(value)}".rstrip()
    is_too_long = len(flow_line) > _LINE_WIDTH
    if isinstance(value, dict) and value and (is_too_long or (key in _BLOCK_STYLE_KEYS and not indent)):
        yield prefix
        for item_key, item in value.items():
            yield from _format_entry(item_key, item, f"{indent}  ")
    elif isinstance(value, list) and is_too_long and all(isinstance(item, str) for item in value):
        # NUL replaces the spaces within an item, so that they do not become line breaks.
        items = ", ".join(_format_flow(item).replace(" ", "\0") for item in value)
        wrapper = textwrap.TextWrapper(
            _LINE_WIDTH, subsequent_indent=f"{indent}  ", break_long_words=False, break_on_hyphens=False
        )
        yield from (line.replace("\0", " ") for line in wrapper.wrap(f"{prefix} [{items}]"))
    elif isinstance(value, list) and is_too_long:
        yield from (prefix, *(f"{indent}  - {_format_flow(item)}" for item in value))
    else:
        yield flow_line


def _format_flow(value: Any) -> str:
    """Format `value` in YAML's flow style."""
    match value:
        case None:
            return ""
        case dict():
            return "{" + ", ".join(f"{_format_flow(key)}: {_format_flow(item)}" for key, item in value.items()) + "}"
        case list():
            return f"[{', '.join(map(_format_flow, value))}]"
        case str() if _is_plain_scalar(value):
            return value
    return json.dumps(value, ensure_ascii=False)


def _is_plain_scalar(text: str) -> bool:
    # Other YAML parsers would read an unquoted 3.10 as 3.1.
    is_ambiguous = re.fullmatch(r"(?i)null|\d+\.\d+0", text)
    return not is_ambiguous and bool(re.fullmatch(r"[\w.][\w.+*/=<>!~-]*(( |://)[\w./+=-]+)*", text, re.ASCII))
