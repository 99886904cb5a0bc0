"""This module puts the audit's questions to what was read."""

import dataclasses
from collections.abc import Iterator

from reader.testing.audit import randomness, ranks, sampling
from reader.testing.audit.leaks import find_leak
from reader.testing.audit.reading import Reading
from reader.testing.audit.report import Observation

ENDLESS_FACTOR = 10
# Augmentation and padding hide equal rows from fingerprints, so finding none proves nothing for these.
_NEED_STABLE_ROWS = ("repeats", "order", "ranks")


def doubted(observation: Observation, reading: Reading, advice: str = "") -> Observation:
    """Return the observation, or "unknown" if it rests on fingerprints that change from epoch to epoch."""
    is_doubtful = observation.name == "epochs" or (observation.name in _NEED_STABLE_ROWS and observation.status == "ok")
    if reading.indexed or not reading.distortion or not is_doubtful:
        return observation
    return Observation(observation.name, "unknown", f"{reading.distortion} {advice}".strip(), observation.count)


@dataclasses.dataclass(frozen=True)
class Questions:
    """The options of `audit` that bear on its verdicts."""

    epochs: int
    samples: int | None
    shuffled: bool | None
    is_capped: bool

    def answers(self, reading: Reading, validation: Reading | None) -> Iterator[Observation]:
        if not reading.complete and not self.is_capped:
            yield Observation("ending", "problem", f"An epoch went on for over {ENDLESS_FACTOR} times its len.")
        for found in filter(None, self._observe(reading, validation)):
            observation = doubted(found, reading, "Pass key= to pick an id.")
            yield dataclasses.replace(
                observation, essential=observation.essential or self._is_main(observation.name, reading)
            )

    def _is_main(self, name: str, reading: Reading) -> bool:
        """What the caller's own options put out of reach is not asked."""
        if name == "epochs":
            return self.epochs > 1 and not self.is_capped
        if name == "order":
            return self.epochs > 1 and self.shuffled is not False
        return name == "repeats" or (name == "ranks" and not ranks.is_padded(reading))

    def _observe(self, reading: Reading, validation: Reading | None) -> Iterator[Observation | None]:
        yield sampling.repeats(reading, self.samples)
        yield sampling.same_samples(reading, self.samples)
        yield sampling.coverage(reading)
        for random in (
            randomness.order(reading, "Call set_epoch from before_epoch=, or if meant pass shuffled=False."),
            randomness.class_mix(reading),
            randomness.draws(reading),
        ):
            if random and random.status == "problem" and self.shuffled is False:
                yield dataclasses.replace(random, status="ok", text=f"{random.text.partition('. ')[0].rstrip('.')}.")
            else:
                yield random
        if reading.ranks > 1:
            # Padding does no harm while other rows take the turn in each epoch.
            yield ranks.shares(reading, counts_padding=self.shuffled is False or randomness.keeps_order(reading))
            yield ranks.steps(reading)
        if validation:
            yield find_leak(reading, validation).observation
        if self.samples is not None:
            yield sampling.count(reading, self.samples)
