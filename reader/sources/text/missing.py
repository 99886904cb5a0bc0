"""How people spell a cell that has no value, or a truth value."""

MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "nan", "NaN"})
# These could be real classes, so only a numeric column takes them as missing.
MISSING_NUMBER = MISSING_TEXT | {"na", "null", "NULL", "None", "<NA>", "\\N"}
BOOLEANS = {"False": 0, "false": 0, "FALSE": 0, "True": 1, "true": 1, "TRUE": 1}
