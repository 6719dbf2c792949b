"""Redaction of secrets whose values are not known, by their context or format."""

import re
from collections.abc import Collection

from envbuilder.errors import SECRET_PLACEHOLDER, strip_url_credentials
from envbuilder.util.redaction.assignments import redact_assignments
from envbuilder.util.redaction.random_tokens import redact_random_tokens


class Rule:
    """Replaces each match of `pattern`, except its group `keep`, in texts that contain a lower-case keyword."""

    def __init__(self, keywords: str | Collection[str], pattern: str, replacement: str = SECRET_PLACEHOLDER) -> None:
        self._keywords = keywords.split() if isinstance(keywords, str) else keywords
        self.pattern = pattern
        self._replacement = rf"\g<keep>{replacement}" if "(?P<keep>" in pattern else replacement

    def apply(self, text: str, lowered: str) -> str:
        for keyword in self._keywords:
            if keyword in lowered:
                return re.sub(self.pattern, self._replacement, text)
        return text


_RULES = (
    Rule(["private key"], r"(?s)-----BEGIN [A-Z ]{0,40}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)"),
    Rule("authorization cookie", r"""(?i)(?P<keep>(?:authorization|cookie)["']?[ \t]*+[=:][ \t]*+["']?)[^\n"']+"""),
    Rule("bearer", r"(?i)(?P<keep>\bbearer )[\w.~+/=-]{12,}"),
    Rule("curl", r"""(?P<keep>curl [^\n]{0,200}?(?<= )(?:-u|--user) ?["']?[^\s:]{0,100}+:)[^\s"']+"""),
    Rule(["login "], r"(?P<keep>login \S{1,100}+\s{1,20}+password )\S+"),
    Rule("eyj", r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]++\.[\w-]*+"),
    Rule(
        "ghp_ gho_ ghu_ ghs_ ghr_ _pat_ glpat- hf_ npm_ pypi-age nvapi- sk- xox akia asia aiza",
        r"(?<![A-Za-z0-9])(?:(?:gh[pousr]|hf|npm)_[A-Za-z0-9]{20,}|A[KS]IA[A-Z0-9]{16}"
        r"|(?:github_pat_|dckr_pat_|glpat-|pypi-AgE|nvapi-|sk-|xox[a-z]-|AIza)[\w-]{20,})",
    ),
)


def redact_suspected_secrets(text: str) -> str:
    """Redact URL credentials, known token formats, the values of secret-like names and random-looking tokens."""
    text = strip_url_credentials(text)
    lowered = text.lower()
    for rule in _RULES:
        text = rule.apply(text, lowered)
    return redact_random_tokens(redact_assignments(text))
