"""The public functions: each validates its options, runs a pipeline and writes the result."""
