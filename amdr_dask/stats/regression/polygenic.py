"""A polygenic score for related samples, as stacked leave-one-out ridge predictions.

Each block of variants predicts the residuals, and a second ridge regression combines the blocks, as
in the first step of regenie (Mbatchou et al. 2021). The cost is linear in the sample count.
"""

from collections.abc import Callable, Iterator

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.ranges import split_range
from amdr_dask.stats.regression.design import standardize_values

VARIANTS_PER_BLOCK = 512
MAX_VARIANT_COUNT = 40 * VARIANTS_PER_BLOCK
_SAMPLES_PER_BATCH = 4096
_HERITABILITIES = np.linspace(0.01, 0.9, 30)

_FeatureBatches = Callable[[], Iterator[tuple[slice, Float64Array]]]
"""Yields a range of samples, and their standardized `[feature, sample]` values."""


def predict_from_genotypes(genotypes: GenotypeMatrix, residuals: Float64Array) -> Float64Array:
    """Return each sample's ridge prediction of `residuals` from one block of `genotypes`."""
    counts = np.stack([(genotypes == value).sum(1) for value in range(3)], 1)
    deviations = np.arange(3) - (counts @ np.arange(3) / counts.sum(1).clip(1))[:, None]
    scales = np.sqrt((counts * deviations**2).sum(1) / len(residuals)).clip(1e-6)
    # The last column is the value of a missing genotype, whose index is -1.
    lookup = np.pad(deviations / scales[:, None], ((0, 0), (0, 1)))

    def generate_batches() -> Iterator[tuple[slice, Float64Array]]:
        for samples in split_range(len(residuals), _SAMPLES_PER_BATCH):
            yield samples, np.take_along_axis(lookup, genotypes[:, samples], 1)

    return _predict_leave_one_out(generate_batches, residuals)


def combine_predictions(predictions: Float64Array, residuals: Float64Array) -> Float64Array:
    """Return the standardized polygenic score from `predictions[block, sample]`."""
    features = standardize_values(predictions.T).T
    if len(features) == 1:
        return features[0]
    combined = _predict_leave_one_out(lambda: iter([(slice(None), features)]), residuals)
    return standardize_values(combined)


def _predict_leave_one_out(
    generate_batches: _FeatureBatches, residuals: Float64Array
) -> Float64Array:
    """Return each sample's prediction from the others, with the maximum-likelihood penalty."""
    gram, cross_products = np.zeros((1, 1)), np.zeros(1)
    for samples, features in generate_batches():
        gram = gram + features @ features.T
        cross_products = cross_products + features @ residuals[samples]
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues, rotated = eigenvalues.clip(0), eigenvectors.T @ cross_products

    def compute_log_likelihood(penalty: float) -> float:
        squares = residuals @ residuals - (rotated**2 / (eigenvalues + penalty)).sum()
        return -np.log1p(eigenvalues / penalty).sum() - len(residuals) * np.log(squares)

    penalty = max(len(gram) * (1 - _HERITABILITIES) / _HERITABILITIES, key=compute_log_likelihood)
    whitening = (eigenvectors / np.sqrt(eigenvalues + penalty)).T
    coefficients, predictions = whitening @ cross_products, np.empty(len(residuals))
    for samples, features in generate_batches():
        whitened = whitening @ features
        leverages = np.einsum("ij,ij->j", whitened, whitened)
        fitted = coefficients @ whitened
        predictions[samples] = (fitted - leverages * residuals[samples]) / (1 - leverages)
    return predictions
