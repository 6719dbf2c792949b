"""Notes that tell the user what an import guessed, substituted or skipped."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, override

from pydantic import ConfigDict, Field

from envbuilder.matrix.readers.text import Location, SourceLine, sanitize_text
from envbuilder.util.files import FrozenModel

type _Kind = Literal["guess", "substitution", "left-out"]


class ImportNote(FrozenModel):
    model_config = ConfigDict(serialize_by_alias=True)

    kind: _Kind
    location: str = Field(serialization_alias="place")
    text: str
    reason: str = Field(serialization_alias="why")

    @property
    def is_skip(self) -> bool:
        return self.kind == "left-out"

    @override
    def __str__(self) -> str:
        text = f"{self.location}: {self.text} ({self.reason})" if self.reason else f"{self.location}: {self.text}"
        return f"Skipped {text}" if self.is_skip else text


class NoteLog(list[ImportNote]):
    """A list of notes whose methods sanitize the text that they take from an input."""

    def skip(self, line: SourceLine, reason: str = "") -> None:
        self._add("left-out", line.location, line.text, reason)

    def substitute(self, line: SourceLine, replacement: object, reason: str = "") -> None:
        self._add("substitution", line.location, f"{line.text} became {replacement}", reason)

    def guess(self, location: Location | Path | str, text: str, reason: str = "") -> None:
        self._add("guess", location, text, reason)

    def _add(self, kind: _Kind, location: Location | Path | str, text: str, reason: str) -> None:
        self.append(
            ImportNote(kind=kind, location=sanitize_text(str(location)), text=sanitize_text(text), reason=reason)
        )


def format_notes(notes: Iterable[ImportNote]) -> list[str]:
    """Return a line for each note. Skips come last, and those with the same reason share a line."""
    groups: dict[object, list[ImportNote]] = defaultdict(list)
    for note in sorted(dict.fromkeys(notes), key=lambda note: note.is_skip):
        groups[note.reason if note.is_skip and note.reason else note].append(note)
    return [
        f"Skipped ({group[0].reason}): {', '.join(dict.fromkeys(note.text for note in group))}"
        if len(group) > 1
        else str(group[0])
        for group in groups.values()
    ]
