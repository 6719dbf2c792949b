"""List the files on PyPI and on the vendors' index pages."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version
lazy import requests
lazy from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    ProjectPage,
    UnsupportedContentTypeError,
)

from envbuilder.errors import MachineError
from envbuilder.resolution.clients import tags
from envbuilder.resolution.clients.index_urls import IndexUrls, get_vendor_variable
from envbuilder.util.concurrency import SingleFlightCache
from envbuilder.util.http_client import HttpClient


@dataclass(frozen=True)
class IndexFile:
    name: str
    version: Version
    file: str
    url: str
    sha256: str | None
    tags: frozenset[Tag]
    requires_python: str
    upload_date: str | None
    yanked: bool

    def supports_python(self, python: str) -> bool:
        if tags.rank_tags(self.tags, python) is None:
            return False
        with contextlib.suppress(InvalidSpecifier):
            return SpecifierSet(self.requires_python).contains(python)
        return True


class _IndexPage(NamedTuple):
    url: str
    source: str
    hint: str


def get_file_name(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def _add_page_credentials(page_url: str, link_url: str) -> str:
    """Return `link_url` with the credentials of `page_url`, if both have the same scheme, host and port."""
    page_parts, link_parts = urlsplit(page_url), urlsplit(link_url)
    same_server = (page_parts.scheme, page_parts.netloc.rpartition("@")[2]) == link_parts[:2]
    return link_parts._replace(netloc=page_parts.netloc).geturl() if same_server else link_url


class IndexClient(HttpClient):
    def __init__(self, urls: IndexUrls) -> None:
        self._urls = urls
        self._pages: SingleFlightCache[list[DistributionPackage]] = SingleFlightCache()
        self._wheels: SingleFlightCache[list[IndexFile]] = SingleFlightCache()

    def list_pypi_wheels(self, name: str) -> list[IndexFile]:
        return self._list_wheels(self._get_pypi_page(name))

    def list_sdists(self, name: str) -> Iterator[IndexFile]:
        """Yield the source distributions of `name` on PyPI, tagged as compatible with every Python."""
        for link in self._list_links(self._get_pypi_page(name)):
            with contextlib.suppress(InvalidVersion):
                if link.package_type == "sdist" and link.version and not link.is_yanked:
                    yield _create_index_file(link, link.url, name, Version(link.version), parse_tag("py3-none-any"))

    def list_vendor_wheels(self, vendor: str, page: str | None, name: str) -> list[IndexFile]:
        return [wheel for wheel in self._list_wheels(self._get_vendor_page(vendor, page)) if wheel.name == name]

    def get_release_dates(self, name: str) -> dict[str, datetime.date | None]:
        """Return the first upload date of each release of `name` on PyPI, for any platform. Empty if it is unknown."""
        links = [link for link in self._list_links(self._get_pypi_page(name)) if link.version]
        dates = [(str(link.version), link.upload_time.date() if link.upload_time else None) for link in links]
        return dict(sorted(dates, key=lambda pair: pair[1] or datetime.date.max, reverse=True))

    def find_file_url(self, name: str, file: str, vendor: str | None, page: str | None) -> str:
        """Return the URL of the locked `file`, including any credentials."""
        index_page = self._get_vendor_page(vendor, page) if vendor else self._get_pypi_page(name)
        for link in self._list_links(index_page):
            if get_file_name(link.url) == file:
                return _add_page_credentials(index_page.url, link.url)
        raise MachineError(f"{index_page.source} does not list {file} at {index_page.url}. {index_page.hint}")

    def get_package_page(self, index: str, name: str) -> str | None:
        """Return the page of the package `name` in `index`, which is one of the spec's `indexes`."""
        return None if self._urls.indexes[index].flat else f"{name}/"

    def _get_pypi_page(self, name: str) -> _IndexPage:
        url = f"{self._urls.pypi_mirror or PYPI_SIMPLE_ENDPOINT.rstrip('/')}/{name}/"
        return _IndexPage(url, "PyPI", "Check the network, or set a mirror in UV_DEFAULT_INDEX.")

    def _get_vendor_page(self, vendor: str, page: str | None) -> _IndexPage:
        hint = f"Set a mirror in {get_vendor_variable(vendor)}, or remove vendor from `sources`."
        if vendor in self._urls.indexes:
            hint = "Check its url and its credentials under `indexes`."
        return _IndexPage(self._urls.get_vendor_page_url(vendor, page), f"The {vendor} index", hint)

    def _list_wheels(self, page: _IndexPage) -> list[IndexFile]:
        return self._wheels.get(page.url, lambda: list(_iterate_wheels(page.url, self._list_links(page))))

    def _list_links(self, page: _IndexPage) -> list[DistributionPackage]:
        return self._pages.get(page.url, lambda: self._fetch_links(*page))

    def _fetch_links(self, url: str, source: str, hint: str) -> list[DistributionPackage]:
        try:
            response = self.get(url, {"Accept": ACCEPT_JSON_PREFERRED})
            # The vendors' S3 buckets return 403 for a page that does not exist. A proxy's 403 is an error.
            if response.status_code == 404 or (response.status_code == 403 and "<Code>AccessDenied" in response.text):
                return []
            response.raise_for_status()
            return ProjectPage.from_response(response, "").packages
        except requests.HTTPError as error:
            raise MachineError(f"{source} answered {error.response.status_code} for {url}. {hint}") from None
        except (requests.RequestException, UnsupportedContentTypeError, ValueError) as error:
            raise MachineError(f"{source} cannot be reached at {url} ({type(error).__name__}). {hint}") from None


def _iterate_wheels(page: str, links: list[DistributionPackage]) -> Iterator[IndexFile]:
    for link in links:
        with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
            file = get_file_name(link.url)
            name, version, _, wheel_tags = parse_wheel_filename(file)
            if tags.is_for_linux(wheel_tags):
                yield _create_index_file(link, _add_page_credentials(page, link.url), name, version, wheel_tags)


def _create_index_file(
    link: DistributionPackage, url: str, name: str, version: Version, wheel_tags: frozenset[Tag]
) -> IndexFile:
    return IndexFile(
        name=name,
        version=version,
        file=get_file_name(url),
        url=url,
        sha256=link.digests.get("sha256"),
        tags=wheel_tags,
        requires_python=link.requires_python or "",
        upload_date=link.upload_time.date().isoformat() if link.upload_time else None,
        yanked=link.is_yanked,
    )
