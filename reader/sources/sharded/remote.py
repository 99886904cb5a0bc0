"""A converted folder behind a URL. No message of the client's is passed on, since one may quote a credential."""

import base64
import os
import random
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.sharded import client
from reader.sources.sharded.credentials import Credentials
from reader.sources.sharded.manifest import NAME
from reader.sources.sharded.storage import Missing, Runs, check_size
from reader.support.extras import from_extra
from reader.support.workers import unwanted

_PUBLIC_OPTIONS = (
    "endpoint",
    "endpoint_url",
    "region",
    "skip_signature",
    "virtual_hosted_style_request",
    "request_payer",
)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10.0
# Ranks must not all come back at the same moment. The global generator belongs to the user.
_JITTER = random.SystemRandom()


def public_url(url: str) -> str:
    """With no user, password or query."""
    parts = urlsplit(_checked(url))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.removesuffix(NAME).rstrip('/')}"


def is_public(option: str, value: object) -> bool:
    """Any other may hold a credential."""
    known = option.lower().removeprefix("aws_") in _PUBLIC_OPTIONS
    return known and isinstance(value, str | bool) and not set(str(value)) & set("@?")


def _checked(url: str) -> str:
    with suppress(ValueError):
        if urlsplit(url).port != 0:  # A bare / or # in a password ends the host early, and leaves no valid port.
            return url
    raise ArgumentError("The URL is malformed. Write any /, ? or # in a password as %2F, %3F or %23.")


class Remote:
    threads, call_bytes = 32, 0

    def __init__(self, url: str, options: Mapping[str, Any], retries: int) -> None:
        from_extra("obstore", "remote")
        parts, self._url, self._retries = urlsplit(_checked(url)), public_url(url), retries
        if "retry_config" in options:
            raise ArgumentError("retry_config is not used, since whole reads are retried here. Pass retries=.")
        options = {**options.get("config", {}), **{name: v for name, v in options.items() if name != "config"}}
        secret = {name: value for name, value in options.items() if not is_public(name, value)}
        if parts.username is not None:
            pair = unquote(parts.username), unquote(parts.password or "")
            if parts.scheme.startswith("http"):
                header = {"Authorization": f"Basic {base64.b64encode(':'.join(pair).encode()).decode()}"}
                secret["client_options"] = {"default_headers": header, **secret.get("client_options", {})}
            else:
                secret.update(access_key_id=pair[0], secret_access_key=pair[1])
        self._options = {name: value for name, value in options.items() if name not in secret}
        self._credentials = Credentials(secret, parts.query)
        self._pid, self._client = 0, None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pid": 0, "_client": None}

    def place(self, name: str) -> str:
        return f"{self._url}/{name}"

    def whole(self, name: str) -> bytes:
        return bytes(self._get(name, None)[0])

    def read(self, name: str, size: int, runs: Runs) -> Iterator[None]:
        for start, out in runs:
            content, found = self._get(name, (start, start + len(out)))
            check_size(self.place(name), found, size)
            # NumPy lets go of the GIL while it copies.
            np.asarray(out)[:] = np.frombuffer(content, np.uint8)
            yield

    def _connected(self) -> Any:
        if self._pid != os.getpid():
            secret, query = self._credentials.reveal()
            url = f"{self._url}?{query}" if query else self._url
            self._client, self._pid = client.connect(url, {**self._options, **secret}), os.getpid()
        return self._client

    def _get(self, name: str, span: tuple[int, int] | None) -> tuple[Any, int]:
        event, place = unwanted.get() or threading.Event(), self.place(name)
        for attempt in range(self._retries + 1):
            answer = self._connected().get(name, span)
            if not isinstance(answer, client.Failure):
                return answer.content, answer.size
            if answer.status == 404:
                raise Missing(f"{place} is missing.")
            if answer.status == 416:
                raise DataError(f"{place} is shorter than the manifest says. Copy it again.")
            if answer.status in (401, 403):
                hint = " A pickle holds none, so set them in the environment." * self._credentials.lost
                raise DataError(f"{place}: access is denied (HTTP {answer.status}). Check the credentials.{hint}")
            pause = min(_FIRST_PAUSE_S * 2 ** min(attempt, 30), _LONGEST_PAUSE_S) * _JITTER.uniform(0.5, 1)
            if not answer.may_pass or attempt == self._retries or event.wait(pause):
                break
        raise DataError(f"{place} could not be read in {attempt + 1} attempt(s): {answer.cause}.")
