"""DEBUG log records, redacted before they reach any handler."""

import logging
import os
from collections.abc import Iterable

lazy from envbuilder.util.redaction import redact_secrets, redact_suspected_secrets

_secret_names: set[str] = set()


def register_secret_names(names: Iterable[str]) -> None:
    """Redact the values of the environment variables `names` in all later records."""
    _secret_names.update(names)


def log_debug(logger: logging.Logger, message: str) -> None:
    """Log `message` without URL credentials, registered secrets and suspected secrets."""
    if logger.isEnabledFor(logging.DEBUG):
        secrets = {name: value for name in sorted(_secret_names) if (value := os.environ.get(name))}
        logger.debug("%s", redact_suspected_secrets(redact_secrets(message, secrets)))
