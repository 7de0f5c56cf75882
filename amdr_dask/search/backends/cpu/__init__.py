"""The CPU backend, which counts in SIMD lanes from lists of carriers."""
