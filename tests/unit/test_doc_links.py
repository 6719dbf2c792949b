"""References from the documentation to files, directories and headings."""

import re
from urllib.parse import urlsplit

from tests.support.markdown import extract_anchors, extract_link_targets
from tests.support.project import REPOSITORY

PAGE_PATTERNS = ("README.md", "CHANGELOG.md", "docs/*.md", "examples/*.md", "examples/*/*.md")
PAGES = sorted(page for pattern in PAGE_PATTERNS for page in REPOSITORY.glob(pattern))
SOURCE_PATH_PATTERN = re.compile(r"`((?:envbuilder|workloads|templates|tests|scripts|benchmarks)/[\w./*-]*)`")


def is_broken_link(page, target):
    url = urlsplit(target)
    if url.scheme:
        return False
    path = page.parent / url.path if url.path else page
    if not path.exists():
        return True
    return bool(url.fragment) and url.fragment not in extract_anchors(path.read_text())


def test_every_relative_link_and_anchor_resolves():
    links = [(page, target) for page in PAGES for target in extract_link_targets(page.read_text())]
    assert links
    assert [f"{page}: {target}" for page, target in links if is_broken_link(page, target)] == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## The `run` command\n[a](#the-run-command) [`b`](#comment) [c](gone.md)\n```sh\n# comment\n```\n")
    targets = extract_link_targets(page.read_text())
    assert [target for target in targets if is_broken_link(page, target)] == ["#comment", "gone.md"]


def test_the_readme_links_to_every_page():
    linked_paths = {REPOSITORY / target for target in extract_link_targets((REPOSITORY / "README.md").read_text())}
    assert set(REPOSITORY.glob("docs/*.md")) <= linked_paths


def test_every_source_path_on_the_architecture_page_exists():
    paths = SOURCE_PATH_PATTERN.findall((REPOSITORY / "docs/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not any(REPOSITORY.glob(path))] == []
