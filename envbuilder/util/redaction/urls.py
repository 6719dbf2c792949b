"""Credentials in URLs. `strip_url_credentials` is in `errors`, which applies it to every message."""

import re

from envbuilder.errors import URL_USERINFO_PATTERN, strip_url_credentials


def find_url_userinfo(url: str) -> str:
    """Return the `USER:PASSWORD` part of `url`, or an empty string."""
    match = re.search(URL_USERINFO_PATTERN, url)
    return match[1].removesuffix("@") if match else ""


def strip_url_credentials_and_query(text: str) -> str:
    """Remove the credentials and the whole query of each URL in `text`, for a URL that is written to a spec."""
    return re.sub(r"(://[^\s?]*+)(?:\?[^\s#]*+)?", r"\1", strip_url_credentials(text))
