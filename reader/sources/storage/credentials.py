"""Secrets that stay out of pickles, which people save as checkpoints, but still reach child processes."""

import secrets
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

_alive: "weakref.WeakValueDictionary[str, Credentials]" = weakref.WeakValueDictionary()


class Credentials:
    def __init__(self, options: dict[str, Any], query: str, *, lost: bool = False) -> None:
        self._options, self._query, self.lost = options, query, lost
        self._token = secrets.token_hex(8)
        _alive[self._token] = self

    def reveal(self) -> tuple[dict[str, Any], str]:
        """The secret options, and the URL's query."""
        return self._options, self._query

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._token, bool(self._options or self._query))


def _find(token: str, had_any: bool) -> Credentials:
    return _alive.get(token) or Credentials({}, "", lost=had_any)


ForkingPickler.register(Credentials, lambda credentials: (Credentials, credentials.reveal()))
