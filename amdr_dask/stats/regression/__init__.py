"""The regression null model of the interaction tests, and the refit of candidates under it."""
