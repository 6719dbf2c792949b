"""HTTP client that honours `UV_HTTP_TIMEOUT` and uv's CA certificate settings, and logs each request."""

import logging
import os
from functools import cached_property
from typing import Any, override
lazy import ssl

lazy import requests
lazy from urllib3.util import Retry

from envbuilder.util.debug_log import log_debug
from envbuilder.util.redaction.urls import strip_url_credentials_and_query

_logger = logging.getLogger(__name__)
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


def log_request(method: str | None, url: str | None) -> None:
    """Log a request without its query, which may be a signature."""
    log_debug(_logger, strip_url_credentials_and_query(f"{method} {url}"))


class HttpClient:
    def get(self, url: str, headers: dict[str, str], *, stream: bool = False) -> requests.Response:
        setting = os.environ.get("UV_HTTP_TIMEOUT", "")
        timeout_seconds = int(setting) if setting.isdecimal() and int(setting) else 30
        timeouts = min(timeout_seconds, 10), timeout_seconds
        return self.session.get(url, headers=headers, timeout=timeouts, stream=stream)

    @cached_property
    def session(self) -> requests.Session:
        # Defined here because a base class at module level would import requests at start-up.
        class LoggingAdapter(requests.adapters.HTTPAdapter):
            @override
            def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
                log_request(request.method, request.url)
                return super().send(request, *args, **kwargs)

        retry = Retry(
            3, backoff_factor=0.2, status_forcelist=_TRANSIENT_STATUSES, raise_on_status=False, retry_after_max=30
        )
        session = requests.Session()
        for scheme in ("http://", "https://"):
            session.mount(scheme, LoggingAdapter(max_retries=retry))
        if any(map(os.environ.get, ("SSL_CERT_FILE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"))):
            session.verify = ssl.get_default_verify_paths().cafile or True
        return session
