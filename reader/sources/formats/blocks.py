"""Files that are larger than memory, a block of rows at a time."""

import inspect
from collections.abc import Callable, Iterator

from reader.errors import ArgumentError
from reader.sources.base import Source
from reader.sources.formats.cifar_files import cifar, cifar_blocks
from reader.sources.formats.idx_files import idx, idx_blocks
from reader.sources.formats.numpy_files import npy, npy_blocks, npz, npz_blocks
from reader.sources.formats.raw_files import raw, raw_blocks
from reader.sources.formats.tables import parquet, parquet_blocks, table, table_blocks

_BLOCK_READERS: dict[Callable[..., Source], Callable[..., Iterator[Source]]] = {
    cifar: cifar_blocks,
    idx: idx_blocks,
    npy: npy_blocks,
    npz: npz_blocks,
    parquet: parquet_blocks,
    raw: raw_blocks,
    table: table_blocks,
}


def in_blocks(function: Callable[..., Source], /, *args: object, **options: object) -> Iterator[Source]:
    r"""Read a file that is larger than memory as one small source after another, for `convert`.

    Parameters
    ----------
    function : callable
        A function of `reader.sources`, such as `table`. One that cannot read in blocks gives a single source.
    *args, **options
        The arguments of that function.

    Returns
    -------
    iterator of Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("rows.csv").write_text("size,kind\n5.1,rose\n4.9,iris\n")
    >>> len(sources.convert(sources.in_blocks(sources.table, "rows.csv", label="kind"), "rows"))
    2
    """
    try:
        call = inspect.signature(function).bind(*args, **options)
    except TypeError as error:
        raise ArgumentError(f"in_blocks takes a function such as sources.table, then its arguments: {error}.") from None
    call.apply_defaults()
    # The others read their rows only when asked, or have no dense ones.
    return _BLOCK_READERS.get(function, lambda *a, **k: iter([function(*a, **k)]))(*call.args, **call.kwargs)
