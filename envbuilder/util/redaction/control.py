"""Removal of terminal escape sequences and control characters."""

import re

# CSI, OSC and character set sequences.
ESCAPE_SEQUENCE_PATTERN = r"\x1b(?:\[[0-9;:?]*+[A-Za-z]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\([B0])"
# Also the characters that XML forbids, or that are invisible or reorder text. Tabs and line breaks are not matched.
CONTROL_PATTERN = (
    ESCAPE_SEQUENCE_PATTERN
    + r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_PRINTABLE_ASCII = bytes(range(0x20, 0x7F)) + b"\t\n"


def strip_control_characters(text: str) -> str:
    """Remove escape sequences and control characters except tab, and normalize line breaks to LF."""
    if text.isascii() and not text.encode().translate(None, _PRINTABLE_ASCII):
        return text
    return re.sub(CONTROL_PATTERN, "", text.replace("\r\n", "\n").replace("\r", "\n"))


def format_single_line(text: str) -> str:
    """Strip control characters and collapse each run of whitespace to one space."""
    return " ".join(strip_control_characters(text).split())
