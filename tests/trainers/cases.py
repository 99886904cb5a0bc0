"""The table of training runs. Each is run whole, and then resumed from each way of stopping."""

from typing import NamedTuple

EPOCHS = 3


class Case(NamedTuple):
    trainer: str
    data: str
    validates: bool = False
    accumulates: int = 1
    option: str = ""
    rows: int = 13
    batch_size: int = 2

    def __str__(self):
        return "-".join(map(str, self))


def _grid(trainer, *kinds):
    return [Case(trainer, data, *settings) for data in kinds for settings in ((False, 1), (True, 2))]


CASES = [
    *_grid("lightning", "reader", "reader of sequences", "items"),
    Case("lightning", "sequences", True, 2),
    Case("lightning", "source"),
    Case("lightning", "tuples", True),
    Case("lightning", "stream", True),
    Case("lightning", "stateful stream"),
    Case("lightning", "own sampler", True),
    Case("lightning", "reader of sequences", True, option="twice an epoch"),
    Case("lightning", "items", True, option="reloaded"),
    Case("lightning", "reader", option="estimated steps"),
    Case("lightning", "reader", True, option="64-true"),
    *_grid("trainer", "items", "sequences"),
    Case("trainer", "source", True),
    Case("trainer", "own sampler", True),
    Case("trainer", "items", True, option="counts tokens"),
    *_grid("accelerate", "items", "sequences", "source"),
    Case("accelerate", "items", True, option="stateful"),
    Case("accelerate", "items", True, option="seedable"),
    Case("accelerate", "items", True, option="split", batch_size=6, rows=19),
    Case("accelerate", "items", True, option="dispatched", rows=24),
    Case("accelerate", "stream", rows=24),
    Case("accelerate", "stateful stream", option="stateful", rows=24),
    Case("lightning", "items", True, option="logs each step", rows=7, batch_size=1),
    # With batches of one, a rank can be left with no row for its last step.
    *(Case(trainer, "items", True, 2, rows=7, batch_size=1) for trainer in ("lightning", "trainer", "accelerate")),
]
