"""Sex as a covariate of X variants, and detection of X variants without chromosome names."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, Int32Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor
from amdr_dask.io.genotype_subset import count_row_genotypes
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.samples.sex import FEMALE, MALE, UNKNOWN_SEX
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.genotype_counts import count_group_genotypes
from amdr_dask.pipeline.variant_phase import create_variant_phase, sum_arrays
from amdr_dask.ranges import select_evenly_spaced
from amdr_dask.stats.population import x_linkage

logger = logging.getLogger(__name__)

MAX_X_VARIANT_COUNT = 10_000
MAX_MISCLASSIFICATION_RATE = 0.01
PROBABILITY_STEP_PERCENT = 10
MIN_MALE_FRACTION = 0.1


def find_x_linked_variants(
    executor: Executor, store: GenotypeStore, variant_indices: Int64Array, samples: SampleTable
) -> Int64Array:
    """Return those of `variant_indices` at which one recorded sex is not heterozygous."""
    sex_masks = [samples.sex == MALE, samples.sex == FEMALE]
    if not len(variant_indices) or not all(mask.any() for mask in sex_masks):
        return variant_indices[:0]
    counts = count_group_genotypes(
        executor, "count-by-sex", store, variant_indices, samples.store_indices, sex_masks
    )
    return variant_indices[x_linkage.find_x_linkage(counts)]


def find_x_coded_as_23(
    chromosomes: NDArray[Any], classes: NDArray[Any], genotype_counts: Int32Array
) -> BoolArray:
    """Return the mask of an ambiguous chromosome 23, if it lacks heterozygotes as X does.

    Males are never heterozygous on X, so this test needs no recorded sex.
    """
    is_ambiguous = (classes == "unknown") & (chromosomes != "")
    if not is_ambiguous.any():
        return is_ambiguous
    called_counts = genotype_counts[:, :3].sum(1)
    allele_counts = genotype_counts[:, :3] @ [0.0, 1.0, 2.0]
    expected = allele_counts * (1 - allele_counts / (2 * called_counts.clip(1)))
    deficits = [
        (expected - genotype_counts[:, 1])[mask].sum() / max(expected[mask].sum(), 1)
        for mask in (is_ambiguous, classes == "autosome")
    ]
    standard_error = 1 / np.sqrt(max(expected[is_ambiguous].sum(), 1))
    return is_ambiguous & (deficits[0] - deficits[1] > max(MIN_MALE_FRACTION, 4 * standard_error))


def infer_sex(
    executor: Executor, store: GenotypeStore, x_indices: Int64Array, samples: SampleTable
) -> Float64Array:
    """Return each sample's probability of being male, from the files or else from `x_indices`."""
    log_odds = np.zeros(len(samples.ids))
    if len(x_indices):
        phase = create_variant_phase(
            "sex",
            "Measuring X heterozygosity",
            partial(_sum_log_odds, store, samples.store_indices),
            select_evenly_spaced(x_indices, MAX_X_VARIANT_COUNT),
            4 * len(samples.ids),
            sum_arrays,
        )
        log_odds = executor.run_phase(phase)["log_odds"] / x_linkage.LOG_ODDS_SCALE
    recorded_signs = (samples.sex == MALE).astype(np.int8) - (samples.sex == FEMALE)
    return x_linkage.compute_male_probabilities(log_odds, recorded_signs)


def _sum_log_odds(
    store: GenotypeStore, sample_indices: Int64Array, variant_indices: Int64Array
) -> NamedArrays:
    genotypes = store.read_genotypes(variant_indices, sample_indices)
    return {"log_odds": x_linkage.compute_male_log_odds(genotypes, count_row_genotypes(genotypes))}


def add_sex_covariate(samples: SampleTable, male_probabilities: Float64Array) -> SampleTable:
    """Return `samples` with a categorical sex covariate, unless it has one or has only one sex.

    If too few X variants determine the sex, the levels are rounded `male_probabilities`. That is a
    propensity score: within one level, the X genotypes are independent of sex.
    """
    if samples.sex_covariate_name:
        return samples
    misclassification_rate = np.minimum(male_probabilities, 1 - male_probabilities).mean()
    step = PROBABILITY_STEP_PERCENT if misclassification_rate > MAX_MISCLASSIFICATION_RATE else 100
    percentages = pd.Categorical(step * np.rint(100 * male_probabilities / step).astype(int))
    if len(percentages.categories) < 2:
        return samples
    levels = percentages.rename_categories(
        lambda percentage: {0: "female", 100: "male"}.get(percentage, f"{percentage}% male")
    )
    name = "inferred sex" if "sex" in samples.covariates else "sex"
    logger.info(
        f"Sex is a covariate, because X or Y is scanned. It is inferred from X heterozygosity for "
        f"{(samples.sex == UNKNOWN_SEX).sum():,} of {len(samples.ids):,} samples."
    )
    covariates = samples.covariates.assign(**{name: levels})
    return replace(samples, covariates=covariates, sex_covariate_name=name)
