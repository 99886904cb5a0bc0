"""From whatever a loader yields to ids, and to what is wrong with the rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reader.support.dtypes import float_dtype
from reader.testing import arrays
from reader.testing.cases import Case
from reader.testing.data import WIDTH, feature_ids, true_features
from reader.testing.sequences import Unpacked, bounds_of, unpack
from reader.testing.trace import Ids, Pass

_KEYS = ("features", "labels", "noise")


class WrongForm(Exception):
    """What was returned or yielded is no loader or minibatch."""


class Batch(NamedTuple):
    """Copied to the host on receipt."""

    features: NDArray[Any]
    labels: NDArray[Any] | None
    noise: NDArray[Any] | None
    wrong_dtype: str
    traits: set[str]
    sequences: Unpacked | None = None


def parts(minibatch: Any, *, labelled: bool) -> list[Any]:
    """Features, labels and noise as they were yielded, with None for any that is absent."""
    if isinstance(minibatch, Mapping):
        found = [minibatch.get(key) for key in _KEYS] if minibatch else [[], [], None]
        form = f"a mapping with the keys {list(minibatch)}"
    elif isinstance(minibatch, tuple | list) and (labelled or isinstance(minibatch, tuple) or len(minibatch) == 1):
        found = [*(minibatch or ([], [])), None, None][:3] if len(minibatch) <= 3 else [None] * 3
        form = f"a {type(minibatch).__name__} of {len(minibatch)} items"
    else:
        found, form = [minibatch, None, None], f"a {type(minibatch).__name__}"
    if found[0] is None or (labelled and found[1] is None):
        raise WrongForm(f"a minibatch is {form}")
    return found


def copy_batch(minibatch: Any, case: Case, *, labelled: bool) -> Batch:
    found = parts(minibatch, labelled=labelled)
    typed, unpacked = found[0], None
    try:
        if case.sequences:
            bounds = bounds_of(minibatch, found[2])
            unpacked = unpack(found[0], bounds, case.samples)
            if isinstance(typed, list | tuple):
                typed = max(typed, key=lambda item: _wrong_dtype("", item, case.dtype), default=typed)
            found = [unpacked.rows, found[1], found[2] if bounds is None or isinstance(minibatch, Mapping) else None]
        features, labels, noise = (None if part is None else arrays.host_copy(part) for part in found)
    except (ValueError, TypeError) as error:
        raise WrongForm(f"a minibatch's parts are not arrays ({error})") from None
    if features is None or any(part is not None and part.dtype.kind in "OUS" for part in (features, labels)):
        raise WrongForm("a minibatch's features or labels are not numbers")
    traits = {"gpu"} if arrays.is_on_gpu(typed) and not unpacked else set()
    wrong = _wrong_dtype("features", typed, case.dtype)
    if labels is not None and _is_one_hot(labels, case):
        labels = labels.argmax(1)
        traits.add("one_hot")
    elif labels is not None and not labels.ndim:
        labels, wrong = labels.reshape(1), wrong or "the labels of a minibatch of one row have lost their axis"
    elif labels is not None:
        labels, wrong = labels.reshape(-1), wrong or _wrong_dtype("labels", found[1], "int64")
    if unpacked and labels is not None and len(labels) == len(unpacked.starts):
        labels = labels[unpacked.starts]
    return Batch(features, labels, noise, wrong if features.size else "", traits, unpacked)


def _is_one_hot(labels: NDArray[Any], case: Case) -> bool:
    # With one class, a row of one 1 could also be the label 1, but no sample has that.
    return labels.ndim == 2 and (labels.shape[1] > 1 or case.samples == 1) and bool((labels.sum(1) == 1).all())


def _wrong_dtype(name: str, part: Any, wanted: str) -> str:
    found = arrays.dtype_name(part)
    # JAX narrows 64-bit types unless it is told not to.
    if found in (None, wanted) or (arrays.framework(part).startswith("jax") and found == wanted.replace("64", "32")):
        return ""
    return f"the {name} are {found}, not {wanted}"


def decode(batches: list[Batch], case: Case) -> Pass:
    seen = Pass([], np.zeros(0, np.int64), traits=batches[0].traits if batches else set())
    rows, labels = [], []
    for step, batch in enumerate(batches, 1):
        features, count = batch.features, len(batch.features) if batch.features.ndim and batch.features.size else 0
        if features.size != count * WIDTH:
            seen.altered = (
                seen.altered or f"minibatch {step} has features of shape {features.shape}, not (rows, {WIDTH})"
            )
            count = count if batch.labels is None else len(batch.labels)
            features = np.full((count, WIDTH), np.nan)
        labelled = batch.labels is not None and len(batch.labels) == count
        if batch.labels is not None and not labelled:
            seen.misaligned = seen.misaligned or f"minibatch {step} has {count} rows but {len(batch.labels)} labels"
        seen.altered = seen.altered or batch.wrong_dtype
        seen.sizes.append(count)
        if batch.sequences:
            seen.lengths.append(batch.sequences.lengths)
            seen.broken = seen.broken or (batch.sequences.broken and f"minibatch {step}, {batch.sequences.broken}")
        if count:
            rows.append(features.reshape(count, WIDTH))
            labels.append(batch.labels if labelled and batch.labels is not None else np.full(count, np.nan))
    if rows:
        with np.errstate(invalid="ignore", over="ignore"):
            _identify(seen, np.concatenate(rows), np.concatenate(labels), case)
        noises = [batch.noise for batch, size in zip(batches, seen.sizes) if size and batch.noise is not None]
        if len(noises) == len(rows):
            # One draw for a whole minibatch counts as that draw for each of its rows.
            seen.noise = np.concatenate([_first_draws(noise, len(part)) for noise, part in zip(noises, rows)])
    return seen


def _first_draws(noise: NDArray[Any], count: int) -> NDArray[Any]:
    return np.resize(noise, count) if noise.size < count else noise.reshape(count, -1)[:, 0]


def _valid(numbers: NDArray[Any], samples: int) -> Ids:
    return np.where((numbers >= 0) & (numbers < samples) & (numbers == np.floor(numbers)), numbers, -1).astype(np.int64)


def _identify(seen: Pass, rows: NDArray[Any], labels: NDArray[Any], case: Case) -> None:
    truth = true_features(case.samples).astype(float_dtype("dtype", case.dtype), copy=False)
    by_row = _valid(feature_ids(rows), case.samples)
    by_label = _valid(labels.astype(np.float64) - case.first_label, case.samples)
    intact = (rows == truth[by_row]).all(axis=1) & (by_row >= 0)
    seen.ids = np.where(intact | (by_label < 0), by_row, by_label)
    if not intact.all():
        at = int(intact.argmin())
        wanted = f"not {truth[seen.ids[at]].tolist()}" if seen.ids[at] >= 0 else "which is no sample's"
        seen.altered = seen.altered or f"row {at} is {rows[at].tolist()}, {wanted}"
    if (unknown := (by_label < 0) & (labels == labels)).any():
        at = int(unknown.argmax())
        seen.altered = seen.altered or f"row {at} has the label {labels[at]}, not {seen.ids[at] + case.first_label}"
    if (apart := intact & (by_label >= 0) & (by_label != by_row) & (case.first_label == 0)).any():
        at = int(apart.argmax())
        seen.misaligned = (
            seen.misaligned
            or f"row {at} has the features of sample {by_row[at]} and the label of sample {by_label[at]}"
        )
