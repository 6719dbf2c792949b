"""Decoding steps that undo line wrapping and escaping, and map offsets back to the original text."""

import html
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from envbuilder.util.redaction.control import CONTROL_PATTERN

type Span = tuple[int, int]

# A line break or continuation, and the prefix that pytest, torchrun or a CI service puts on the next line.
_LINE_BREAK = r"(?:\\\n|[\r\n])(?:\d{4}-\d\d-\d\dT[\d:.]{8,20}Z |\[rank\d{1,6}\]:)?(?:E(?= ))? *+"
_ESCAPE = (
    r"(?:\\x[0-9a-fA-F]{2}|%[0-9a-fA-F]{2}|\\[0-3][0-7]{2})++|(?:\\u[0-9a-fA-F]{4})++|\\U000[0-9a-fA-F]{5}"
    r"|\\[nrt\W]|&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z]{2,8});"
)
# Quoting, diff markers, the borders of tables, and colour codes that have lost their escape character.
_SEPARATORS = r"""[ \t\xa0'"\\+|>?\u2500-\u257f-]++|\[\d[\d;]{0,20}+m"""
_SURROGATE_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


@dataclass(frozen=True)
class Decoder:
    """Replaces each match of `pattern` with the result of `decode_match`, or deletes it if that is None."""

    pattern: re.Pattern[str]
    decode_match: Callable[[re.Match[str]], str] | None = None

    def decode_text(self, text: str) -> str:
        return self.pattern.sub(self.decode_match or "", text)

    def map_offsets(self, text: str, offsets: Iterable[int]) -> dict[int, Span]:
        """Return the span of `text` that produced the character at each of the `offsets` in the decoded text."""
        pending = sorted(set(offsets), reverse=True)
        spans = {}
        shift = 0
        for match in self.pattern.finditer(text):
            start, end = match.span()
            decoded_end = start - shift + (len(self.decode_match(match)) if self.decode_match else 0)
            while pending and pending[-1] < decoded_end:
                offset = pending.pop()
                spans[offset] = (offset + shift, offset + shift + 1) if offset + shift < start else (start, end)
            if not pending:
                break
            shift = end - decoded_end
        return spans | {offset: (offset + shift, offset + shift + 1) for offset in pending}


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[0]
    if escape[0] == "&":
        return html.unescape(escape)
    if len(escape) == 2:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    code_points = escape.replace("%", r"\x").encode().decode("unicode_escape")
    if escape[1] in "uU":
        return code_points.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Byte escapes are UTF-8 in URLs and bytes literals, and Latin-1 in the output of ascii().
    return code_points.encode("latin-1").decode("utf-8", "surrogateescape").translate(_SURROGATE_TO_LATIN_1)


_UNESCAPE = Decoder(re.compile(_ESCAPE), _decode_escape)
STRIP_SEPARATORS = Decoder(re.compile(f"{_SEPARATORS}|{_LINE_BREAK}|{CONTROL_PATTERN}"))
# In order of application. Escapes nest, as in the repr of a JSON document.
DECODERS = (
    Decoder(re.compile(CONTROL_PATTERN)),
    Decoder(re.compile(_LINE_BREAK)),
    _UNESCAPE,
    _UNESCAPE,
    _UNESCAPE,
    STRIP_SEPARATORS,
)
