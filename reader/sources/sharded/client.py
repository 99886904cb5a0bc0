"""Requests through obstore. Its runtime does not survive a fork, so a forked child makes them in a helper process."""

import os
import re
import secrets
import subprocess
import sys
import threading
from multiprocessing.managers import BaseManager
from typing import Any, NamedTuple

from reader.errors import ArgumentError
from reader.support.extras import from_extra

_CAUSES = {
    "timed ?out|kind: Timeout": "the server did not answer in time",
    "certificate": "the server's certificate is not trusted",
    "dns error|lookup": "the host's name is unknown",
    "/latest/api/token|/latest/meta-data": "no credentials were found. Set them, or pass skip_signature=True",
    "redirect": "the server redirects. Check the region",
    "refused|connect error": "no connection could be made",
}


class Answer(NamedTuple):
    content: Any
    size: int
    """Of the whole file."""


class Failure(NamedTuple):
    cause: str
    status: int = 0
    may_pass: bool = True


class Client:
    def __init__(self, url: str, options: dict[str, Any], *, copies: bool = False) -> None:
        self._obstore, self._copies = from_extra("obstore", "remote"), copies
        # Plain HTTP is used only where a URL or an endpoint says so.
        settings = {"allow_http": True, **options.pop("client_options", {})}
        try:
            self._store = self._obstore.store.from_url(
                url, client_options=settings, retry_config={"max_retries": 0}, **options
            )
            return
        except (self._obstore.exceptions.BaseError, TypeError, ValueError):
            pass  # Raised below, so that the client's error is not attached.
        raise ArgumentError(
            f"The URL's scheme or one of the options {sorted(options)} is not accepted. Give an s3, gs, az, "
            "http or https URL, and options of obstore.store.from_url."
        )

    def get(self, name: str, span: tuple[int, int] | None) -> Answer | Failure:
        try:
            response = self._store.get(name, options={"range": span} if span else {})
            size, content = response.meta["size"], response.bytes()
        except (self._obstore.exceptions.BaseError, OSError, ValueError) as error:
            return _failure(error)
        if span and size >= span[1] and len(content) != span[1] - span[0]:
            return Failure("the answer had the wrong length")
        return Answer(bytes(content) if self._copies else content, size)


def _failure(error: Exception) -> Failure:
    text = str(error)
    if isinstance(error, FileNotFoundError):
        return Failure("", 404)
    if re.search("NotPartial|RangeNotSupported", text):
        return Failure("the server ignores Range requests", may_pass=False)
    if found := re.search(r"status code: (\d{3})", text):
        status = int(found[1])
        return Failure(f"HTTP {status}", status, status >= 500 or status in (408, 429))
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, text, re.IGNORECASE))
    return Failure(next(causes, "the connection was dropped"))


class _Helper(BaseManager):
    """Gives each calling thread a connection and a thread of its own."""


_Helper.register("Client", Client)
_forked_after_use = False
_helpers: dict[int, tuple[Any, subprocess.Popen[bytes]]] = {}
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
        if os.getpid() not in _helpers:
            _helpers[os.getpid()] = _start_helper()
    return _helpers[os.getpid()][0].Client(url, options, copies=True)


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
