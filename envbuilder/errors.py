"""The errors that users see, each with its exit status. Their messages never contain URL credentials."""

import re
from collections.abc import Iterable
lazy import difflib

DISK_FULL_MESSAGE = "The disk is full. Run `envbuilder gc`, or set ENVBUILDER_CACHE to a directory on another disk."
SECRET_PLACEHOLDER = "[secret]"
# A password can contain an unescaped slash; HOST:PORT/ is not one. The length limits keep the search linear.
URL_USERINFO_PATTERN = r"""://(?!git@)((?:[^/@\s:\[]{0,256}+:(?!\d++[/"'])[^@\s"]{0,256}+@)?(?:[^/\s"]*@)?)"""
_CONDA_TOKEN = r"/t/[\w-]{20,}+/"
_SECRET_PARAMETER = (
    r"""(?i)([?&](?:amp;)?[\w-]{0,30}(?:token|sig|signature|key|credential|auth|secret|passw(?:or)?d|pwd|jwt)=)"""
    r"""[^\s&#"']++"""
)


class EnvbuilderError(Exception):
    exit_status = 1

    def __init__(self, message: str) -> None:
        # Mirror URLs often contain a token, and messages are saved in results and reports.
        super().__init__(strip_url_credentials(message))


class ResolutionError(EnvbuilderError):
    """A failure of the stack itself: its packages cannot be installed together."""


class InputError(EnvbuilderError):
    """An invalid argument, spec or input file."""

    exit_status = 2


class MachineError(EnvbuilderError):
    """A failure of the machine, network or container engine. It implies nothing about a stack."""

    exit_status = 3


def strip_url_credentials(text: str) -> str:
    """Remove the user, password and conda token of each URL in `text`, and redact secret query parameters."""
    text = re.sub(_CONDA_TOKEN, "/", re.sub(URL_USERINFO_PATTERN, "://", text))
    return re.sub(_SECRET_PARAMETER, rf"\1{SECRET_PLACEHOLDER}", text) if "?" in text else text


def format_spelling_hint(word: str, known: Iterable[str]) -> str:
    """Return a message suffix that names the entry of `known` closest to `word`, or "" if none is close."""
    names = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), names, n=1)
    return f"; did you mean '{names[matches[0]]}'?" if matches else ""
