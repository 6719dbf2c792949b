"""Progress on standard error: one line for each event and, on a terminal, the running activities."""

import itertools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from envbuilder.util.progress import Progress

# In a CI log, an activity gets a line only if it takes this long.
_ACTIVITY_LOG_DELAY_SECONDS = 3


class PlainProgress(Progress):
    @override
    def log_message(self, message: str) -> None:
        sys.stderr.write(f"{message}\n")

    @override
    @contextmanager
    def track_activity(self, activity: str) -> Iterator[None]:
        timer = threading.Timer(_ACTIVITY_LOG_DELAY_SECONDS, self.log_message, [f"{activity} ..."])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


class LiveProgress(Progress):
    def __init__(self) -> None:
        self._activities: dict[int, tuple[str, float]] = {}
        self._activity_ids = itertools.count()
        self.live = Live(get_renderable=self._render_activities, console=Console(stderr=True), transient=True)

    @override
    def log_message(self, message: str) -> None:
        self.live.console.print(message, markup=False, highlight=False, emoji=False)

    @override
    @contextmanager
    def track_activity(self, activity: str) -> Iterator[None]:
        activity_id = next(self._activity_ids)
        self._activities[activity_id] = (activity, time.monotonic())
        try:
            yield
        finally:
            del self._activities[activity_id]

    def _render_activities(self) -> Text:
        activities = list(self._activities.values())
        lines = [f"{time.monotonic() - start_time:4.0f} s  {activity}" for activity, start_time in activities]
        return Text("\n".join(lines), style="cyan")


@contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield PlainProgress()
        return
    progress = LiveProgress()
    with progress.live:
        yield progress
