"""Which spellings of a label are the same, and which are too alike to tell."""

import unicodedata
from collections.abc import Callable, Iterable

from reader.errors import DataError

# Marks that show nothing, and spaces that look like the ordinary one.
_LOOK_ALIKES = {
    **dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\xad")),
    **dict.fromkeys(map(ord, "\xa0\u2007\u202f"), " "),
}
# East Asian keyboards type these in place of ASCII. NFKC would also confuse m² with m2.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}


def normalized(name: str) -> str:
    """The one spelling that stands for all that look like `name`."""
    plain = name if name.isascii() else unicodedata.normalize("NFC", name.translate(_LOOK_ALIKES))
    return plain.strip() or name


def refuse_near_duplicates(names: Iterable[str], place: Callable[[str], str]) -> None:
    """Raise if two normalized labels differ only by letter case, full-width letters or a last dot.

    `place` says where a label was found.
    """
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(name.translate(_FULL_WIDTH).casefold().removesuffix(".") or name, name)
        if other != name:
            raise DataError(
                f"{place(name)}: the labels {other!r} and {name!r} could be one class or two. List both in "
                f"classes=[...] if they are two, or give them one id, as in classes={{{other!r}: 0, {name!r}: 0, ...}}."
            )
