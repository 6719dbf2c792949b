"""Redaction of declared secrets. Every secret here is made up."""

import base64
import html
import json
import os
import random
import re
import shlex
import string
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from envbuilder.util.redaction import redact_secrets, strip_control_characters

VALUES = {
    "token": "MADEUPaaaabbbbccccddddeeeeffffgggghhhh01",
    "multi-line": '{"user": "ada",\n "pin": "MADEUPjson0123"}',
    "punctuation": "M\\x/y z@1'a\"b<c>&d%41$e`f",
    "non-ascii": "pässwörd密码密码😀ünïcödé",
    "phrase": "made up pass phrase of words",
    "short": "hunter2",
}
ENCODERS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "json": json.dumps,
    "json-slashes": lambda value: json.dumps(value).replace("/", r"\/"),
    "repr-of-json": lambda value: repr(json.dumps(value)),
    "bytes": lambda value: repr(value.encode()),
    "shell": shlex.quote,
    "backslashes": lambda value: re.sub(r"[^\w\n]", r"\\\g<0>", value),
    "url": quote,
    "form": quote_plus,
    "url-twice": lambda value: quote(quote(value)),
    "html": html.escape,
    "xml-references": lambda value: value.encode("ascii", "xmlcharrefreplace").decode(),
    "colours": "\x1b[1;31m".join,
    "pasted-colours": "[0m".join,
    "utf-16": lambda value: "\0".join(value),
    "word-wrap": lambda value: "\n".join(textwrap.wrap(value, 7)),
    "hex": lambda value: value.encode().hex(),
}


def assert_fully_redacted(text):
    assert re.fullmatch(r"""before b?['"\\]*<SECRET>['"\\]* after""", text), text


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_encoded_value_is_redacted(value, encoding):
    assert_fully_redacted(redact_secrets(f"before {ENCODERS[encoding](value)} after", {"SECRET": value}))


@pytest.mark.parametrize(
    "line_break", ["\n", "\r\n", "\nE   ", "\nE         - ", "\n+", " \\\n  ", "'\n '", " │\n│ ", "\n[rank0]: ", "\\n"]
)
@pytest.mark.parametrize("width", [3, 7])
@pytest.mark.parametrize("name", ["token", "non-ascii", "phrase", "short"])
def test_value_split_over_lines_is_redacted(name, width, line_break):
    value = VALUES[name]
    wrapped = line_break.join(value[start : start + width] for start in range(0, len(value), width))
    assert_fully_redacted(redact_secrets(f"before {wrapped} after", {"SECRET": value}))


@pytest.mark.parametrize("name", ["token", "multi-line", "punctuation", "non-ascii"])
@pytest.mark.parametrize("encode", [str, lambda value: json.dumps(value)[1:-1], quote], ids=["plain", "json", "url"])
def test_every_fragment_is_redacted_at_every_alignment(name, encode):
    value = VALUES[name]
    for start in range(len(value) - 7):
        fragment = encode(value[start : start + 8])
        for padding in range(4):
            assert "<SECRET>" in redact_secrets("." * padding + fragment, {"SECRET": value}), fragment


@pytest.mark.parametrize("user", [b"", b"a:", b"ada:"])
def test_base64_of_a_text_that_contains_the_value_is_redacted(user):
    encoded = base64.encodebytes(user + VALUES["token"].encode() * 2).decode()
    assert len(redact_secrets(encoded, {"SECRET": VALUES["token"]}).replace("<SECRET>", "")) < 14


def test_no_fragment_remains_in_random_text_after_control_characters_are_stripped():
    generator = random.Random(0)
    for _ in range(300):
        value = "".join(generator.choices(string.printable[:96] + "éß密", k=24))
        cuts = sorted(generator.choices(range(25), k=6))
        pieces = [value[start:end] for start, end in zip([0, *cuts], [*cuts, 24], strict=True)]
        text = "".join(piece + generator.choice(["", "\0", "\x1b[0m", "\u200b", "...", "\x1b[0"]) for piece in pieces)
        redacted = redact_secrets(text, {"SECRET": value})
        published = redacted + strip_control_characters(redacted)
        assert not [start for start in range(17) if value[start : start + 8] in published]


def test_each_secret_gets_its_own_name_and_other_text_is_unchanged():
    secrets = {"FIRST": VALUES["token"], "SECOND": VALUES["short"], "EMPTY": ""}
    text = "\x1b[31mE   assert 'MADEUPaaaabb...gggghhhh01' == 'hunter2'\r\n100%25 \\n\n"
    expected = "\x1b[31mE   assert '<FIRST>...<FIRST>' == '<SECOND>'\r\n100%25 \\n\n"
    assert redact_secrets(text, secrets) == expected
    assert redact_secrets(expected, secrets) == expected


def test_placeholder_does_not_contain_a_fragment():
    assert redact_secrets("is MY_PASSWORD_1", {"DB_PASSWORD": "MY_PASSWORD_1"}) == "is ***"


def test_value_that_is_not_utf_8_is_redacted():
    content = b"made\xffup\xfe012"
    assert redact_secrets(content.decode("utf-8", "replace"), {"SECRET": os.fsdecode(content)}) == "<SECRET>"


@pytest.mark.parametrize("change_case", [str.lower, str.upper, str.swapcase])
def test_a_secret_is_found_in_another_case(change_case):
    assert redact_secrets(f"İ {change_case('Made-Up-Phrase')} İ", {"SECRET": "Made-Up-Phrase"}) == "İ <SECRET> İ"
