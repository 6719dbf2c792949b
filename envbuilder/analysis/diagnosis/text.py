"""Split a log into windows of bounded size, remove irrelevant text, and extract excerpts."""

import re
from collections.abc import Iterable, Iterator

from envbuilder.util.redaction import format_single_line, strip_url_credentials
from envbuilder.util.redaction.control import ESCAPE_SEQUENCE_PATTERN

CHUNK_LENGTH = 2**20
MAX_EXCERPT_LENGTH = 300
# Longer than a message that spans lines.
_OVERLAP = 4000
_IRRELEVANT_PATTERNS = [
    # Colour and cursor codes, also with the escape character lost or spelled out in a paste.
    re.compile(ESCAPE_SEQUENCE_PATTERN),
    re.compile(r"\[\d[\d;]{0,20}+m(?![\w\]]{0,2}\])"),
    # The runner's echo of a command.
    re.compile(r"\[envbuilder\] [^\n:]{1,200}+: (?!killed by SIG|stopped at the time limit|exit status \d).*+"),
    # pytest and notebooks list source code, with the messages of errors that were never raised.
    re.compile(r"""raise [\w.]{1,80}+\((?:[\s\d>│-]{0,200}+f?(?:"[^"\n]{0,400}+"|'[^'\n]{0,400}+')){1,12}+"""),
]


def iterate_windows(chunks: Iterable[str]) -> Iterator[str]:
    """Yield windows that end at a line break and overlap by the last lines of the previous window."""
    text = ""
    for chunk in chunks:
        text += chunk.replace("\r\n", "\n").replace("\r", "\n")
        if len(text) > CHUNK_LENGTH:
            end = text.rfind("\n", -_OVERLAP) + 1 or len(text)
            yield _remove_irrelevant_text(text[:end])
            text = text[text.find("\n", end - _OVERLAP, end) + 1 or end - _OVERLAP :]
    yield _remove_irrelevant_text(text)


def _remove_irrelevant_text(text: str) -> str:
    for pattern in _IRRELEVANT_PATTERNS:
        text = pattern.sub("", text)
    return text


def extract_excerpt(text: str, start: int, end: int) -> str:
    """Return the line around a match. Strip credentials before truncating, since a partial URL would not match."""
    line_end = text.find("\n", end)
    line = text[text.rfind("\n", 0, start) + 1 : line_end if line_end >= 0 else None]
    line, match = _sanitize_text(line), _sanitize_text(text[start:end])
    first = max(0, min(line.find(match) - MAX_EXCERPT_LENGTH // 4, len(line) - MAX_EXCERPT_LENGTH))
    last = first + MAX_EXCERPT_LENGTH
    return ("..." if first else "") + line[first:last] + ("..." if last < len(line) else "")


def _sanitize_text(text: str) -> str:
    return strip_url_credentials(format_single_line(text))
