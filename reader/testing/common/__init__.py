"""These helpers are used by both `check` and `audit`."""
