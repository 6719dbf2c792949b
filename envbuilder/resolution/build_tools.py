"""Lock the build tools of each source distribution among a lock's `wheels`."""

from copy import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuilder.errors import ResolutionError
from envbuilder.facts.cuda import get_minor_release
from envbuilder.facts.recipes import find_recipe
from envbuilder.resolution.candidates import CandidateFinder
from envbuilder.resolution.clients.build_requirements import read_build_requirements
from envbuilder.resolution.clients.clients import Clients
from envbuilder.resolution.model import Lock, Wheel
from envbuilder.resolution.sdist_fallback import resolve_wheels

# Earlier releases request `wheel` from the frontend at build time.
_FIRST_SETUPTOOLS_WITH_BDIST_WHEEL = Version("70.1")


def add_build_tools(lock: Lock, clients: Clients) -> Lock:
    """Return `lock` with `build_tools` set on each source distribution that has none. No other field changes."""
    resolver = _ToolResolver(lock, clients)
    return replace(lock, wheels=tuple(resolver.add_tools(wheel, ()) for wheel in lock.wheels))


class _ToolResolver:
    """Resolver of each build's tools, independent of the stack's pins, its `as_of` date and the other builds."""

    def __init__(self, lock: Lock, clients: Clients) -> None:
        self._python = lock.python or ""
        self._clients = clients
        self._finder = CandidateFinder(clients, {get_minor_release(self._python): self._python}, as_of=None)
        requested_names = {canonicalize_name(Requirement(text).name) for text in lock.request.packages}
        self._candidate_names = {
            wheel.name
            for wheel in lock.wheels
            if wheel.name in requested_names and not wheel.vendor and not find_recipe(wheel.name)
        }

    def add_tools(self, wheel: Wheel, dependents: tuple[str, ...]) -> Wheel:
        """Return `wheel` with its tools. `dependents` are the files whose builds require it, outermost first."""
        if not wheel.is_sdist or wheel.build_tools is not None:
            return wheel
        chain = (*dependents, wheel.file)
        if wheel.file in dependents:
            raise ResolutionError(f"The build requirements form a cycle: {' -> '.join(chain)}.")
        tree = self._clients.sdists.fetch_source_tree(wheel.name, wheel.file, wheel.sha256)
        requirements = read_build_requirements(tree, wheel.file, self._candidate_names - {wheel.name})
        tools = self._resolve_tools(wheel, requirements) if requirements else {}
        setuptools = tools.get("setuptools")
        if setuptools and Version(setuptools.version) < _FIRST_SETUPTOOLS_WITH_BDIST_WHEEL and "wheel" not in tools:
            tools = self._resolve_tools(wheel, [*requirements, "wheel"])
        return replace(wheel, build_tools=tuple(self.add_tools(tool, chain) for tool in tools.values()))

    def _resolve_tools(self, sdist: Wheel, requirements: list[str]) -> dict[str, Wheel]:
        try:
            files = resolve_wheels(self._finder, requirements, self._python, [], {})
        except ResolutionError as error:
            raise ResolutionError(f"The build tools of {sdist.file} cannot be resolved: {error}") from None
        return {
            name: Wheel(name=name, version=file.version, file=file.file, sha256=file.sha256, size=file.size)
            for name, file in sorted(files.items())
        }
