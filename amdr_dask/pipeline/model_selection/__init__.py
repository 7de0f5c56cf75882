"""MDR and WRSMDR: the best combination of each order, and its permutation test."""
