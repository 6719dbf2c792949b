"""Base models, atomic writes, digests and the locations of the shipped data."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError
lazy import jinja2

from envbuilder.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The wheel has these two directories inside the package; a checkout has them next to it.
_DATA_ROOT = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "templates").is_dir() else PACKAGE_DIRECTORY.parent
TEMPLATES_DIRECTORY = _DATA_ROOT / "templates"
WORKLOADS_DIRECTORY = _DATA_ROOT / "workloads"
_TEMPORARY_SUFFIX = ".envbuilder-draft"
TEMPORARY_FILE_PATTERN = f".{'[0-9a-f]' * 32}{_TEMPORARY_SUFFIX}"


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class VersionedModel(FrozenModel):
    """A model that is stored in a user's file, which later releases must be able to read."""

    format: Literal[1] = 1

    def save(self, path: Path) -> None:
        write_text_atomically(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            if any(details["loc"] == ("format",) for details in error.errors()):
                raise InputError(f"{path} was written by a newer envbuilder; upgrade to read it.") from None
            first_error = error.errors()[0]
            location = "".join(f"{part}: " for part in first_error["loc"])
            raise InputError(
                f"{path} is corrupt ({location}{first_error['msg']}). Restore it, or delete it to regenerate it."
            ) from None


def write_text_atomically(path: Path, text: str) -> None:
    """Replace `path` atomically, so that neither a crash nor a concurrent reader sees a partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_files(path.parent)
    while True:
        temporary_file = path.with_name(f".{uuid.uuid4().hex}{_TEMPORARY_SUFFIX}")
        try:
            temporary_file.write_text(text, "utf-8", newline="\n")
            with contextlib.suppress(FileNotFoundError):  # another run has deleted it as stale
                temporary_file.replace(path)
                return
        finally:
            temporary_file.unlink(missing_ok=True)


@cache
def _remove_stale_files(directory: Path) -> None:
    """Delete the temporary files that a killed run left in `directory`, once per process."""
    for temporary_file in directory.glob(TEMPORARY_FILE_PATTERN):
        with contextlib.suppress(OSError):
            temporary_file.unlink()


def compute_digest(*parts: Any) -> str:
    """Return the sha256 of `parts` as canonical JSON."""
    text = json.dumps(parts, sort_keys=True, default=lambda value: value.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()


def walk_files(root: Path) -> Iterator[str]:
    """Yield the relative POSIX path of each file below `root`."""
    for parent, _, names in os.walk(root):
        yield from (Path(parent, name).relative_to(root).as_posix() for name in names)


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def render_template(name: str, /, **values: Any) -> str:
    return _load_templates().get_template(name).render(values)


@cache
def _load_templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES_DIRECTORY),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
