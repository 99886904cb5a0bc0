"""Each invariant is one function, which raises a `Violation` if the loader breaks it."""
