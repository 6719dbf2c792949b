"""Redaction of values that are assigned to secret-like names, in variables, options, headers, JSON and YAML."""

import re
from functools import lru_cache
from typing import Literal

from envbuilder.errors import SECRET_PLACEHOLDER

# A password is redacted whatever its value, and a token unless it is a small number. The label "token:" also occurs in
# parsers' messages, so its value must be long. An ambiguous name's value must have the shape of a credential.
type _NameKind = Literal["password", "token", "label", "ambiguous"]

# The search starts at a keyword, which is much faster than matching every name. It runs on lower-case text.
_KEYWORD_AND_SEPARATOR = re.compile(
    r"(?:key|token|pass|pw|secret|cred|auth|_pat)[\w-]{0,40}+"
    r"""(?P<separator>: [a-z][\w\[\]| ]{1,30} = |["']?\r?\n[ \t]{0,40}+value: |"""
    r"""\\?["']?\]?[ \t]{0,40}+(?::=|=>|=(?!=)|:(?!:))[ \t]{0,40}+|["'], ?(?=["'])|[ \t]{1,40}+|>)""",
    re.ASCII,
)
_REVERSED_NAME = re.compile(r"[\w-]*", re.ASCII)
_MAX_NAME_LENGTH = 100
_VALUE = re.compile(
    # A YAML block scalar, a quoted string, or a word that ends before the next assignment.
    r"[|>][-+]?\n(?P<indent> ++)[^\n]*+(?:\n(?P=indent)[^\n]*+)*+"
    r"""|b?"(?:[^"\\\n]|\\.){0,8192}+"|b?'(?:[^'\\\n]|\\.){0,8192}+'|\\"[^"\n]{0,8192}+(?<=\\)\""""
    r"""|["']?(?:[^\s"',;&]|[,;&](?![\s"']|$|[\w-]{1,40}+[=:]))++"""
)
_PAIR_END = re.compile(r"""(?:'[^'\n]{0,8192}+'|"[^"\n]{0,8192}+")\)""")
_ELEMENT_CONTENT = re.compile(r"[^<\n]++(?=</)")
_INSPECTED_LENGTH = 200
_CREDENTIAL_SHAPE = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}|[a-z\d]{20}|[\da-f]{8}-[\da-f]{4}-", re.I)
# Constants, references to variables, placeholders, and the source code that a traceback quotes.
_NOT_A_SECRET = re.compile(
    r"|(?i:none|null|true|false)|str|bytes|\*+|\$\{?[A-Z_]+\}?|\$\{\{.*|<[^<>]+>|\[secret\]?"
    r"|(?:Optional|getenv|getpass|get_\w+|(?:os|self|args|config|settings|getpass)\.[\w.]+)(?:[(\[].*)?"
)
_PASSWORD_WORD = re.compile(r"(?:password|passwd|passphrase|secret)$")
_COMPOUND_WORD = re.compile(r"(?!(?:bypass|compass|monkey|hotkey)$)([a-z]{2,})(token|key|pass)")
_AMBIGUOUS_WORDS = frozenset(
    {"key", "keys", "token", "tokens", "pass", "pw", "pwd", "pat", "auth", "cred", "creds", "credential", "credentials"}
    | {"secrets"}
)
_IGNORED_SUFFIXES = frozenset({"b", "base", "dev", "hash", "json", "new", "old", "prod", "string", "test", "value"})
_LOCATION_SUFFIXES = frozenset({"dir", "env", "error", "file", "name", "path", "type", "url"})
_SECRET_KEY_PREFIXES = frozenset(
    {"access", "account", "admin", "api", "app", "auth", "aws", "client", "comet", "deploy", "encryption", "hf"}
    | {"license", "master", "openai", "private", "secret", "service", "signing", "ssh", "subscription", "wandb"}
)
# Language models log pad_token, training logs forward_pass, and programs SORT_KEY.
_ORDINARY_PREFIXES = frozenset(
    {"backward", "bos", "cache", "cls", "end", "eos", "first", "forward", "image", "last", "mask", "max", "multi"}
    | {"next", "num", "pad", "per", "public", "second", "sep", "single", "sort", "special", "start", "stop", "unk"}
)


