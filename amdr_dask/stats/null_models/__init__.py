"""Null distributions of the association statistics, and the p-values derived from them."""
