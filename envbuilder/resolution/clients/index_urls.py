"""The URLs of the package sources: the mirrors that pip, uv and conda are configured with, or the defaults."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import platformdirs
import yaml
lazy from rattler import Channel

from envbuilder.errors import InputError, MachineError
from envbuilder.facts.recipes import load_vendor_urls
from envbuilder.matrix.spec.model import IndexSpec


def get_vendor_variable(vendor: str) -> str:
    return f"ENVBUILDER_{vendor.upper()}_INDEX"


def get_default_conda_channel() -> str:
    return Channel("conda-forge").base_url.rstrip("/")


class IndexUrls:
    """The URLs of PyPI, conda-forge and the vendors. The spec's `indexes` are treated as additional vendors."""

    def __init__(self, indexes: Mapping[str, IndexSpec] = {}) -> None:
        self.indexes = indexes
        # These are displayed, so they have no credentials and are never a mirror's.
        self.vendors = load_vendor_urls() | {name: index.url for name, index in indexes.items()}

    @cached_property
    def pypi_mirror(self) -> str | None:
        return _find_first_url(_iterate_pypi_settings())

    @cached_property
    def conda_mirror(self) -> str | None:
        return _find_first_url(_iterate_conda_settings())

    def get_vendor_mirror(self, vendor: str) -> str | None:
        """Return the URL that replaces the default one of `vendor`, including its credentials."""
        mirror, index = os.environ.get(get_vendor_variable(vendor)), self.indexes.get(vendor)
        if not index:
            return mirror
        url = mirror or index.url
        if not index.username_env and not index.password_env:
            return url
        user, password = (
            quote(_read_credential(vendor, name), safe="") for name in (index.username_env, index.password_env)
        )
        return url.replace("://", f"://{user or '__token__'}:{password}@", 1)

    def get_vendor_page_url(self, vendor: str, page: str | None) -> str:
        return join_page_url(self.get_vendor_mirror(vendor) or self.vendors[vendor], page)


def join_page_url(index: str, page: str | None) -> str:
    return f"{index.rstrip('/')}/{page}" if page else index


def _read_credential(index: str, variable: str | None) -> str:
    if variable and not os.environ.get(variable):
        raise MachineError(f"The index {index} takes its credentials from {variable}, which is not set.")
    return os.environ.get(variable or "", "")


def _find_first_url(settings: Iterator[str | None]) -> str | None:
    try:
        return next((setting.rstrip("/") for setting in settings if setting), None)
    except (ValueError, AttributeError, configparser.Error, yaml.YAMLError) as error:
        raise InputError(f"The settings file of pip, uv or conda cannot be read: {error}") from None


def _iterate_pypi_settings() -> Iterator[str | None]:
    yield from map(os.environ.get, ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"))
    for file in (platformdirs.user_config_path("uv") / "uv.toml", Path("/etc/uv/uv.toml")):
        if os.path.isfile(file):
            settings = tomllib.loads(file.read_text("utf-8-sig"))
            yield from (index.get("url") for index in settings.get("index", []) if index.get("default"))
            yield settings.get("index-url") or settings.get("pip", {}).get("index-url")
    pip = configparser.RawConfigParser()
    directories = ["/etc/xdg/pip", "/etc", str(Path.home() / ".pip"), platformdirs.user_config_dir("pip"), sys.prefix]
    files = [Path(directory, "pip.ini" if os.name == "nt" else "pip.conf") for directory in directories]
    pip.read([*files, os.environ.get("PIP_CONFIG_FILE", "")], "utf-8-sig")
    yield pip.get("install", "index-url", fallback=None) or pip.get("global", "index-url", fallback=None)


def _iterate_conda_settings() -> Iterator[str | None]:
    aliases = [os.environ.get("CONDA_CHANNEL_ALIAS")]
    for file in (os.environ.get("CONDARC", ""), Path.home() / ".condarc", "/etc/conda/.condarc"):
        if os.path.isfile(file):
            settings = yaml.safe_load(Path(file).read_bytes()) or {}
            aliases += [(settings.get("custom_channels") or {}).get("conda-forge"), settings.get("channel_alias")]
    return (f"{alias.rstrip('/')}/conda-forge" for alias in aliases if alias)
