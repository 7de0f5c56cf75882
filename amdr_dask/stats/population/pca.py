"""Principal components of the genotypes, from matrix products that sum exactly over chunks."""

from collections.abc import Callable

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.ranges import select_evenly_spaced, split_range

MAX_VARIANT_COUNT = 20_000
MIN_COMMON_MAF = 0.05
ITERATION_COUNT = 6
OVERSAMPLING_COLUMN_COUNT = 10
GENOTYPES_PER_BATCH = 2**21
# Fixed point: genotypes stay below 2**12 and loadings below 2**21, so for up to 2**20 variants
# every sum is an integer below 2**53, which float64 represents exactly in any summation order.
GENOTYPE_SCALE = 2**8
BASIS_SCALE = 2**20
MIN_VARIANCE = 0.02


def select_pca_variants(
    allele_frequencies: Float64Array, max_count: int = MAX_VARIANT_COUNT
) -> Int64Array:
    """Return the indices of at most `max_count` evenly spaced common variants.

    If no variant is common, select from all polymorphic variants.
    """
    maf = np.minimum(allele_frequencies, 1 - allele_frequencies)
    common_mask = maf >= MIN_COMMON_MAF
    eligible_indices = np.flatnonzero(common_mask if common_mask.any() else maf > 0)
    return select_evenly_spaced(eligible_indices, max_count)


def multiply_by_relationship_matrix(genotypes: GenotypeMatrix, basis: Float64Array) -> Int64Array:
    """Return Zᵀ·Z·`basis` in fixed point, where Z is the standardized `genotypes`.

    A missing genotype is 0 in Z. The columns of `basis` must have unit norm.
    """
    sample_count = genotypes.shape[1]
    integer_basis = np.rint(basis * BASIS_SCALE)
    matrix_product = np.zeros(basis.shape)
    for variant_slice in split_range(len(genotypes), GENOTYPES_PER_BATCH // sample_count):
        batch = genotypes[variant_slice]
        called_mask = batch >= 0
        called_counts = called_mask.sum(1, keepdims=True).clip(1)
        means = batch.sum(1, where=called_mask, keepdims=True) / called_counts
        standardized = batch - means
        standardized *= GENOTYPE_SCALE / np.sqrt(np.maximum(means * (1 - means / 2), MIN_VARIANCE))
        standardized = np.rint(standardized, out=standardized) * called_mask
        loadings = np.rint(standardized @ integer_basis / (GENOTYPE_SCALE * np.sqrt(sample_count)))
        matrix_product += standardized.T @ loadings
    return matrix_product.astype(np.int64)


def compute_principal_components(
    multiply_basis: Callable[[Float64Array], Int64Array],
    sample_count: int,
    component_count: int,
    seed: int,
) -> Float64Array:
    """Return `float64[sample, component]`, each column with mean 0 and variance 1.

    `multiply_basis(basis)` must return the sum of `multiply_by_relationship_matrix` over all
    variant chunks. The method is randomized block Krylov iteration: the eigenvectors are computed
    in the span of the blocks of all iterations.
    """
    from threadpoolctl import threadpool_limits

    if component_count >= sample_count:
        raise InputError(
            f"--pcs must be less than the sample count ({sample_count}); got {component_count}."
        )
    block_shape = sample_count, component_count + OVERSAMPLING_COLUMN_COUNT
    block = np.random.default_rng(seed).standard_normal(block_shape)
    # Orthogonality to the constant first column keeps all later columns centered.
    basis = np.ones((sample_count, 1))
    matrix_products: list[Float64Array] = []
    while len(matrix_products) < ITERATION_COUNT and basis.shape[1] < sample_count:
        with threadpool_limits(1):  # The thread count would change the low-order bits.
            new_columns = np.linalg.qr(np.hstack([basis, block])).Q[:, basis.shape[1] :]
        block = multiply_basis(np.ascontiguousarray(new_columns)).astype(float)
        basis = np.hstack([basis, new_columns])
        matrix_products.append(block)
    with threadpool_limits(1):
        projected_matrix = basis[:, 1:].T @ np.hstack(matrix_products)
        eigenvectors = np.linalg.eigh(projected_matrix + projected_matrix.T).eigenvectors
        components = basis[:, 1:] @ eigenvectors[:, ::-1][:, :component_count]
    signs = np.sign(components[np.abs(components).argmax(0), np.arange(component_count)])
    return components * signs * np.sqrt(sample_count)
