"""Tests of the interaction between single variants and one exposure."""
