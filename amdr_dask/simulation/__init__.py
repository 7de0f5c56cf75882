"""Simulation of studies with known causal variants."""
