"""When to ask a server again, and when to give up."""

import random
from collections.abc import Callable
from concurrent.futures import CancelledError
from itertools import count
from time import monotonic

from reader.execution.cancelling import CancelEvent, cancellation
from reader.sources.storage.answers import Answer, Failure

_USUAL_RETRIES = 6
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10.0
_THROTTLED_PATIENCE_S, _LONGEST_RETRY_AFTER_S = 300.0, 900.0
# Ranks must not all come back at the same moment. The global generator belongs to the user.
_JITTER = random.SystemRandom()


class Retries:
    """One for all of a source's threads, so that a `Retry-After` holds them all back."""

    def __init__(self, most: int | None) -> None:
        self._most, self._not_before = most, monotonic()

    def run(self, request: Callable[[], Answer | Failure]) -> tuple[Answer | Failure, int]:
        """The last outcome, and the number of attempts."""
        began, faults = monotonic(), 0
        for attempts in count(1):
            while (rest := self._not_before - monotonic()) > 0:
                _sleep(rest)
            outcome = request()
            if isinstance(outcome, Answer) or not outcome.may_pass:
                break
            if outcome.retry_after > _LONGEST_RETRY_AFTER_S:
                cause = f"{outcome.cause}, and the server asks for a wait of {outcome.retry_after:.0f} s"
                return outcome._replace(cause=cause), attempts
            if outcome.retry_after:
                self._not_before = max(self._not_before, monotonic() + outcome.retry_after * _JITTER.uniform(1, 1.1))
            # A server that throttles is alive, so by default that is limited by time and not by count.
            if outcome.throttled and self._most is None:
                if monotonic() - began >= _THROTTLED_PATIENCE_S:
                    break
            elif (faults := faults + 1) > (_USUAL_RETRIES if self._most is None else self._most):
                break
            _sleep(min(_FIRST_PAUSE_S * 2 ** min(attempts - 1, 30), _LONGEST_PAUSE_S) * _JITTER.uniform(0.5, 1))
        return outcome, attempts


def _sleep(seconds: float) -> None:
    if (cancellation.get() or CancelEvent()).wait(seconds):
        raise CancelledError
