"""Ask PyPI whether requirements exist, when they were released, and which Python versions they support."""

import datetime
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuilder.errors import MachineError
from envbuilder.resolution.clients.index import IndexClient

# Younger projects mostly work with current releases, and `as_of` would exclude newer frameworks from their matrix.
_MIN_PROJECT_AGE = datetime.timedelta(days=3 * 365)
# How long development is assumed to continue after the project's newest requirement was released.
_DEVELOPMENT_PERIOD = datetime.timedelta(days=180)


def has_upper_bound(requirement: Requirement) -> bool:
    return any(clause.operator not in (">", ">=", "!=") for clause in requirement.specifier)


class PypiLookup:
    """Optional queries: after a network error, `failed` is True and every query returns a neutral result."""

    def __init__(self, index: IndexClient) -> None:
        self._index = index
        self.failed = False

    def find_missing(self, names: Collection[str]) -> set[str]:
        return {name for name, dates in self._query_all(self._index.get_release_dates, list(names)) if not dates}

    def estimate_as_of(self, framework: Requirement, others: Sequence[Requirement]) -> str | None:
        """Return a date on which every requirement was satisfiable, or None if the project is recent."""
        # If PyPI no longer serves the release, a later release bounds its date.
        or_later = Requirement(str(framework).replace("==", ">=").removesuffix(".*"))
        framework_dates = self._list_first_release_dates([framework, or_later])
        cutoff = datetime.date.today() - _MIN_PROJECT_AGE - _DEVELOPMENT_PERIOD
        if not framework_dates or framework_dates[0] > cutoff:
            return None
        newest = max([framework_dates[0], *self._list_first_release_dates(others)])
        return (newest + _DEVELOPMENT_PERIOD).isoformat() if newest <= cutoff and not self.failed else None

    def filter_pythons(self, requirements: Sequence[Requirement], pythons: Collection[str]) -> set[str]:
        """Return the `pythons` for which each requirement with an upper bound has a wheel, if it has any wheels."""

        def find_supported(requirement: Requirement) -> set[str]:
            wheels = self._index.list_pypi_wheels(canonicalize_name(requirement.name))
            wheels = [wheel for wheel in wheels if wheel.version in requirement.specifier]
            return {
                python
                for python in pythons
                if not wheels or any(wheel.supports_python(f"{python}.9") for wheel in wheels)
            }

        results = self._query_all(find_supported, [*filter(has_upper_bound, requirements)])
        return set(pythons).intersection(*(supported for _, supported in results))

    def _list_first_release_dates(self, requirements: Sequence[Requirement]) -> list[datetime.date]:
        def find_first_date(requirement: Requirement) -> datetime.date | None:
            dates = self._index.get_release_dates(canonicalize_name(requirement.name))
            return min(filter(None, map(dates.get, requirement.specifier.filter(dates))), default=None)

        return [date for _, date in self._query_all(find_first_date, requirements) if date]

    def _query_all[Key, Result](self, query: Callable[[Key], Result], keys: Sequence[Key]) -> list[tuple[Key, Result]]:
        if not self.failed:
            with ThreadPoolExecutor(8) as pool:
                try:
                    return list(zip(keys, pool.map(query, keys), strict=True))
                except MachineError:
                    self.failed = True
        return []
