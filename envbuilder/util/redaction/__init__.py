"""Removal of secrets and control characters from text that is stored, printed or published."""

lazy from envbuilder.errors import strip_url_credentials
lazy from envbuilder.util.redaction.control import format_single_line, strip_control_characters
lazy from envbuilder.util.redaction.declared import redact_secrets
lazy from envbuilder.util.redaction.patterns import redact_suspected_secrets

__all__ = [
    "format_single_line",
    "redact_secrets",
    "redact_suspected_secrets",
    "strip_control_characters",
    "strip_url_credentials",
]
