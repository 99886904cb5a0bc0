"""This module formats values for messages."""

from collections.abc import Iterable

_MAX_IDS_SHOWN = 12


def format_list(values: Iterable[object]) -> str:
    """Format the values as a list, and shorten it if it is long."""
    items = list(values)
    more = f", ... ({len(items)} in all)" if len(items) > _MAX_IDS_SHOWN else ""
    shown = (format_list(item) if isinstance(item, list) else str(item) for item in items[:_MAX_IDS_SHOWN])
    return f"[{', '.join(shown)}{more}]"
