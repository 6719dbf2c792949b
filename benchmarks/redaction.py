"""Measure the redaction of published logs: missed random tokens, changed lines of given logs, and throughput.

Usage: python benchmarks/redaction.py [LOG...]
"""

import json
import random
import string
import sys
import time
from pathlib import Path

from envbuilder.util.redaction import redact_secrets, redact_suspected_secrets

BASE62 = string.ascii_letters + string.digits
ALPHABETS = {
    "hex": "0123456789abcdef",
    "base32": string.ascii_uppercase + "234567",
    "base36": string.ascii_lowercase + string.digits,
    "letters": string.ascii_letters,
    "base62": BASE62,
    "base64": BASE62 + "+/",
    "base64url": BASE62 + "-_",
}
LENGTHS = (16, 20, 24, 32, 40, 64)
SAMPLE_COUNT = 2000
LOG_LENGTH = 5_000_000


def compute_miss_rate(alphabet: str, length: int) -> float:
    """Return the share of random tokens of which more than half remains after redaction."""
    generator = random.Random(0)
    lines = [f"using {''.join(generator.choices(alphabet, k=length))} now" for _ in range(SAMPLE_COUNT)]
    remainders = [redact_suspected_secrets(line).replace("[secret]", "")[6:-4] for line in lines]
    return sum(len(remainder) > length / 2 for remainder in remainders) / SAMPLE_COUNT


def read_lines(file: Path) -> list[str]:
    lines = file.read_text(errors="replace").splitlines()
    return [*json.loads(line)["log"].splitlines() for line in lines] if file.suffix == ".jsonl" else lines


def main() -> None:
    print(f"{'missed':10}", *(f"{length:6}" for length in LENGTHS))
    for name, alphabet in ALPHABETS.items():
        print(f"{name:10}", *(f"{compute_miss_rate(alphabet, length):6.1%}" for length in LENGTHS))
    files = list(map(Path, sys.argv[1:])) or sorted(
        (Path(__file__).parents[1] / "tests/unit/analysis/diagnosis/logs").iterdir()
    )
    lines = [*read_lines(file) for file in files]
    changed = [line for line in lines if redact_suspected_secrets(line) != line]
    print(f"{len(changed)} of {len(lines)} lines changed", *changed, sep="\n")
    text = "\n".join(lines)
    log = (text * (LOG_LENGTH // len(text) + 1))[:LOG_LENGTH]
    start = time.process_time()
    redact_suspected_secrets(log)
    middle = time.process_time()
    redact_secrets(log, {"TOKEN": "".join(random.choices(BASE62, k=40))})
    print(f"5 MB: patterns {middle - start:.2f} s, declared secrets {time.process_time() - middle:.2f} s")


if __name__ == "__main__":
    main()
