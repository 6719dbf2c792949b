"""Remove credentials, home directories, host names and control codes from published text."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from envbuilder.util.files import PACKAGE_DIRECTORY, compute_digest, compute_file_digest
from envbuilder.util.redaction import redact_secrets, redact_suspected_secrets, strip_control_characters
from envbuilder.util.redaction.patterns import Rule

_PATH_START = r"(?:(?<![\w.~/-])|(?<=file://)|(?<=-[IL]))"
_PATH_END = r"(?![\w-]|\.\w)"

_GENERIC_RULES = (
    Rule("/home/ /users/", rf"""{_PATH_START}(?:/[\w.-]+){{0,4}}?/(?:home|Users)/[^/\s"'`:,;()<>\[\]]+""", "~"),
    Rule(["\\users\\"], r"""(?i)\b[a-z]:\\+users\\+[^\\\s"']+""", "~"),
    Rule(
        ":// host=",
        r"(?P<keep>://|host=')(?:[\w.-]+\.(?:internal|intranet|corp|lan|local|localdomain)"
        rf"|(?:10\.\d+|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+){_PATH_END}",
        "[host]",
    ),
)


class ReportRedactor:
    """Redacts `identifiers`, which are home directories and host names. A host may share one of the table's `names`."""

    def __init__(self, identifiers: Iterable[str], names: Iterable[str] = (), secrets: Mapping[str, str] = {}) -> None:
        words = sorted({word.rstrip("/") for word in identifiers} - {""}, key=lambda word: (-len(word), word))
        vocabulary = " ".join(names)
        home_rules = [_make_home_rule(word) for word in words if word.startswith("/")]
        host_rules = [_make_host_rule(word, vocabulary) for word in words if not word.startswith("/")]
        self._rules = [*home_rules, *_GENERIC_RULES, *host_rules]
        self._secrets = secrets
        # The digest is published in file names, so it covers the secrets' names and not their values.
        source_digests = [
            compute_file_digest(file) for file in sorted((PACKAGE_DIRECTORY / "util/redaction").glob("*.py"))
        ]
        self.fingerprint = compute_digest([rule.pattern for rule in self._rules], sorted(secrets), source_digests)

    def __call__(self, text: str) -> str:
        text = redact_suspected_secrets(strip_control_characters(redact_secrets(text, self._secrets)))
        lowered = text.lower()
        for rule in self._rules:
            text = rule.apply(text, lowered)
        return text


def _make_home_rule(home: str) -> Rule:
    # A one-segment home such as /root can be the end of another path; a longer one is redacted anywhere.
    start = _PATH_START if home.count("/") == 1 else ""
    return Rule([home.lower()], f"{start}{re.escape(home)}{_PATH_END}", "~")


def _make_host_rule(host: str, names: str) -> Rule:
    name = rf"(?<![a-z0-9]){re.escape(host)}(?![a-z0-9])"
    domain = r"(?:(?:\.[a-z][a-z0-9-]*){2,})?"
    if len(host) > 2 and not host.isdigit() and not re.search(name, f"{names} {_read_common_words()}".lower(), re.I):
        return Rule([host.lower()], rf"(?i)(?:(?<![\w.-])[\w.-]++@)?{name}{domain}", "[host]")
    # A host name that is a common word, such as gpu or vm, is redacted only in the context of a host name.
    prefix = r"://|\bLinux |"
    prefix += r"""(?:\bhost(?:name)?|\bnode(?:name|list)?|_(?:host|addr|node)\w{0,4})["']?(?: ?[=:] ?| \(| )["']?"""
    return Rule(
        [host.lower()],
        rf"(?i)(?:(?P<keep>{prefix})|(?<![\w.-])[\w.-]++@){name}{domain}{_PATH_END}|(?<![\w./:-]){name}(?=:\d{{3}})",
        "[host]",
    )


@cache
def _read_common_words() -> str:
    """Return the text of the shipped facts, which quote hundreds of log messages and name every GPU."""
    return " ".join(file.read_text("utf-8") for file in (PACKAGE_DIRECTORY / "facts").rglob("*.yaml"))
