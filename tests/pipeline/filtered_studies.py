"""Random genotypes, and their result of `apply_filters`."""

import numpy as np

from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.pipeline.quality_control import apply_filters
from amdr_dask.settings import InputOptions
from tests.io import studies
from tests.random_data import build_dataset


def simulate_genotypes(rng, variant_count, sample_count, frequency_range=(0.1, 0.5)):
    frequencies = rng.uniform(*frequency_range, (variant_count, 1))
    return rng.binomial(2, frequencies, (variant_count, sample_count)).astype(np.int8)


def simulate_sibships(rng, family_count, sibship_size, region_count, region_size=1):
    """Return the genotypes of siblings, who inherit each region without recombination."""
    shape = region_count, region_size
    parents = rng.random((family_count, 1, 2, 2, *shape)) < rng.uniform(0.1, 0.5, shape)
    inherits_first = rng.random((family_count, sibship_size, 2, region_count, 1)) < 0.5
    gametes = np.where(inherits_first, parents[:, :, :, 0], parents[:, :, :, 1])
    return gametes.sum(2, np.int8).reshape(family_count * sibship_size, -1).T


def simulate_gametes(rng, chromosome_count, chromosome_size, sample_count, switch_rate):
    """Return alleles by `[variant, sample]` whose correlation decays along each chromosome."""
    switches = rng.random((chromosome_count, chromosome_size, sample_count)) < switch_rate
    switches[:, 0] = rng.random((chromosome_count, sample_count)) < 0.5
    return (switches.cumsum(1) % 2).astype(np.int8).reshape(-1, sample_count)


def add_errors(rng, genotypes, error_rate, missing_rate):
    shifts = (rng.random(genotypes.shape) < error_rate) * rng.integers(1, 3, genotypes.shape)
    is_missing = rng.random(genotypes.shape) < missing_rate
    return np.where(is_missing, -1, (genotypes + shifts) % 3).astype(np.int8)


def create_dataset(genotypes, case_status=None, chromosomes="1", **sample_columns):
    """Return a Dataset with variants 1 kb apart. By default, cases and controls alternate."""
    variant_count, sample_count = genotypes.shape
    if case_status is None:
        case_status = np.arange(sample_count) % 2
    names, contigs = np.unique(np.broadcast_to(chromosomes, variant_count), return_inverse=True)
    dataset = build_dataset(genotypes, case_status, **sample_columns).drop_vars("contig_id")
    return dataset.assign(
        contig_id=("contigs", names),
        variant_contig=("variants", contigs),
        variant_position=("variants", 1000 * np.arange(1, variant_count + 1)),
    )


def filter_genotypes(genotypes, directory, **options):
    """Return the `FilterResult` of a Dataset or a file."""
    store = studies.load_store(genotypes, directory)
    return apply_filters(SerialExecutor(), store, InputOptions(**options))


def get_dropped_samples(result):
    return dict(result.samples.dropped_samples.to_numpy())
