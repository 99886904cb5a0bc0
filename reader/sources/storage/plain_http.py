"""Requests through urllib, for what obstore cannot do: show `Retry-After`, and read a body of no stated length."""

import re
import ssl
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from reader.sources.storage import answers
from reader.sources.storage.answers import Answer, Failure, Span

# The starts of obstore's units of time. The first that fits counts.
_UNITS = {"n": 1e-9, "u": 1e-6, "ms": 1e-3, "mil": 1e-3, "s": 1, "m": 60, "h": 3600}


class PlainHttp:
    """Follows those of obstore's client options that say whom to trust, what to send and how long to wait."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._timeout = _seconds(settings.get("timeout", "30s"))
        self._headers = {"User-Agent": settings.get("user_agent", "minibatch-reader")}
        self._headers.update(settings.get("default_headers", {}))
        trust = ssl.create_default_context()
        if root := settings.get("root_certificate"):
            trust.load_verify_locations(cadata=root.decode() if isinstance(root, bytes) else root)
        if settings.get("allow_invalid_certificates") in (True, "true"):
            trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
        proxies = dict.fromkeys(("http", "https"), settings["proxy_url"]) if "proxy_url" in settings else None
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=trust), urllib.request.ProxyHandler(proxies), _Redirects
        )

    def get(self, url: str, span: Span) -> Answer | Failure:
        headers = {**self._headers, "Range": f"bytes={span[0]}-{span[1] - 1}"} if span else self._headers
        deadline = time.monotonic() + self._timeout
        try:
            with self._opener.open(urllib.request.Request(url, headers=headers), timeout=self._timeout) as response:
                return _answer(response, span, deadline)
        except HTTPError as error:
            with error:
                return answers.from_status(error.code, _retry_after(error.headers))
        except (OSError, HTTPException, ValueError) as error:
            return answers.from_message(repr(error))


class _Redirects(urllib.request.HTTPRedirectHandler):
    """urllib would hand the credentials to whichever host a redirect names."""

    def redirect_request(self, req: urllib.request.Request, *rest: Any, **named: Any) -> urllib.request.Request | None:
        following = super().redirect_request(req, *rest, **named)
        if following and urlsplit(following.full_url)[:2] != urlsplit(req.full_url)[:2]:
            for name in ("Authorization", "Cookie"):
                following.remove_header(name)
        return following


def _answer(response: HTTPResponse, span: Span, deadline: float) -> Answer | Failure:
    ranged = re.fullmatch(r"bytes \d+-\d+/(\d+)", response.headers.get("Content-Range", ""))
    if span and not (response.status == 206 and ranged):
        return answers.IGNORES_RANGES
    content = bytearray()
    while part := response.read1(1 << 20):
        content += part
        # The socket's time-out starts again with each byte.
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    if response.length:
        raise ConnectionError
    size = int(ranged[1]) if ranged else len(content)
    return answers.checked(Answer(content, size), span, response.headers["Content-Encoding"])


def _retry_after(headers: Message) -> float:
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            # By the server's own clock, which may differ from ours.
            now = parsedate_tz(headers.get("Date", ""))
            return max(0.0, mktime_tz(date) - (mktime_tz(now) if now else time.time()))
    return 0.0


def _seconds(duration: str | timedelta) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    return sum(
        float(count) * next((seconds for start, seconds in _UNITS.items() if unit.startswith(start)), 86400)
        for count, unit in re.findall(r"([\d.]+)\s*([a-zA-Z]+)", duration)
    )
