"""Log records on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

_package_logger = logging.getLogger("envbuilder")


class _StderrHandler(logging.Handler):
    """A handler that looks up `sys.stderr` for each record, because the live progress display replaces it."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{self.format(record)}\n")


@contextmanager
def configure_logging() -> Iterator[None]:
    """Show only envbuilder's warnings and other libraries' errors. Restore the previous configuration on exit.

    nox sets the root logger to DEBUG, which would show the debug records of every library.
    """
    root_logger = logging.getLogger()
    previous = root_logger.level, _package_logger.level, _package_logger.propagate
    handler = _StderrHandler()
    handler.setFormatter(logging.Formatter("{asctime}.{msecs:03.0f} {levelname} {message}", "%H:%M:%S", style="{"))
    root_logger.setLevel(logging.ERROR)
    _package_logger.setLevel(logging.WARNING)
    _package_logger.propagate = False
    _package_logger.addHandler(handler)
    try:
        yield
    finally:
        root_level, package_level, _package_logger.propagate = previous
        root_logger.setLevel(root_level)
        _package_logger.setLevel(package_level)
        _package_logger.removeHandler(handler)


def enable_debug_logging() -> None:
    """Show envbuilder's debug records until `configure_logging` exits."""
    _package_logger.setLevel(logging.DEBUG)
