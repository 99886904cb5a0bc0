"""Facts about a table that a plan needs and its source does not give."""

from pathlib import Path

from reader.cli.source_call import SourceCall
from reader.sources.formats.tables.assembly import sample_of
from reader.sources.formats.tables.columnar import columnar_tables, parquet
from reader.sources.formats.tables.source import table, text_tables
from reader.support.extras import from_extra


def distinct_cells(call: SourceCall) -> list[list[str]]:
    """List the different cells of each categorical column, in a pass that keeps no rows."""
    function, tables = (parquet, columnar_tables) if call.function == "parquet" else (table, text_tables)
    (file,), options = tables(call.path, **{**(function.__kwdefaults__ or {}), **call.options})
    vocabularies = options.vocabularies()
    file.first_pass(vocabularies, lambda parts: sample_of(parts, 0), True)
    return [list(vocabulary.codes) for vocabulary in vocabularies[-len(call.options["categorical"]) :]]


def pandas_index(path: Path) -> list[str]:
    """The stored columns that `sources.parquet` passes over unless they are asked for by name."""
    arrow = from_extra("pyarrow", "parquet")
    with arrow.memory_map(str(path)) as file:
        readers = {b"PAR1": from_extra("pyarrow.parquet", "parquet").ParquetFile, b"ARRO": arrow.ipc.open_file}
        opened = readers.get(file.read_at(4, 0), arrow.ipc.open_stream)(file)
        schema = getattr(opened, "schema_arrow", opened.schema)
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
