"""Parsing and formatting of sizes in bytes."""

import re

_DECIMAL_SIZE = r" *(?:(?P<number>\d{1,15}(?:\.\d+)?) *(?:(?P<prefix>[kmgt])i?b?|b)|0) *"
_BINARY_SIZE = r"(?P<number>\d+(?:\.\d+)?) ?(?P<prefix>[kmgt])(?:i?b)?"


def parse_size(text: str, *, binary: bool = False) -> int:
    """Return the number of bytes in `text`, or raise `ValueError`.

    1GB is 10**9 bytes and 1GiB is 2**30. With `binary`, both are 2**30, as Docker and Slurm read memory sizes.
    """
    if not (match := re.fullmatch(_BINARY_SIZE if binary else _DECIMAL_SIZE, text.lower())):
        expected = "such as 512m or 8g" if binary else "with its unit, such as 50GB or 500MB."
        raise ValueError(f"{text!r} is not a size {expected}")
    base = 1024 if binary or "i" in match[0] else 1000
    return int(float(match["number"] or 0) * base ** " kmgt".index(match["prefix"] or " "))


def format_size(size: float, *, binary: bool = False) -> str:
    """Format `size` bytes in GB or MB, or with `binary` in GiB or MiB."""
    base, suffix = (1024, "iB") if binary else (1000, "B")
    return f"{size / base**3:.1f} G{suffix}" if size >= base**3 else f"{size / base**2:.0f} M{suffix}"
