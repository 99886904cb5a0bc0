"""`audit`: what can be told of a loader that is already built on real data."""

from collections.abc import Callable

from reader.errors import FactoryError
from reader.support.arguments import whole_number
from reader.testing.audit.analysis import ENDLESS_FACTOR, Analysis
from reader.testing.audit.fingerprints import Selector, read_epoch
from reader.testing.audit.report import Audit
from reader.testing.common.loaders import Loader, length_of


def audit(
    loader: Loader,
    epochs: int = 2,
    *,
    validation: Loader | None = None,
    key: Selector | None = None,
    label: Selector | None = None,
    samples: int | None = None,
    shuffled: bool | None = None,
    before_epoch: Callable[[int], None] | None = None,
    max_steps: int | None = None,
) -> Audit:
    """Read a loader, or a list with one for each rank. docs/checking.md describes every option."""
    loaders = _as_ranks(loader)
    read = []
    for epoch in range(whole_number("epochs", epochs, 1)):
        if before_epoch:
            before_epoch(epoch)
        read.append([read_epoch(item, key, label, max_steps or _step_limit(item)) for item in loaders])
    if not any(len(item.rows) for item in read[0]):
        raise FactoryError("The loader gave no rows. A minibatch is an array, or a tuple or mapping of arrays.")
    validation_epochs = (
        []
        if validation is None
        else [read_epoch(item, key, label, max_steps or _step_limit(item)) for item in _as_ranks(validation)]
    )
    one_shot = any(hasattr(item, "__next__") for item in loaders) and not any(item.sizes for item in read[-1])
    analysis = Analysis(
        read[:1] if one_shot else read, validation_epochs, samples, shuffled, capped=max_steps is not None
    )
    return Audit(read, list(analysis.observations()))


def _as_ranks(loader: Loader) -> list[Loader]:
    def is_loader(item: object) -> bool:
        if isinstance(item, list):  # Of minibatches, unless it is itself one.
            return all(isinstance(part, tuple | dict) for part in item)
        return hasattr(item, "__iter__") and not isinstance(item, tuple | dict | str) and not hasattr(item, "shape")

    if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
        raise FactoryError(
            f"audit takes a loader to iterate over, not a {type(loader).__name__}. For a factory, use check."
        )
    return list(loader) if isinstance(loader, list | tuple) and loader and all(map(is_loader, loader)) else [loader]


def _step_limit(loader: Loader) -> int | None:
    length = length_of(loader)
    return None if length is None else ENDLESS_FACTOR * length + 100
