"""Where work runs: in the caller, on threads, or on threads that stay in compiled code."""
