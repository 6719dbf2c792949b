"""The set of clients that one command shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from envbuilder.resolution.clients.conda import CondaClient
from envbuilder.resolution.clients.git import GitClient
from envbuilder.resolution.clients.index import IndexClient
from envbuilder.resolution.clients.index_urls import IndexUrls
from envbuilder.resolution.clients.sdists import SdistCache
from envbuilder.resolution.clients.uv import UvClient
from envbuilder.util.store_layout.layout import get_private_directory, get_store_root


@dataclass(frozen=True)
class Clients:
    urls: IndexUrls
    index: IndexClient
    conda: CondaClient
    uv: UvClient
    git: GitClient

    @property
    def sdists(self) -> SdistCache:
        return SdistCache(self.index, get_store_root() / "git")


@contextmanager
def open_clients(urls: IndexUrls | None = None) -> Iterator[Clients]:
    """Yield the clients. None starts a process or sends a request until it is first used."""
    urls = urls or IndexUrls()
    root = get_store_root()
    conda = CondaClient(urls, get_private_directory(root, "conda"))
    try:
        yield Clients(
            urls, IndexClient(urls), conda, UvClient(urls, get_private_directory(root, "uv")), GitClient(root / "git")
        )
    finally:
        conda.close()
