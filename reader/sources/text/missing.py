"""How people spell a cell that has no value."""

MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "nan", "NaN"})
# These could be real classes, so only a numeric column takes them as missing.
MISSING_NUMBER = MISSING_TEXT | {"na", "null", "NULL", "None", "<NA>", "\\N"}
