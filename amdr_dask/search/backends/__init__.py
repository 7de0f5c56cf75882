"""Backends, which count contingency tables and screen them against a score bound."""
