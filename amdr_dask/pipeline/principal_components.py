"""The variants and the distributed matrix products of the genotype PCA."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import Float64Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor
from amdr_dask.io.genotype_subset import GenotypeSubset
from amdr_dask.pipeline.ld_pruning import prune_variants
from amdr_dask.pipeline.variant_phase import create_variant_phase, sum_arrays
from amdr_dask.ranges import select_evenly_spaced
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.stats.population import pca

MAX_R_SQUARED = 0.2
MAX_PRUNING_VARIANT_COUNT = 50_000
MAX_PRUNING_SAMPLE_COUNT = 2048


def select_component_variants(
    executor: Executor, subset: GenotypeSubset, frequencies: Float64Array, prunes_variants: bool
) -> Int64Array:
    """Return the indices in `subset` of the variants from which the components are computed.

    Pruning ignores the phenotype, because all cross-validation folds share the components.
    """
    frequencies = frequencies[: len(subset.variant_indices)]  # Excludes the factors.
    if not prunes_variants:
        return pca.select_pca_variants(frequencies)
    candidates = pca.select_pca_variants(frequencies, MAX_PRUNING_VARIANT_COUNT)
    retained_mask = prune_variants(
        executor,
        "prune-components",
        subset.store,
        subset.variant_indices[candidates],
        select_evenly_spaced(subset.sample_indices, MAX_PRUNING_SAMPLE_COUNT),
        MAX_R_SQUARED,
    )
    return select_evenly_spaced(candidates[retained_mask], pca.MAX_VARIANT_COUNT)


def compute_genotype_components(
    executor: Executor,
    genotypes: PackedGenotypes,
    variant_indices: Int64Array,
    component_count: int,
    seed: int,
) -> Float64Array:
    """Return `[sample, component]`, computed from the rows `variant_indices` of `genotypes`."""
    variant_indices = variant_indices[np.argsort(genotypes.variant_to_position[variant_indices])]
    iterations = count(1)

    def multiply_basis(basis: Float64Array) -> NDArray[Any]:
        phase = create_variant_phase(
            f"components-{next(iterations)}",
            "Principal components",
            partial(_multiply_variant_range, genotypes, basis),
            variant_indices,
            4 * genotypes.sample_count,
            sum_arrays,
        )
        return executor.run_phase(phase)["matrix_product"]

    return pca.compute_principal_components(
        multiply_basis, genotypes.sample_count, component_count, seed
    )


def _multiply_variant_range(
    genotypes: PackedGenotypes, basis: Float64Array, variant_indices: Int64Array
) -> NamedArrays:
    matrix = PackedGenotypeReader(genotypes).read_genotypes(variant_indices)
    return {"matrix_product": pca.multiply_by_relationship_matrix(matrix, basis)}
