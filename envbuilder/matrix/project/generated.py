"""Recognize the files that envbuilder wrote into a project, by their content and not by their directory's name."""

import contextlib
import json
import re
from collections.abc import Collection

RUN_FILE = re.compile(r".+\.(cpu|sm_\w+-[0-9a-f]{8})\.(json|log)")
_SHARD_MARKER = re.compile(r"shard-\d+-of-\d+-[0-9a-f]{8}\.json")
_REPORT_LOG = re.compile(r"[0-9a-f]{20}\.txt")
_RENDERED_HEADER = "# Written by envbuilder"


def find_generated_names(directory: str, names: Collection[str]) -> set[str]:
    """Return those of `names`, the entries of `directory`, that belong to a lock, a result, a report or a pin."""
    generated = {name for name in names if name.endswith(".envbuilder-draft")}
    generated.update(filter(_SHARD_MARKER.fullmatch, names))
    parent, _, base_name = directory.rpartition("/")
    if "lock.json" in names and _has_json_keys(f"{directory}/lock.json", "format", "request"):
        rendered = (name for name in names if name == "Dockerfile" or name.endswith(".txt"))
        generated |= {
            "lock.json",
            *(name for name in rendered if _read_text(f"{directory}/{name}", 99).startswith(_RENDERED_HEADER)),
        }
    has_stack_record = "stack.json" in names and _has_json_keys(f"{directory}/stack.json", "format", "request_digest")
    # A job's result can be written before its stack's record.
    if has_stack_record or parent.endswith("/results"):
        generated |= {name for name in names if RUN_FILE.fullmatch(name) or (name == "stack.json" and has_stack_record)}
    if ".envbuilder" in names:
        generated |= {".envbuilder", *re.findall(r"[\w.-]+\.\w+", _read_text(f"{directory}/.envbuilder"))}
    if base_name == "logs" and _read_text(f"{parent}/.envbuilder"):
        generated |= set(filter(_REPORT_LOG.fullmatch, names))
    if "pin.json" in names and _has_json_keys(f"{directory}/pin.json", "lock_digest", "files"):
        generated |= {
            "pin.json",
            *(path.partition("/")[0] for path in json.loads(_read_text(f"{directory}/pin.json"))["files"]),
        }
    return generated


def _has_json_keys(path: str, *keys: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        document = json.loads(_read_text(path))
        return isinstance(document, dict) and document.keys() >= set(keys)
    return False


def _read_text(path: str, max_length: int = 2**24) -> str:
    with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(max_length)
    return ""
