"""What every format with category labels shares."""
