"""The steps that decode, resample and colour pictures, and move their boxes."""

import math
from functools import partial

import numpy as np

from reader.backends.cpu import resampling
from reader.backends.cpu.gather import GEOMETRY_BLOCK_BYTES
from reader.backends.cpu.steps import Step, Workload, Workspace, filled
from reader.errors import DataError
from reader.sources.formats.pictures.column import PictureColumn, unequal_size
from reader.sources.ragged import Selection
from reader.support.dtypes import FLOAT32, FLOAT64, Array, Ids
from reader.transforms.image.ops import (
    RESAMPLED_TYPES,
    Colour,
    Decode,
    Downscale,
    Geometry,
    MoveBoxes,
    Warp,
    uniform_draws,
)

# Files are opened this many at a time, since their sizes are needed before any is decoded.
_OPEN_AT_ONCE = 128
_COUNTING = np.arange(_OPEN_AT_ONCE, dtype=np.int64)
# Copying such a picture takes less time than a call of its own does.
_FEW_PIXELS = 128 * 128


def _in_planes(rows: Array, channels_last: bool) -> Array:
    """A view of samples x planes x height x width x channels."""
    return rows[:, None, :, :, None] if rows.ndim == 3 else rows[:, None] if channels_last else rows[..., None]


class DecodeAndWarp(Step):
    """Resamples each file as soon as it is decoded, so that files of any size give one shape."""

    workload = Workload.DECODING

    def __init__(self, decode: Decode, warp: Warp | None) -> None:
        super().__init__((warp or decode).output)
        self._geometry, self._same_size_as = warp.geometry if warp else Geometry(), decode.same_size_as
        self._nearest = bool(warp and warp.nearest)

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        out = self.empty(len(work.counting))
        work.image_sizes[self.output.name] = np.empty((len(out), 2), np.int64)
        for column, rows, slots in parts:
            fill = partial(self._fill, column, rows, work.counting if slots is None else slots, out, work)
            work.in_parallel(fill, len(rows), _OPEN_AT_ONCE)
        return out

    def _fill(self, column: PictureColumn, rows: Ids, slots: Ids, out: Array, work: Workspace, part: slice) -> None:
        pictures, slots, wanted = [column.open(row) for row in rows[part].tolist()], slots[part], self.output.shape[:2]
        sizes = work.image_sizes[self.output.name][slots] = np.array([picture.size for picture in pictures])
        if self._same_size_as and (unlike := (sizes != work.image_sizes[self._same_size_as][slots]).any(1)).any():
            path = pictures[unlike.argmax()].path
            raise DataError(f"{path} is a mask of another size than its image. Resize one of them.")
        frames = self._geometry.frames(sizes, work.context.positions[slots], work.context.seed)
        results = frames.size[:, ::-1].astype(int)
        if (unlike := (results != wanted).any(1)).any():
            raise unequal_size(pictures[unlike.argmax()].path, results[unlike.argmax()].tolist(), wanted)
        resampler = resampling.Resampler(frames, out[:, None], nearest=self._nearest)
        if len({picture.size for picture in pictures}) == 1 and math.prod(pictures[0].size) <= _FEW_PIXELS:
            resampler.fill(np.array(list(map(column.decode, pictures)))[:, None], _COUNTING[: len(slots)], slots)
            return
        for index, picture in enumerate(pictures):
            resampler.fill(column.decode(picture)[None, None], _COUNTING[:1], slots[index:], index)


class WarpArrays(Step):
    """Resamples pictures that are in memory, straight from where they are stored."""

    workload, least_block_bytes = Workload.RESAMPLING, 14 << 20

    def __init__(self, op: Warp) -> None:
        super().__init__(op.output)
        self._op, dtype = op, op.input.dtype
        # The nearest pixel of a mask of any other type passes unchanged through a float that holds it.
        self._dtype = dtype if dtype.name in RESAMPLED_TYPES else FLOAT32 if dtype.itemsize <= 2 else FLOAT64

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        work.job.run()
        out = self.pool.empty((len(work.counting), *self.output.shape), self._dtype)[0]
        for images, rows, slots in parts:
            if not (images.flags.c_contiguous and images.flags.aligned and images.dtype == self._dtype):
                images, rows = np.ascontiguousarray(images[rows], self._dtype), work.counting[: len(rows)]
            images = _in_planes(images.reshape(len(images), *self._op.input.shape), self._op.channels_last)
            fill = partial(self._fill, images, rows, work.counting if slots is None else slots, out, work)
            work.in_parallel(fill, len(rows), len(rows))
        return out.astype(self.output.dtype, copy=False)

    def _fill(self, images: Array, rows: Ids, slots: Ids, out: Array, work: Workspace, part: slice) -> None:
        op, slots = self._op, slots[part]
        frames = op.geometry.frames_of(op.size, work.context.positions[slots], work.context.seed)
        resampler = resampling.Resampler(frames, _in_planes(out, op.channels_last), nearest=op.nearest)
        resampler.fill(images, rows[part], slots)


class Paint(Step):
    """Changes colours in place."""

    workload, least_block_bytes = Workload.RESAMPLING, GEOMETRY_BLOCK_BYTES

    def __init__(self, op: Colour) -> None:
        super().__init__(op.output)
        self._op, self.row_bytes = op, 0

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        op, rows = self._op, np.ascontiguousarray(filled(parts, work))
        draws = uniform_draws(work.context.positions, op.draws, work.context.seed, op.chain_index)
        planes = _in_planes(rows, op.channels_last)
        work.in_parallel(lambda part: op.paint(planes[part], draws[part]), len(rows), len(rows))
        return rows


class FollowWithBoxes(Step):
    """Moves boxes as their pictures were moved, and counts those that are left."""

    def __init__(self, op: MoveBoxes) -> None:
        super().__init__(op.output)
        self._op = op

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        op, boxes, context = self._op, filled(parts, work), work.context
        sizes = np.tile(op.size, (len(boxes), 1)) if op.size else work.image_sizes[op.leader]
        moved, count = op.geometry.frames(sizes, context.positions, context.seed).moved_boxes(boxes)
        if op.count:
            work.side_outputs[op.count.name] = count.astype(op.count.dtype).reshape(len(count), *op.count.shape)
        return moved.astype(self.output.dtype, copy=False)


class Shrink(Step):
    """Makes the small pictures for super-resolution."""

    def __init__(self, op: Downscale) -> None:
        super().__init__(op.output)
        self._op = op

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        rows = work.side_outputs[self._op.full_size.name] = filled(parts, work)
        return resampling.shrink(rows, self._op.factor) if len(rows) else self.empty(0)


class TakeSideOutput(Step):
    """Starts a stream from what another stream's step made for it."""

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        return work.side_outputs[self.output.name]
