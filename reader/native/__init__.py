"""What the compiled kernels share: how they are built, and how they reach memory."""
