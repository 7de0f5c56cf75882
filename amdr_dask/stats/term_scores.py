"""Per-sample scores of one model term. Imports no kernel, so that a saved model loads quickly."""

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix


def compute_term_scores(
    genotypes: GenotypeMatrix, cell_scores: Float64Array, missing_score: float
) -> Float64Array:
    """Return the element of `cell_scores` for each sample's genotype cell.

    `genotypes` has one row per variant of the term. A sample with a missing genotype at any of
    these variants receives `missing_score`.
    """
    cell_indices = np.ravel_multi_index(tuple(genotypes.clip(0)), (3,) * len(genotypes))
    return np.where((genotypes < 0).any(0), missing_score, cell_scores[cell_indices])
