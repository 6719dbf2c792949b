"""The pattern language of signatures. Every repetition is bounded, so matching takes linear time.

    {a|b}  alternatives    *  a gap within the line    **  a gap across lines    @  part of a name    #  a number
    ^  no preceding word    ~  the end of a word    $  the end of the line

Matching is case-insensitive, and a space matches any run of spaces, quotes and line breaks, including an empty one.
Braces cannot be nested or contain a gap.
"""

import re
import string
from collections.abc import Iterator
from functools import cache

_BLANKS = "'\"`?\t\0"
_NORMALIZATION_TABLE = bytes.maketrans(
    f"{string.ascii_uppercase}\\\r{_BLANKS}".encode(), f"{string.ascii_lowercase}/\n{' ' * len(_BLANKS)}".encode()
)
_LETTERS_ONLY = bytes(byte if chr(byte) in string.ascii_lowercase else ord(" ") for byte in range(256))
_GAPS = {b"*": rb".{0,200}?", b"**": rb"(?s:.){0,600}?"}
_METACHARACTERS = {
    b"{": b"(?:",
    b"|": b"|",
    b"}": b")",
    b"@": rb"[\w.+-]{0,80}?",
    b"#": rb"(\d{1,20}+)",
    b"^": rb"(?<![a-z])(?<![a-z] )",
    b"~": rb"(?!\w)",
    b"$": rb" {0,200}+$",
    b" ": rb"\s{0,200}+",
}


def normalize_text(text: str) -> bytes:
    """Encode `text` with one byte for each character, so that the offsets of a match apply to `text` too."""
    return text.encode("ascii", "replace").translate(_NORMALIZATION_TABLE)


def _split_words(normalized: bytes) -> list[bytes]:
    return normalized.translate(_LETTERS_ONLY).split()


class SearchWindow:
    """A section of a log. Text that one phrase has consumed cannot match a later phrase."""

    def __init__(self, text: str) -> None:
        self.normalized = normalize_text(text)
        self._unconsumed = bytearray(self.normalized)
        # A phrase is compiled and run only if its words occur, and a log has few distinct words.
        self._has_word = cache(b" ".join(set(_split_words(self.normalized))).__contains__)

    def contains_phrase(self, phrase: str) -> bool:
        return self._may_contain(phrase) and compile_phrase(phrase).search(self.normalized) is not None

    def consume_matches(self, phrase: str) -> Iterator[tuple[int, int]]:
        if self._may_contain(phrase):
            for start, end in [match.span() for match in compile_phrase(phrase).finditer(self._unconsumed)]:
                self._unconsumed[start:end] = b"~" * (end - start)
                yield start, end

    def find_numbers(self, phrase: str) -> Iterator[tuple[str, int, int]]:
        """Yield the last number in each match of `phrase`, and the match's offsets."""
        if self._may_contain(phrase):
            for match in compile_phrase(phrase).finditer(self._unconsumed):
                yield match.groups()[-1].decode(), *match.span()

    def _may_contain(self, phrase: str) -> bool:
        return all(
            any(all(map(self._has_word, _split_words(alternative))) for alternative in part.split(b"|"))
            for part in normalize_text(phrase).replace(b"}", b"{").split(b"{")
        )


@cache
def compile_phrase(phrase: str) -> re.Pattern[bytes]:
    first, *rest = re.split(rb"(\*\*?)", b" ".join(normalize_text(phrase).split()))
    # Atomic groups prevent backtracking into a gap that has matched.
    tail = [
        b"(?>%b%b)" % (_GAPS[gap], _translate_to_regex(part)) for gap, part in zip(rest[::2], rest[1::2], strict=True)
    ]
    return re.compile(_translate_to_regex(first) + b"".join(tail), re.MULTILINE)


def _translate_to_regex(part: bytes) -> bytes:
    return re.sub(rb"\W", lambda match: _METACHARACTERS.get(match[0]) or re.escape(match[0]), part)
