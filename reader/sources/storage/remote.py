"""A converted folder behind a URL. No message of the client's is passed on, since one may quote a credential."""

import base64
import gzip
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import numpy as np

from reader.errors import ArgumentError, DataError, Unavailable
from reader.execution.threads import run_parallel
from reader.sources.storage import client
from reader.sources.storage.answers import Answer, Span
from reader.sources.storage.credentials import Credentials
from reader.sources.storage.local import MANIFEST, Missing, Runs, check_size
from reader.sources.storage.retries import Retries
from reader.support.extras import from_extra
from reader.support.forks import PerProcess

_PUBLIC_OPTIONS = (
    "endpoint",
    "endpoint_url",
    "region",
    "skip_signature",
    "virtual_hosted_style_request",
    "request_payer",
    "account_name",
)
_AZURE_SCHEMES = ("az", "azure", "adl", "abfs", "abfss")
_AZURE_HOSTS = tuple(
    f".{service}.{domain}" for service in ("blob", "dfs") for domain in ("core.windows.net", "fabric.microsoft.com")
)


def public_url(url: str) -> str:
    """Strip the user, password and query from a URL."""
    parts = urlsplit(_checked(url))
    host = parts.netloc.rpartition("@")[2] if _has_user(parts) else parts.netloc
    return f"{parts.scheme}://{host}{parts.path.removesuffix(MANIFEST).rstrip('/')}"


def is_public(option: str, value: object) -> bool:
    """Whether an option is safe to show. Any other may hold a credential."""
    known = option.lower().removeprefix("aws_") in _PUBLIC_OPTIONS
    return known and isinstance(value, str | bool) and not set(str(value)) & set("@?")


def _checked(url: str) -> str:
    with suppress(ValueError):
        if urlsplit(url).port != 0:  # A bare / or # in a password ends the host early, and leaves no valid port.
            return url
    raise ArgumentError("The URL is malformed. Write any /, ? or # in a password as %2F, %3F or %23.")


def _has_user(parts: SplitResult) -> bool:
    """Whether a URL names a user. In abfss://CONTAINER@ACCOUNT.dfs.core.windows.net, it is a container instead."""
    return parts.username is not None and (parts.password is not None or parts.scheme not in _AZURE_SCHEMES)


def _has_sas(parts: SplitResult) -> bool:
    on_azure = parts.scheme == "https" and (parts.hostname or "").endswith(_AZURE_HOSTS)
    return (on_azure or parts.scheme in _AZURE_SCHEMES) and "sig" in parse_qs(parts.query)


class Remote:
    threads, call_bytes = 32, 0

    def __init__(self, url: str, options: Mapping[str, Any], retries: int | None) -> None:
        from_extra("obstore", "remote")
        parts, self._url, self._retries = urlsplit(_checked(url)), public_url(url), retries
        if "retry_config" in options:
            raise ArgumentError("retry_config is not used, since whole reads are retried here. Pass retries=.")
        options = {**options.get("config", {}), **{name: v for name, v in options.items() if name != "config"}}
        secret = {name: value for name, value in options.items() if not is_public(name, value)}
        if _has_user(parts):
            pair = unquote(parts.username or ""), unquote(parts.password or "")
            if parts.scheme.startswith("http"):
                header = {"Authorization": f"Basic {base64.b64encode(':'.join(pair).encode()).decode()}"}
                secret["client_options"] = {"default_headers": header, **secret.get("client_options", {})}
            else:
                secret.update(access_key_id=pair[0], secret_access_key=pair[1])
        if _has_sas(parts):
            # obstore drops an Azure URL's query, and would prefer a key from the environment.
            secret = {"sas_key": parts.query, "credential_type": "sas_token", **secret}
        self._options = {name: value for name, value in options.items() if name not in secret}
        self._credentials = Credentials(secret, parts.query)
        self._client = PerProcess[tuple[Any, Retries]]()

    def place(self, name: str) -> str:
        return f"{self._url}/{name}"

    def whole(self, name: str) -> bytes:
        fetched: list[bytes] = []
        # On a thread, since obstore does not return for Ctrl-C.
        run_parallel([lambda: fetched.append(bytes(self._get(name, None).content))], 1)
        # A store serves a file as it was uploaded, which may be with Content-Encoding: gzip.
        with suppress(gzip.BadGzipFile, EOFError, zlib.error):
            return gzip.decompress(fetched[0])
        return fetched[0]

    def read(self, name: str, size: int, runs: Runs) -> Iterator[None]:
        for start, out in runs:
            content, found = self._get(name, (start, start + len(out)))
            check_size(self.place(name), found, size)
            # NumPy lets go of the GIL while it copies.
            np.asarray(out)[:] = np.frombuffer(content, np.uint8)
            yield

    def _connect(self) -> tuple[Any, Retries]:
        secret, query = self._credentials.reveal()
        url = f"{self._url}?{query}" if query else self._url
        return client.connect(url, {**self._options, **secret}), Retries(self._retries)

    def _get(self, name: str, span: Span) -> Answer:
        connection, retries = self._client.get(self._connect)
        outcome, attempts = retries.run(lambda: connection.get(name, span))
        if isinstance(outcome, Answer):
            return outcome
        place = self.place(name)
        if outcome.status == 404:
            raise Missing(f"{place} is missing.")
        if outcome.status == 416:
            raise DataError(f"{place} is shorter than the manifest says. Copy it again.")
        if outcome.status in (401, 403):
            hint = " A pickle holds none, so set them in the environment." * self._credentials.lost
            raise DataError(f"{place}: access is denied (HTTP {outcome.status}). Check the credentials.{hint}")
        kind = Unavailable if outcome.may_pass else DataError
        raise kind(f"{place} could not be read in {attempts} attempt(s): {outcome.cause}.")
