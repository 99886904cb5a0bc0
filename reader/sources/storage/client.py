"""Requests through obstore. Its runtime does not survive a fork, so a forked child makes them in a helper process."""

import os
import re
import secrets
import subprocess
import sys
import threading
from functools import cached_property
from multiprocessing.managers import BaseManager
from typing import Any

from reader.errors import ArgumentError
from reader.sources.storage import answers
from reader.sources.storage.answers import Answer, Failure, Span
from reader.sources.storage.links import links_to
from reader.sources.storage.plain_http import PlainHttp
from reader.support.extras import from_extra
from reader.support.forks import PerProcess


class Client:
    """Makes requests through obstore, or through urllib while the server throttles or states no length."""

    def __init__(self, url: str, options: dict[str, Any], *, copies: bool = False) -> None:
        self._obstore, self._copies = from_extra("obstore", "remote"), copies
        # Plain HTTP is used only where a URL or an endpoint says so.
        self._settings = {"allow_http": True, **options.pop("client_options", {})}
        self._throttled = self._sends_chunks = False
        try:
            self._store = self._obstore.store.from_url(
                url, client_options=self._settings, retry_config={"max_retries": 0}, **options
            )
            self._link = links_to(self._store)
            return
        except (self._obstore.exceptions.BaseError, TypeError, ValueError):
            pass  # Raised below, so that the client's error is not attached.
        raise ArgumentError(
            f"The URL's scheme or one of the options {sorted(options)} is not accepted. Give an s3, gs, az, "
            "http or https URL, and options of obstore.store.from_url."
        )

    def get(self, name: str, span: Span) -> Answer | Failure:
        if self._sends_chunks and span:
            return self._by_urllib(name, span)
        outcome = self._by_urllib(name, span) if self._throttled else None
        # A store may refuse a signed URL and yet serve obstore, so only obstore's refusal counts.
        if outcome is None or (isinstance(outcome, Failure) and not (outcome.throttled or outcome.retry_after)):
            outcome = self._by_obstore(name, span)
        if outcome is answers.NO_LENGTH and self._link:
            self._sends_chunks |= bool(span)
            outcome = self._by_urllib(name, span)
        self._throttled = bool(self._link) and isinstance(outcome, Failure) and outcome.throttled
        return outcome

    def _by_obstore(self, name: str, span: Span) -> Answer | Failure:
        try:
            response = self._store.get(name, options={"range": span} if span else {})
            size, encoding = response.meta["size"], response.attributes.get("Content-Encoding")
            content = response.bytes()
        except (self._obstore.exceptions.BaseError, OSError, ValueError) as error:
            return _failure(error)
        return answers.checked(Answer(bytes(content) if self._copies else content, size), span, encoding)

    def _by_urllib(self, name: str, span: Span) -> Answer | Failure:
        assert self._link
        try:
            return self._plain_http.get(self._link(name), span)
        except (self._obstore.exceptions.BaseError, OSError, ValueError) as error:
            return _failure(error)

    @cached_property
    def _plain_http(self) -> PlainHttp:
        """Return the urllib client, which is made on first use since loading certificates is slow."""
        return PlainHttp(self._settings)


def _failure(error: Exception) -> Failure:
    text = str(error)
    if isinstance(error, FileNotFoundError):
        return answers.from_status(404)
    if re.search("NotPartial|RangeNotSupported", text):
        return answers.IGNORES_RANGES
    if found := re.search(r"status code: (\d{3})", text):
        return answers.from_status(int(found[1]))
    return answers.NO_LENGTH if "MissingContentLength" in text else answers.from_message(text)


class _Helper(BaseManager):
    """Gives each calling thread a connection and a thread of its own."""


_Helper.register("Client", Client)
_forked_after_use = False
_helper = PerProcess[tuple[Any, "subprocess.Popen[bytes]"]]()
_starting = threading.Lock()


def _note_fork() -> None:
    global _forked_after_use, _starting
    _forked_after_use, _starting = "obstore" in sys.modules, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def connect(url: str, options: dict[str, Any]) -> Any:
    if not _forked_after_use:
        return Client(url, options)
    with _starting:
        helper, _ = _helper.get(_start_helper)
    return helper.Client(url, options, copies=True)


def _start_helper() -> tuple[_Helper, subprocess.Popen[bytes]]:
    # Not by multiprocessing, which would import the user's script again, and which daemonic workers may not use.
    key = secrets.token_hex(16).encode()
    command = [sys.executable, "-c", f"from {__name__} import _serve; _serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    assert process.stdin and process.stdout
    process.stdin.write(key + b"\n")
    helper = _Helper(process.stdout.readline().decode().strip(), key)
    helper.connect()
    return helper, process


def _serve() -> None:
    server = _Helper(authkey=sys.stdin.buffer.readline().strip()).get_server()
    print(server.address, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.buffer.read()  # Until the process that it works for has ended.
