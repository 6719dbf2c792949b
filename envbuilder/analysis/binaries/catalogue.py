"""The facts of common builds, measured by `python -m scripts.catalogue` so that they need no download."""

import json
import zipfile
from functools import cache, cached_property
from pathlib import Path

from envbuilder.analysis.binaries.model import PackageFacts
from envbuilder.resolution.model import FrameworkBuild, Repair
from envbuilder.util.files import PACKAGE_DIRECTORY, FrozenModel

CATALOGUE_FILE = PACKAGE_DIRECTORY / "facts" / "catalogue.zip"


class CatalogueEntry(FrozenModel):
    """One build, resolved alone. `digests` identify those of its packages that are relevant to a GPU."""

    build: FrameworkBuild
    pythons: tuple[str, ...]
    cuda_libraries: tuple[str, ...]
    repairs: tuple[Repair, ...]
    versions: dict[str, str]
    digests: tuple[str, ...]


class Catalogue:
    """A zip archive, so that a query decompresses only the packages that it needs."""

    def __init__(self, file: Path) -> None:
        self._archive = zipfile.ZipFile(file)
        self.get_entries = cache(self._read_entries)
        self.find_by_digest = cache(self._read_package_facts)

    def _read_entries(self, framework: str) -> list[CatalogueEntry]:
        member = f"builds/{framework}.json"
        entries = json.loads(self._archive.read(member)) if member in self._archive.NameToInfo else []
        return [CatalogueEntry(**entry) for entry in entries]

    def _read_package_facts(self, sha256: str) -> PackageFacts | None:
        member = f"packages/{sha256}.json"
        if member not in self._archive.NameToInfo:
            return None
        return PackageFacts.model_validate_json(self._archive.read(member))

    def find_by_release(self, name: str, version: str) -> PackageFacts | None:
        return self.find_by_digest(self._wheel_digests.get(f"{name}=={version}", ""))

    @cached_property
    def _wheel_digests(self) -> dict[str, str]:
        return dict(json.loads(self._archive.read("wheels.json")))


@cache
def load_catalogue() -> Catalogue:
    return Catalogue(CATALOGUE_FILE)
