"""Redaction of secrets whose values are known."""

import base64
import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import compress, count

from envbuilder.util.redaction.decoding import DECODERS, STRIP_SEPARATORS, Decoder

# No substring of a secret with this length survives redaction.
FRAGMENT_LENGTH = 8
# Every fragment contains one aligned 32-bit word of the text, so only those words are looked up.
_WORD_LENGTH = 4
# A shorter derived form of a secret would match unrelated text.
_MIN_DERIVED_LENGTH = 5

type _Match = tuple[int, int, str]


def redact_secrets(text: str, secrets: Mapping[str, str]) -> str:
    """Replace the values of `secrets`, and their substrings of 8 characters or more, with `<NAME>`.

    `secrets` maps variable names to values. A value is also found where it is escaped, wrapped over lines, interrupted
    by control characters, in another case, or encoded as base64 or hex.
    The running time is linear in the length of `text`.
    """
    if not secrets or not text:
        return text
    index = _build_index(tuple(secrets.items()))
    parts = []
    position = 0
    for start, end, name in _merge_matches(index.find_matches(text)):
        parts += [text[position:start], index.placeholders[name]]
        position = end
    return "".join([*parts, text[position:]])


class _FragmentIndex:
    """The fragments of all forms of `secrets`, each with the name of its variable."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._fragments: dict[str, str] = {}
        self._short_forms: dict[str, str] = {}
        self._words: set[int] = set()
        for name, value in secrets.items():
            for form in filter(None, _derive_forms(value)):
                self._add_form(name, form)
        # A variable's name can itself contain a fragment, as in DB_PASSWORD=MY_PASSWORD_1.
        self.placeholders = {name: "***" if self.find_matches(f"<{name}>") else f"<{name}>" for name in secrets}

    def _add_form(self, name: str, form: str) -> None:
        if len(form) < FRAGMENT_LENGTH:
            self._short_forms.setdefault(form, name)
            return
        form = _fold_case(form)
        for start in range(len(form) - FRAGMENT_LENGTH + 1):
            self._fragments.setdefault(form[start : start + FRAGMENT_LENGTH], name)
        for start in range(_WORD_LENGTH):
            self._words.update(_split_words(form[start:]))

    def find_matches(self, text: str, decoders: tuple[Decoder, ...] = DECODERS) -> list[_Match]:
        """Search `text`, and the result of each of the `decoders` in turn. Offsets refer to `text`."""
        matches = _merge_matches(list(self._find_literal_matches(text)))
        for decoder in dict.fromkeys(decoders):
            if (decoded := decoder.decode_text(text)) != text:
                if nested := self.find_matches(decoded, decoders[decoders.index(decoder) + 1 :]):
                    spans = decoder.map_offsets(
                        text, (offset for start, end, _ in nested for offset in (start, end - 1))
                    )
                    matches += [(spans[start][0], spans[end - 1][1], name) for start, end, name in nested]
                break
        return _merge_matches(matches)

    def _find_literal_matches(self, text: str) -> Iterator[_Match]:
        folded = _fold_case(text)
        for word_start in compress(count(0, _WORD_LENGTH), map(self._words.__contains__, _split_words(folded))):
            for start in range(max(0, word_start - _WORD_LENGTH + 1), word_start + 1):
                if name := self._fragments.get(folded[start : start + FRAGMENT_LENGTH]):
                    yield start, start + FRAGMENT_LENGTH, name
        for form, name in self._short_forms.items():
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                yield start, start + len(form), name


@lru_cache(maxsize=16)
def _build_index(secrets: tuple[tuple[str, str], ...]) -> _FragmentIndex:
    return _FragmentIndex(dict(secrets))


def _fold_case(text: str) -> str:
    """Lower only ASCII letters, since str.lower() can change the length of other text."""
    return text.encode("utf-8", "surrogatepass").lower().decode("utf-8", "surrogatepass")


def _split_words(text: str) -> memoryview:
    """View `text` as 32-bit words, with one byte per character."""
    return memoryview(text[: len(text) - len(text) % _WORD_LENGTH].encode("latin-1", "replace")).cast("I")


def _derive_forms(value: str) -> set[str]:
    """Return `value`, its encodings, and what the decoders turn them into."""
    content = os.fsencode(value)
    # A log is decoded as UTF-8, whatever the encoding of the value.
    decoded = content.decode("utf-8", "replace")
    forms = {decoded, content.hex(), content.hex().upper()}
    for decoder in DECODERS:
        decoded = decoder.decode_text(decoded)
        forms.add(decoded)
    for alignment in range(3):
        # Omit the characters at each end that also depend on the neighbouring bytes.
        start, end = (alignment * 8 + 5) // 6, (alignment + len(content)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            encoded = encode(bytes(alignment) + content).decode()[start:end]
            forms |= {encoded, STRIP_SEPARATORS.decode_text(encoded)}
    return {value, value.strip(), *(form for form in forms if len(form) >= _MIN_DERIVED_LENGTH)}


def _merge_matches(matches: list[_Match]) -> list[_Match]:
    """Sort `matches` and merge those that overlap."""
    merged: list[_Match] = []
    for start, end, name in sorted(matches):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
        else:
            merged.append((start, end, name))
    return merged
