"""Each invariant is one function, which raises a Violation if it does not hold."""
