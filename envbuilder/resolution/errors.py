"""Resolution errors with the details that callers act on. Callers never parse the output of uv or rattler."""

import re
from collections.abc import Sequence

from envbuilder.errors import ResolutionError


class SolverError(ResolutionError):
    """The packages have no solution for the Python version that was tried."""

    def __init__(
        self,
        message: str,
        *,
        missing_names: Sequence[str] = (),
        unmatched_names: Sequence[str] = (),
        requirements_without_wheels: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        # False if no other Python version can change the outcome.
        self.depends_on_python = bool(re.search("wheel|python", message, re.IGNORECASE))
        # The PyPI packages that the index does not have, or not in the pinned version.
        self.missing_names = missing_names
        # The packages that have no release that matches the version specifier.
        self.unmatched_names = unmatched_names
        self.requirements_without_wheels = requirements_without_wheels


class MissingCudaLibrariesError(SolverError):
    """conda-forge does not have the required version of the CUDA toolkit or of cuDNN."""

    def __init__(self, message: str, conda_names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.conda_names = conda_names


def replace_message[Error: ResolutionError](error: Error, message: str) -> Error:
    """Return a copy of `error` with `message`. The clients cache their errors, so `error` must not change."""
    copied = type(error)(message)
    vars(copied).update(vars(error))
    return copied
