"""Parsing of the documentation's Markdown."""

import re

CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def extract_code_blocks(text):
    """Return the language and the content of each fenced code block in `text`."""
    return CODE_BLOCK_PATTERN.findall(text)


def extract_link_targets(text):
    """Return the target of each link and image in `text`, outside code."""
    prose = re.sub(r"`[^`]*`", "", CODE_BLOCK_PATTERN.sub("", text))
    return re.findall(r"\]\(([^)\s]+)\)", prose)


def extract_anchors(text):
    """Return the anchor that GitHub generates for each heading in `text`."""
    headings = re.findall(r"^#+ (.+)$", CODE_BLOCK_PATTERN.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
