"""The result of one request. A client's own messages are never passed on, since they may quote a credential."""

import re
from typing import Any, NamedTuple, TypeAlias

Span: TypeAlias = tuple[int, int] | None
"""A range of bytes, or the whole file."""

_CAUSES = {
    "timed ?out|kind: Timeout": "the server did not answer in time",
    "certificate": "the server's certificate is not trusted",
    "dns error|lookup|gaierror": "the host's name is unknown",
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
    retry_after: float = 0.0
    """In seconds."""

    @property
    def throttled(self) -> bool:
        return self.status in (429, 503)


IGNORES_RANGES = Failure("the server ignores Range requests", may_pass=False)
NO_LENGTH = Failure("the server sends no Content-Length. Store the files without a Content-Encoding", may_pass=False)


def checked(answer: Answer, span: Span, encoding: str | None) -> Answer | Failure:
    if span and encoding and "gzip" in encoding.lower():
        return Failure("the server compresses the shards. Serve them without a Content-Encoding", may_pass=False)
    if span and answer.size >= span[1] and len(answer.content) != span[1] - span[0]:
        return Failure("the answer had the wrong length")
    return answer


def from_status(status: int, retry_after: float = 0.0) -> Failure:
    return Failure(f"HTTP {status}", status, status >= 500 or status in (408, 429), retry_after)


def from_message(text: str) -> Failure:
    causes = (cause for pattern, cause in _CAUSES.items() if re.search(pattern, text, re.IGNORECASE))
    return Failure(next(causes, "the connection was dropped"))
