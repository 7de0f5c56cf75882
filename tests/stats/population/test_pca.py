"""Principal components equal those of a full SVD, independently of the variant chunking."""

import numpy as np
import pytest

from amdr_dask.errors import InputError
from amdr_dask.stats.population import pca


def generate_structured_genotypes(variant_count, sample_count):
    """Return genotypes of three ancestries, with 3% missing."""
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.3, 0.7, (variant_count, 1))
    frequencies = frequencies + rng.uniform(-0.2, 0.2, (variant_count, 3))
    genotypes = rng.binomial(2, frequencies[:, np.arange(sample_count) % 7 // 3]).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < 0.03] = -1
    return genotypes


def compute_components(chunks, component_count):
    def multiply_basis(basis):
        return sum(pca.multiply_by_relationship_matrix(chunk, basis) for chunk in chunks)

    return pca.compute_principal_components(multiply_basis, chunks[0].shape[1], component_count, 0)


@pytest.mark.parametrize(("variant_count", "sample_count"), [(2000, 400), (300, 9), (8, 300)])
def test_compute_principal_components__matches_svd(variant_count, sample_count):
    genotypes = generate_structured_genotypes(variant_count, sample_count)
    values = np.where(genotypes < 0, np.nan, genotypes)
    means = np.nanmean(values, 1, keepdims=True)
    standardized = np.nan_to_num((values - means) / np.sqrt(means * (1 - means / 2) + 1e-12))
    expected = np.linalg.svd(standardized, full_matrices=False).Vh[:2]
    cosines = np.sum(expected.T * compute_components([genotypes], 2), 0) / sample_count**0.5
    assert np.abs(cosines) == pytest.approx([1, 1], abs=0.001)


def test_compute_principal_components__bitwise_invariant_to_chunking():
    genotypes = generate_structured_genotypes(1000, 300)
    # An all-missing variant, a monomorphic variant and a singleton.
    genotypes[5], genotypes[6], genotypes[7] = -1, 2, np.arange(300) == 0
    chunks = np.split(genotypes[::-1], [1, 130, 777])
    assert np.array_equal(compute_components(chunks, 5), compute_components([genotypes], 5))


def test_compute_principal_components__rejects_count_equal_to_sample_count():
    with pytest.raises(InputError, match=r"--pcs must be less than the sample count \(9\); got 9"):
        compute_components([generate_structured_genotypes(20, 9)], 9)


def test_select_pca_variants__common_and_evenly_spaced():
    frequencies = np.tile([0.01, 0.3, 0.99, np.nan, 0.8], 100_000)
    selected_indices = pca.select_pca_variants(frequencies)
    assert len(selected_indices) == 20_000
    assert set(frequencies[selected_indices]) <= {0.3, 0.8}
    assert 20 <= np.diff(selected_indices).min() <= np.diff(selected_indices).max() <= 30


def test_select_pca_variants__uses_rare_variants_if_none_is_common():
    assert pca.select_pca_variants(np.array([0, 0.01, 1, 0.98])).tolist() == [1, 3]
