"""This module turns the minibatches that a loader yields into sample ids, and notes what is wrong with them."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reader.support.dtypes import float_dtype
from reader.testing.common import arrays
from reader.testing.harness.case import Case
from reader.testing.harness.defects import Defect, DefectKind
from reader.testing.harness.options import Selector
from reader.testing.harness.sequences import Unpacked, bounds_of, unpack
from reader.testing.harness.synthetic_data import FEATURE_COUNT, feature_ids, features_of
from reader.testing.harness.trace import EpochRecord, Ids

_KEYS = ("features", "labels", "noise")


class LoaderFormatError(Exception):
    """The factory did not return a loader, or the loader did not yield a minibatch."""


class HostBatch(NamedTuple):
    """This is a copy of a minibatch in NumPy arrays, made as soon as the loader yields it."""

    features: NDArray[Any]
    labels: NDArray[Any] | None
    noise: NDArray[Any] | None
    type_defect: Defect | None
    capabilities: set[str]
    sequences: Unpacked | None = None


def renamed(minibatch: Any, keys: Mapping[str, Selector]) -> Any:
    """Return the minibatch with its parts under our names. `keys` picks those that are elsewhere, or not wanted."""
    if not keys or (isinstance(minibatch, Sized) and not len(minibatch)):
        return minibatch
    parts = dict(minibatch if isinstance(minibatch, Mapping) else {})
    parts.update(zip(_KEYS, minibatch) if isinstance(minibatch, tuple | list) else ())
    for name, key in keys.items():
        try:
            parts[name] = None if key is None else key(minibatch) if callable(key) else minibatch[key]
        except (LookupError, TypeError, AttributeError) as error:
            raise LoaderFormatError(f"keys[{name!r}] picks no part of a minibatch ({error!r})") from None
    return {name: part for name, part in parts.items() if part is not None}


def split_minibatch(minibatch: object, *, labelled: bool) -> list[Any]:
    """Return the features, labels and noise as they were yielded, with None for any that is absent."""
    if isinstance(minibatch, Mapping):
        found = [minibatch.get(key) for key in _KEYS] if minibatch else [[], [], None]
        form = f"a mapping with the keys {list(minibatch)}. Say which are the features and the labels with keys="
    elif isinstance(minibatch, tuple | list) and (labelled or isinstance(minibatch, tuple) or len(minibatch) == 1):
        found = [*(minibatch or ([], [])), None, None][:3] if len(minibatch) <= 3 else [None] * 3
        form = f"a {type(minibatch).__name__} of {len(minibatch)} items"
    else:
        found, form = [minibatch, None, None], f"a {type(minibatch).__name__}"
    if found[0] is None or (labelled and found[1] is None):
        raise LoaderFormatError(f"a minibatch is {form}")
    return found


def copy_batch(minibatch: object, case: Case, *, labelled: bool) -> HostBatch:
    found = split_minibatch(minibatch, labelled=labelled)
    raw_features, unpacked = found[0], None
    try:
        if case.sequences:
            bounds = bounds_of(minibatch, found[2])
            unpacked = unpack(found[0], bounds, case.samples)
            if isinstance(raw_features, list | tuple):
                raw_features = max(
                    raw_features, key=lambda item: _unexpected_dtype(item, case.dtype) or "", default=raw_features
                )
            found = [unpacked.rows, found[1], found[2] if bounds is None or isinstance(minibatch, Mapping) else None]
        features, labels, noise = (None if part is None else arrays.host_copy(part) for part in found)
    except (ValueError, TypeError) as error:
        raise LoaderFormatError(f"a minibatch's parts are not arrays ({error})") from None
    if features is None or any(part is not None and part.dtype.kind in "OUS" for part in (features, labels)):
        raise LoaderFormatError("a minibatch's features or labels are not numbers")
    capabilities = {"gpu"} if arrays.is_on_gpu(raw_features) and not unpacked else set()
    capabilities |= {"third_item"} if noise is not None and not isinstance(minibatch, Mapping) else set()
    wrong = _wrong_dtype("features", raw_features, case.dtype)
    if labels is not None and _is_one_hot(labels, case):
        labels = labels.argmax(1)
        capabilities.add("one_hot")
    elif labels is not None and not labels.ndim:
        labels, wrong = labels.reshape(1), wrong or Defect(DefectKind.SQUEEZED_LABELS)
    elif labels is not None:
        labels, wrong = labels.reshape(-1), wrong or _wrong_dtype("labels", found[1], "int64")
    if unpacked and labels is not None and len(labels) == len(unpacked.starts):
        labels = labels[unpacked.starts]
    return HostBatch(features, labels, noise, wrong if features.size else None, capabilities, unpacked)


def _is_one_hot(labels: NDArray[Any], case: Case) -> bool:
    # With one class, a row of one 1 could also be the label 1, but no sample has that.
    return labels.ndim == 2 and (labels.shape[1] > 1 or case.samples == 1) and bool((labels.sum(1) == 1).all())


def _unexpected_dtype(part: object, expected: str) -> str | None:
    """Return the name of the part's dtype if it is not acceptable as `expected`."""
    found = arrays.dtype_name(part)
    # JAX narrows 64-bit types unless it is told not to.
    narrowed = arrays.framework(part).startswith("jax") and found == expected.replace("64", "32")
    return None if found == expected or narrowed else found


