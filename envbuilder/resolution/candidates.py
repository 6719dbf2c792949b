"""List the available builds of a framework in each source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version
lazy import rattler

from envbuilder.facts import cuda as cuda_facts
from envbuilder.facts.recipes import BuildSource, Recipe, get_by_release, get_framework_name, is_in_range
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.clients.conda import CondaRecord
from envbuilder.resolution.clients.index import IndexFile
from envbuilder.resolution.clients.uv import ResolutionPolicy
from envbuilder.resolution.model import parse_python_version

# The CUDA version of a release that its recipe does not list. It is read from the required NVIDIA wheels.
UNMEASURED = "unmeasured"


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe = field(compare=False)
    build_source: BuildSource = field(compare=False)
    name: str
    version: Version
    cuda: str | None
    pythons: frozenset[str]
    page: str | None = None
    wheels: tuple[IndexFile, ...] = ()
    conda_build: str = "*"

    @property
    def from_conda(self) -> bool:
        return self.build_source.source == "conda-forge"

    def supports_cuda(self, cuda: str) -> bool:
        if self.cuda is None or not cuda_facts.versions_match(self.cuda, cuda):
            return False
        oldest_cuda = self.build_source.oldest_cuda
        return not (oldest_cuda and "." in cuda and Version(cuda) < Version(oldest_cuda))

    def can_share_cuda(self, host: Candidate) -> bool:
        """Return whether this build can run with the CUDA libraries of `host`."""
        if self.cuda == host.cuda:
            return True
        if not self.cuda or not host.cuda or host.cuda == UNMEASURED:
            return False
        # A build that only loads libraries from the system can use those of a later minor release.
        if self.build_source.links_to_host or not self.build_source.libraries:
            return False
        major = cuda_facts.get_major_version(self.cuda)
        return 11 <= major == cuda_facts.get_major_version(host.cuda) and float(self.cuda) < float(host.cuda)

    def find_conflict(self, others: Iterable[Candidate]) -> Candidate | None:
        """Return the first of `others` whose version a dependency rule of this build's recipe excludes."""
        by_framework = {other.recipe.name: other for other in others}
        for rule in self.recipe.get_dependency_rules(str(self.version)):
            requirement = Requirement(rule.requirement)
            other = by_framework.get(get_framework_name(requirement.name))
            if other and not requirement.specifier.contains(other.version.public, prereleases=True):
                return other
        return None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class CandidateFinder:
    """Finder of the builds uploaded by `as_of`. `pythons` maps each minor release to its newest full version."""

    clients: Clients
    pythons: Mapping[str, str]
    as_of: str | None
    origins: Mapping[str, str] = field(default_factory=dict)
    policy: ResolutionPolicy = field(default_factory=ResolutionPolicy)

    def get_custom_index(self, name: str) -> str | None:
        """Return the key in the spec's `indexes` from which the package `name` must come, if any."""
        origin = self.origins.get(name)
        return origin if origin in self.clients.urls.indexes else None

    def list_wheels(self, name: str) -> list[IndexFile]:
        index = self.clients.index
        origin = self.get_custom_index(name)
        if origin:
            return index.list_vendor_wheels(origin, index.get_package_page(origin, name), name)
        return index.list_pypi_wheels(name)

    def find_candidates(
        self, recipe: Recipe, source: str, cuda: str | None, host: Candidate | None
    ) -> Iterator[Candidate]:
        """Yield the builds in `source`. `cuda` only selects the vendor pages to read, so the caller must filter."""
        if source in self.clients.urls.indexes:
            # A custom index has rebuilds or nightly builds, under the package names of the recipe.
            for name in (name for name in self.origins if get_framework_name(name) == recipe.name):
                sources = (known for known in recipe.offers if name in known.get_cuda_by_package())
                template = next(sources, recipe.offers[0])
                page = self.clients.index.get_package_page(source, name)
                versions = tuple(filter(None, [template.get_cuda_by_package().get(name)]))
                build_source = replace(template, source="vendor", vendor=source, page=page, name=name, cuda=versions)
                yield from self._iterate_wheel_candidates(recipe, build_source, cuda, host)
        for build_source in recipe.offers:
            if build_source.source == source and _is_compatible_source(build_source, host):
                if source == "conda-forge":
                    candidates = self._iterate_conda_candidates(recipe, build_source, host)
                else:
                    candidates = self._iterate_wheel_candidates(recipe, build_source, cuda, host)
                yield from (build for build in candidates if is_in_range(str(build.version), build_source.when))

    def group_by_release(self, wheels: Iterable[IndexFile]) -> dict[Version, list[IndexFile]]:
        by_version = defaultdict(list)
        for wheel in wheels:
            if self._is_released(wheel.upload_date):
                by_version[wheel.version].append(wheel)
        return by_version

    def get_supported_pythons(self, wheels: list[IndexFile]) -> frozenset[str]:
        return frozenset(
            minor for minor, full in self.pythons.items() if any(wheel.supports_python(full) for wheel in wheels)
        )

    def _is_released(self, upload_date: str | None) -> bool:
        return not (self.as_of and upload_date and upload_date > self.as_of)

    def _iterate_wheel_candidates(
        self, recipe: Recipe, build_source: BuildSource, cuda: str | None, host: Candidate | None
    ) -> Iterator[Candidate]:
        for name, named_cuda in build_source.get_cuda_by_package().items():
            for page, page_cuda in _get_pages(build_source, cuda, host).items():
                if build_source.vendor:
                    files = self.clients.index.list_vendor_wheels(build_source.vendor, page, name)
                else:
                    files = self.clients.index.list_pypi_wheels(name)
                releases = self.group_by_release(files)
                labelled = {version.public for version in releases if version.local}
                for version, wheels in releases.items():
                    cuda_label = cuda_facts.parse_cuda_label(version.local or "") or named_cuda or page_cuda
                    if (
                        not cuda_label
                        and build_source.with_host_source
                        and build_source.vendor
                        and version.public not in labelled
                    ):
                        cuda_label = "host"  # old torchaudio has one wheel for every CUDA
                    if version.local and version.local.startswith("cpu"):
                        cuda_label = "none"
                    elif not cuda_label and build_source.vendor and (version.local or not self.get_custom_index(name)):
                        continue  # built for another GPU vendor
                    build_cuda = cuda_label or get_by_release(build_source.cuda_by_release, str(version)) or UNMEASURED
                    pythons = self.get_supported_pythons(wheels)
                    yield Candidate(
                        recipe,
                        build_source,
                        name,
                        version,
                        _resolve_cuda_label(build_cuda, host),
                        pythons,
                        page,
                        tuple(wheels),
                    )

    def _iterate_conda_candidates(
        self, recipe: Recipe, build_source: BuildSource, host: Candidate | None
    ) -> Iterator[Candidate]:
        builds: dict[tuple[Version, str | None, str], set[str]] = defaultdict(set)
        for record in self.clients.conda.search_records(build_source.name):
            version = parse_python_version(record.version)
            if (
                version
                and self._is_released(record.upload_date)
                and (not host or _accepts_version(record, host.name, host.version))
            ):
                label = re.search(r"cuda\d+|cpu", record.build)
                build_cuda = (
                    _resolve_cuda_label(build_source.cuda[0], host) if build_source.cuda else _get_conda_cuda(record)
                )
                builds[version, build_cuda, f"*{label[0]}*" if label else "*"] |= {
                    minor for minor, full in self.pythons.items() if _accepts_version(record, "python", full)
                }
        for (version, build_cuda, pattern), pythons in builds.items():
            yield Candidate(
                recipe, build_source, build_source.name, version, build_cuda, frozenset(pythons), conda_build=pattern
            )


