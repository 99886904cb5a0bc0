"""Where a plan's operations are carried out, and how the result reaches the user's framework."""