def redact_assignments(text: str) -> str:
    """Replace the value of each secret-like name in `text` with `[secret]`."""
    # One byte per character, so that offsets are those of `text`; str.lower() can change the length.
    lowered = text.encode("ascii", "replace").lower().decode()
    parts = []
    copied = position = 0
    while match := _KEYWORD_AND_SEPARATOR.search(lowered, position):
        position = match.end()
        if value_end := _find_secret_end(text, *match.span("separator")):
            parts += [text[copied:position], SECRET_PLACEHOLDER]
            copied = position = value_end
    return "".join([*parts, text[copied:]])


def _find_secret_end(text: str, name_end: int, value_start: int) -> int | None:
    """Return the end offset of the value at `value_start`, or None if it is not a secret."""
    preceding = text[max(0, name_end - _MAX_NAME_LENGTH) : name_end]
    name_length = len(match[0]) if (match := _REVERSED_NAME.match(preceding[::-1])) else 0
    name, before_name = preceding[-name_length:], preceding[:-name_length]
    separator = text[name_end:value_start].strip("\\\"'] \t")
    if separator in ("", ","):
        # A pair, as in the items of a dict or a list of headers, unless it is a longer tuple of names.
        is_pair = before_name.endswith(("('", '("')) and _PAIR_END.match(text, value_start) is not None
        is_assignment = is_pair or (name.startswith("--") and not text.startswith("-", value_start))
    elif separator == ">":
        is_assignment = before_name.endswith("<")
    else:
        # "/etc/passwd: No such file" and "test_token: AssertionError" are messages.
        is_assignment = separator != ":" or not (before_name.endswith("/") or name.startswith("test_"))
    if not is_assignment or not (kind := _classify_name(name, separator)):
        return None
    pattern = _ELEMENT_CONTENT if separator == ">" else _VALUE
    # Only a value that is then replaced is read to its end, which keeps the search linear.
    prefix = pattern.match(text, value_start, value_start + _INSPECTED_LENGTH)
    if not prefix or not _is_secret_value(prefix[0].rstrip(")]}").strip("\\\"'"), name, kind):
        return None
    return value_start + len((pattern.match(text, value_start) or prefix)[0].rstrip(")]}"))


def _is_secret_value(value: str, name: str, kind: _NameKind) -> bool:
    if value == name or _NOT_A_SECRET.fullmatch(value):
        return False
    if kind == "label" and re.match(r"[\w.+/=-]{16}", value):
        return True
    if kind in ("label", "ambiguous"):
        return not value.startswith(("/", "~", ".")) and _CREDENTIAL_SHAPE.search(value) is not None
    return kind == "password" or not re.fullmatch(r"-?[\d.]{1,5}%?", value)


@lru_cache(maxsize=4096)
def _classify_name(name: str, separator: str) -> _NameKind | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if words and (compound := _COMPOUND_WORD.fullmatch(words[-1])):
        words[-1:] = compound.groups()
    while len(words) > 1 and words[-1] in _IGNORED_SUFFIXES:
        words.pop()
    *_, prefix, last = "", "", *words
    if last in _LOCATION_SUFFIXES or not any(word in _AMBIGUOUS_WORDS or _PASSWORD_WORD.search(word) for word in words):
        return None
    if _PASSWORD_WORD.search(last) or (last == "key" and prefix in _SECRET_KEY_PREFIXES):
        return "password"
    if prefix in _ORDINARY_PREFIXES:
        return "ambiguous"
    if last in ("pass", "pw", "pwd") and (prefix or (separator != ":" and name != "PWD")):
        return "password" if name.isupper() or separator == "" else "token"
    if last == "token" and (prefix or name.isupper() or separator != ":"):
        return "token"
    if last == "token":
        return "label"
    return "token" if prefix and name.isupper() and last in ("key", "pat", "auth", "credentials") else "ambiguous"