def _is_compatible_source(build_source: BuildSource, host: Candidate | None) -> bool:
    if host is None:
        return True
    if build_source.with_host_source:
        return build_source.source == host.build_source.source
    # A conda package would install a second copy of a host that is a wheel, and conda's C++ ABI differs.
    return (
        host.from_conda
        if build_source.source == "conda-forge"
        else not (build_source.links_to_host and host.from_conda)
    )


def _resolve_cuda_label(cuda_label: str, host: Candidate | None) -> str | None:
    return {"none": None, "host": host.cuda if host else None}.get(cuda_label, cuda_label)


def _get_pages(build_source: BuildSource, cuda: str | None, host: Candidate | None) -> dict[str | None, str | None]:
    if not build_source.page or "{cu}" not in build_source.page:
        return {build_source.page: None}
    if not cuda or ("{host_minor}" in build_source.page and not host):
        return {}
    toolkits = (
        [cuda]
        if "." in cuda
        else [toolkit for toolkit in cuda_facts.list_toolkits() if cuda_facts.versions_match(toolkit, cuda)]
    )
    host_minor = cuda_facts.get_minor_release(str(host.version)) if host else ""
    return {
        build_source.page.format(cu=toolkit.replace(".", ""), host_minor=host_minor): toolkit for toolkit in toolkits
    }


def _get_conda_cuda(record: CondaRecord) -> str | None:
    if "cpu" in record.build:
        return None
    if cuda_label := cuda_facts.parse_cuda_label(record.build):
        return cuda_label
    spec = record.get_dependency_spec("cudatoolkit") or record.get_dependency_spec("cuda-version") or ""
    lower_bound = re.search(r"(\d+)(\.\d)?", spec)
    if not lower_bound:
        return None
    return lower_bound[1] if f"<{int(lower_bound[1]) + 1}" in spec and int(lower_bound[1]) >= 11 else lower_bound[0]


def _accepts_version(record: CondaRecord, name: str, version: Version | str) -> bool:
    spec = record.get_dependency_spec(name)
    return spec is None or rattler.VersionSpec(spec).matches(rattler.Version(str(version)))
