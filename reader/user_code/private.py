"""Lets an iterator of the user's draw from the global generators as if nobody else did."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from reader.user_code.generators import GlobalGenerator, global_generators, plain_state

Result = TypeVar("Result")


class PrivateGenerators:
    """Keeps its own continuation of each global generator that its calls have drawn from.

    A generator's first draws are taken from the caller's state. After that the two go their own ways.
    """

    def __init__(self) -> None:
        self._generators = global_generators()
        self._states: dict[str, Any] = {}
        self._origins: dict[str, bytes] = {}
        self._used: set[str] = set()
        self.at_start: dict[str, Any] = {}
        """The states from which the calls since `begin` can be repeated."""

    def begin(self) -> None:
        """Start a pass. If the caller's generator is back where ours began, the user has seeded it to start afresh."""
        for generator in self._generators:
            if self._origins.get(generator.name) == generator.mark():
                self.forget(generator.name)
            elif generator.name in self._used & self._states.keys():
                # The caller went on from this same state, so the next pass would repeat another loader's draws.
                state = self._states[generator.name]
                self._seed(generator, int.from_bytes(hashlib.sha256(repr(plain_state(state)).encode()).digest()[:8]))
        self._used.clear()
        self.at_start = dict(self._states)

    def forget(self, name: str) -> None:
        self._states.pop(name, None)
        self._origins.pop(name, None)

    def seed(self, seed: int) -> None:
        """Go on from this seed, and no longer from anything of the caller's."""
        for generator in self._generators:
            self._seed(generator, seed)

    def _seed(self, generator: GlobalGenerator, seed: int) -> None:
        callers = generator.saved()[1]
        generator.seed(seed)
        self._states[generator.name] = generator.get_state()
        generator.set_state(callers)

    def state(self, names: set[str]) -> dict[str, Any]:
        """The states for the coming calls. Those of `names` that are still the caller's are taken over now."""
        for generator in self._generators:
            if generator.name in names and generator.name not in self._states:
                self._states[generator.name] = generator.get_state()
        return {name: plain_state(state) for name, state in self._states.items()}

    def load(self, states: Mapping[str, Any]) -> None:
        self._states, self._origins, self._used = dict(states), {}, set()

    def call(self, function: Callable[[], Result]) -> Result:
        callers, marks = [generator.saved() for generator in self._generators], []
        for generator, (mark, _) in zip(self._generators, callers):
            if generator.name in self._states:
                generator.set_state(self._states[generator.name])
                mark = generator.mark()
            marks.append(mark)
        try:
            return function()
        finally:
            for generator, saved, mark in zip(self._generators, callers, marks):
                self._swap_back(generator, saved, moved=generator.mark() != mark)

    def _swap_back(self, generator: GlobalGenerator, callers: tuple[bytes, Any], *, moved: bool) -> None:
        name, is_ours = generator.name, generator.name in self._states
        if moved:
            self._states[name] = generator.get_state()
            self._used.add(name)
        if is_ours:
            generator.set_state(callers[1])
        elif moved:
            self._origins[name], self.at_start[name] = callers
