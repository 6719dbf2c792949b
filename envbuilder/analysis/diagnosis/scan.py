"""Find the signatures in a log in one pass, keeping one match for each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from envbuilder.analysis.diagnosis.phrases import SearchWindow
from envbuilder.analysis.diagnosis.signatures import (
    Signature,
    find_status_signature,
    get_context_phrases,
    load_signatures,
    load_status_tables,
)
from envbuilder.analysis.diagnosis.text import extract_excerpt, iterate_windows

# The severity markers of Python, logging and glog. The last one before a message applies to it.
_SEVERITY = re.compile(rb"(warning\b|\[warn\]|(?:^|[:\]] )[wi](?:\d{4})? )|error ?:|exception:|traceback|fatal")
_SEVERITY_LOOKBEHIND = 400
# Phrases that show that the job failed, whether or not a signature identifies the cause.
_FAILURE_PHRASES = (
    "traceback (most recent call last)",
    "{value|type|key|index|name|attribute|assertion|runtime|import|os|notfound|zerodivision|syntax}error{:|$}",
    "[envbuilder] *: exit status {1|2|3|4|5|6|7|8|9}",
    "short test summary info**{failed|error}",
)


@dataclass(frozen=True)
class SignatureMatch:
    evidence: str
    is_warning: bool
    position: tuple[int, int]
    status_description: str = ""


@dataclass
class ScanResult:
    matches: dict[Signature, SignatureMatch] = field(default_factory=dict)
    found_phrases: set[str] = field(default_factory=set)

    @property
    def shows_failure(self) -> bool:
        return not self.found_phrases.isdisjoint(_FAILURE_PHRASES)


def scan_log(chunks: Iterable[str]) -> ScanResult:
    result = ScanResult()
    for window_index, text in enumerate(iterate_windows(chunks)):
        _scan_window(result, window_index, text)
    return result


def _scan_window(result: ScanResult, window_index: int, text: str) -> None:
    window = SearchWindow(text)

    def record_match(signature: Signature, start: int, end: int, status_description: str = "") -> None:
        """Keep the first match, unless it is a warning and this one is an error."""
        previous = result.matches.get(signature)
        if signature.level == "harmless" or (previous and not previous.is_warning):
            return
        is_warning = signature.level != "error" or _is_logged_as_warning(window.normalized, start)
        if not (previous and is_warning):
            result.matches[signature] = SignatureMatch(
                extract_excerpt(text, start, end), is_warning, (window_index, start), status_description
            )

    result.found_phrases.update(
        filter(window.contains_phrase, get_context_phrases().union(_FAILURE_PHRASES) - result.found_phrases)
    )
    for signature in load_signatures():
        for phrase in signature.phrases:
            for start, end in window.consume_matches(phrase):
                record_match(signature, start, end)
    for table in load_status_tables():
        for phrase in table.phrases:
            for code, start, end in window.find_numbers(phrase):
                if (name := table.names.get(code)) and (status_signature := find_status_signature(name)):
                    record_match(status_signature, start, end, f"{table.library} status {code} is {name}. ")


def _is_logged_as_warning(normalized: bytes, start: int) -> bool:
    line_prefix = normalized[max(0, start - _SEVERITY_LOOKBEHIND) : start].rpartition(b"\n")[2]
    # A warning that quotes an error is still a warning.
    return any(_SEVERITY.findall(line_prefix)[-2:])
