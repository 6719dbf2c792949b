"""The interface through which every layer reports progress without depending on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """A reporter that discards everything. The CLI overrides both methods."""

    def log_message(self, message: str) -> None:
        """Report a single event."""

    @contextmanager
    def track_activity(self, activity: str) -> Iterator[None]:
        """Report `activity` as in progress for the duration of the block."""
        yield
