"""Where work runs: in the caller, on threads, on threads that stay in compiled code, or in processes."""