def _wrong_dtype(name: str, part: object, expected: str) -> Defect | None:
    found = _unexpected_dtype(part, expected)
    return None if found is None else Defect(DefectKind.WRONG_DTYPE, part=name, found=found, expected=expected)


def decode(batches: list[HostBatch], case: Case) -> EpochRecord:
    """Return the ids and sizes of the minibatches, with the first defect of each type."""
    record = EpochRecord([], np.zeros(0, np.int64), capabilities=batches[0].capabilities if batches else set())
    rows, labels = [], []
    for step, batch in enumerate(batches, 1):
        features, count = batch.features, len(batch.features) if batch.features.ndim and batch.features.size else 0
        if features.size != count * FEATURE_COUNT:
            record.value_defect = record.value_defect or Defect(
                DefectKind.WRONG_SHAPE, step=step, shape=features.shape, columns=FEATURE_COUNT
            )
            count = count if batch.labels is None else len(batch.labels)
            features = np.full((count, FEATURE_COUNT), np.nan)
        labelled = batch.labels is not None and len(batch.labels) == count
        if batch.labels is not None and not labelled:
            record.alignment_defect = record.alignment_defect or Defect(
                DefectKind.LABEL_COUNT, step=step, rows=count, labels=len(batch.labels)
            )
        record.value_defect = record.value_defect or batch.type_defect
        record.sizes.append(count)
        if batch.sequences:
            record.lengths.append(batch.sequences.lengths)
            record.sequence_defect = record.sequence_defect or (
                batch.sequences.sequence_defect and f"minibatch {step}, {batch.sequences.sequence_defect}"
            )
        if count:
            rows.append(features.reshape(count, FEATURE_COUNT))
            labels.append(batch.labels if labelled and batch.labels is not None else np.full(count, np.nan))
    if rows:
        with np.errstate(invalid="ignore", over="ignore"):
            _identify_rows(record, np.concatenate(rows), np.concatenate(labels), case)
        noises = [batch.noise for batch, size in zip(batches, record.sizes) if size and batch.noise is not None]
        if len(noises) == len(rows):
            # One draw for a whole minibatch counts as that draw for each of its rows.
            record.noise = np.concatenate([_first_draws(noise, len(part)) for noise, part in zip(noises, rows)])
    return record


def _first_draws(noise: NDArray[Any], count: int) -> NDArray[Any]:
    return np.resize(noise, count) if noise.size < count else noise.reshape(count, -1)[:, 0]


def _valid_ids(numbers: NDArray[Any], samples: int) -> Ids:
    return np.where((numbers >= 0) & (numbers < samples) & (numbers == np.floor(numbers)), numbers, -1).astype(np.int64)


def _identify_rows(record: EpochRecord, rows: NDArray[Any], labels: NDArray[Any], case: Case) -> None:
    expected = features_of(case).astype(float_dtype("dtype", case.dtype), copy=False)
    by_row = _valid_ids(feature_ids(rows), case.samples)
    by_label = _valid_ids(labels.astype(np.float64) - case.first_label, case.samples)
    if case.duplicates:  # Only their labels tell equal rows apart.
        by_row = np.where((by_label >= 0) & (rows == expected[by_label]).all(axis=1), by_label, by_row)
    intact = (rows == expected[by_row]).all(axis=1) & (by_row >= 0)
    record.ids = np.where(intact | (by_label < 0), by_row, by_label)
    if not intact.all():
        at = int(intact.argmin())
        # The values are kept as text so that two rows with a NaN in the same place compare equal.
        sample, found = record.ids[at], str(rows[at].tolist())
        record.value_defect = record.value_defect or (
            Defect(DefectKind.WRONG_FEATURES, row=at, found=found, expected=expected[sample].tolist())
            if sample >= 0
            else Defect(DefectKind.UNKNOWN_FEATURES, row=at, found=found)
        )
    if (unknown := (by_label < 0) & (labels == labels)).any():
        at = int(unknown.argmax())
        record.value_defect = record.value_defect or Defect(
            DefectKind.WRONG_LABEL, row=at, found=labels[at], expected=record.ids[at] + case.first_label
        )
    if (mismatched := intact & (by_label >= 0) & (by_label != by_row) & (case.first_label == 0)).any():
        at = int(mismatched.argmax())
        record.alignment_defect = record.alignment_defect or Defect(
            DefectKind.LABEL_OF_OTHER_SAMPLE, row=at, features_of=by_row[at], label_of=by_label[at]
        )
