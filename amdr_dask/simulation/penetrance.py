"""Penetrance tables: six published two-locus models, and random pure models of any order."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from amdr_dask.array_types import Float64Array
from amdr_dask.errors import InputError
from amdr_dask.settings import SimulationOptions

# (MAF, penetrance table) by --model, after Ritchie, Hahn and Moore (2003). Rows and columns are
# minor allele counts.
TWO_LOCUS_MODELS = {
    "1": (0.5, [[0, 0.1, 0], [0.1, 0, 0.1], [0, 0.1, 0]]),
    "2": (0.5, [[0, 0, 0.1], [0, 0.05, 0], [0.1, 0, 0]]),
    "3": (0.25, [[0.04, 0.1, 0.03], [0.1, 0, 0.1], [0.05, 0.07, 0.08]]),
    "4": (0.25, [[0.03, 0.09, 0.07], [0.08, 0.01, 0.04], [0.09, 0.01, 0]]),
    "5": (0.1, [[0.03, 0.01, 0.02], [0.01, 0.09, 0.05], [0.02, 0.05, 0.07]]),
    "6": (0.1, [[0.02, 0.007, 0.003], [0.005, 0.07, 0.08], [0.02, 0.001, 0.09]]),
}
CANDIDATE_TABLE_COUNT = 1000
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class CellTable:
    """A value for each genotype cell of variants that all have allele frequency `maf`."""

    maf: float
    table: Float64Array

    @property
    def mean(self) -> float:
        return float(np.sum(compute_cell_frequencies(self.maf, self.table.ndim) * self.table))

    @property
    def variance(self) -> float:
        cell_frequencies = compute_cell_frequencies(self.maf, self.table.ndim)
        return float(np.sum(cell_frequencies * (self.table - self.mean) ** 2))


class PenetranceModel(CellTable):
    """The disease risk in each genotype cell."""

    @property
    def prevalence(self) -> float:
        return self.mean

    @property
    def heritability(self) -> float:
        """h² = Σ P(g)·(f(g) - K)² / (K·(1 - K))."""
        return self.variance / (self.prevalence * (1 - self.prevalence))


def compute_cell_frequencies(maf: float, order: int) -> Float64Array:
    """Return each genotype cell's frequency under Hardy-Weinberg and linkage equilibrium."""
    genotype_frequencies = np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])
    return reduce(np.multiply.outer, [genotype_frequencies] * order)


def remove_marginal_effects(tables: Float64Array, maf: float) -> None:
    """Center each of `tables`, in place, on its frequency-weighted mean along every axis."""
    genotype_frequencies = compute_cell_frequencies(maf, 1)
    for axis in range(1, tables.ndim):
        tables -= np.expand_dims(np.average(tables, axis, genotype_frequencies), axis)


def generate_penetrance_model(
    options: SimulationOptions, rng: np.random.Generator
) -> PenetranceModel:
    """Return the model of one interaction, as specified by `options.model`."""
    if options.model == "pure":
        return _generate_pure_model(options, rng)
    maf, table = TWO_LOCUS_MODELS[options.model]
    return PenetranceModel(maf, np.array(table))


def _generate_pure_model(options: SimulationOptions, rng: np.random.Generator) -> PenetranceModel:
    """Return a random model in which no proper subset of the variants has a marginal effect."""
    cell_frequencies = compute_cell_frequencies(options.causal_maf, options.order)
    variant_axes = tuple(range(1, options.order + 1))
    tables = rng.random((CANDIDATE_TABLE_COUNT, *cell_frequencies.shape))
    for _ in range(MAX_ITERATIONS):
        remove_marginal_effects(tables, options.causal_maf)
        minima = tables.min(variant_axes, keepdims=True)
        maxima = tables.max(variant_axes, keepdims=True)
        # The default prevalence is the mean of the table after min-max scaling to [0, 1].
        prevalence = options.prevalence or minima / (minima - maxima)
        variance = np.sum(cell_frequencies * tables**2, variant_axes, keepdims=True)
        target_variance = options.heritability * prevalence * (1 - prevalence)
        tables = prevalence + tables * np.sqrt(target_variance / variance)
        valid_mask = np.all((tables >= 0) & (tables <= 1), variant_axes)
        if valid_mask.any():
            return PenetranceModel(options.causal_maf, tables[valid_mask.argmax()])
        # At high orders, nearly every candidate has rare cells outside [0, 1]. Clip and iterate.
        tables = tables.clip(0.05 * prevalence, 1 - 0.05 * (1 - prevalence))
    raise InputError(
        f"No pure model of order {options.order} with --causal-maf {options.causal_maf} reached "
        f"--heritability {options.heritability}. Decrease --heritability, or set --causal-maf "
        "and --prevalence closer to 0.5."
    )
