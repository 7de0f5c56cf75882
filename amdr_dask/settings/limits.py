"""Limits on the size of a dataset, of a search, and of a group that a result describes."""

MAX_SAMPLES = 2_000_000
MAX_VARIANTS = 20_000_000
MAX_ORDER = 5
MAX_COMBINATIONS = 10**16

MIN_DESCRIBED_SAMPLE_COUNT = 5
"""A statistic of fewer samples would disclose their phenotypes."""
