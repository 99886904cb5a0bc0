"""The schema of sources that are joined, by `concat` or by `convert`."""

from dataclasses import replace

from reader.errors import ArgumentError
from reader.schema import Schema
from reader.sources.feature_names import shared_feature_names
from reader.sources.labels.classes import shared_classes


def joined_schema(schemas: list[Schema]) -> Schema:
    """Merge the schemas into one, or raise an error that says how they disagree."""
    first, kinds = schemas[0], {name: kind for schema in schemas for name, kind in schema.kinds.items()}
    for index, schema in enumerate(schemas):
        if _storage(schema) != _storage(first) or any(kind != kinds[name] for name, kind in schema.kinds.items()):
            raise ArgumentError(
                f"Joining needs equal streams, but source {index} has {schema} and source 0 has {first}."
                + " Open images with the same color= and slots=." * schema.has_image_files
                + " They differ in which stream defines the minibatch size."
                * (schema.counted_stream != first.counted_stream)
                + " They are declared to be of different kinds." * (_storage(schema) == _storage(first))
            )
        if list(schema.categories.values()) != list(first.categories.values()):
            raise ArgumentError(f"Source {index} has other categories than source 0. Open it with categories=.")
    counts = {schema.count for schema in schemas}
    return replace(
        first,
        kinds=kinds,
        classes=shared_classes([schema.classes for schema in schemas]),
        feature_names=shared_feature_names([schema.feature_names for schema in schemas]),
        count="rows" if "rows" in counts else first.count if len(counts) == 1 else None,
    )


def _storage(schema: Schema) -> object:
    """What must be equal for rows to share a minibatch. The size of image files is left to the transforms."""
    files = {name: kind for name, kind in schema.kinds.items() if kind.decoding}
    streams = {s._replace(shape=s.shape[:1]) if s.name in files else s for s in schema.streams}
    return streams, files, schema.forms, schema.counted_stream
