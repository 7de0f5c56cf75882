"""Quantitative and survival traits: a linear predictor of the trait or of its log hazard.

A quantitative trait is the predictor plus a standard normal residual. An event time is exponential
with rate exp(predictor), so its logarithm is a Gumbel residual minus the predictor. Heritability is
a fraction of the variance of the trait, or of the log event time.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.ranges import split_range
from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.penetrance import (
    CellTable,
    generate_penetrance_model,
    remove_marginal_effects,
)
from amdr_dask.simulation.population import SAMPLES_PER_BATCH, Population, SimulatedSamples
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

RESIDUAL_VARIANCES = {"quantitative": 1.0, "survival": np.pi**2 / 6}
SIGNIFICANT_DIGITS = 6
MAX_ABSOLUTE_LOG_TIME = 200
"""Keeps times finite and positive. A rare cell of a pure model can have an extreme log hazard."""


@dataclass(frozen=True)
class LinearModel:
    """A quantitative or survival trait, given the causal genotypes and the ancestry."""

    options: SimulationOptions
    interactions: list[CellTable]
    """The cell effects of each interaction, up to their location and scale."""

    @classmethod
    def generate(cls, options: SimulationOptions, rng: np.random.Generator) -> Self:
        """Return a model with one table of cell effects for each interaction of `options`."""
        count = options.interaction_count
        return cls(options, [_generate_cell_table(options, rng) for _ in range(count)])

    def describe_effects(self, population: Population) -> dict[str, Any]:
        """Return the model's entries of truth.json."""
        options = self.options
        ancestry_effect = options.ancestry_effect_size if options.has_population_structure else None
        return {
            "trait": options.trait,
            "variance": self._compute_total_variance(population),
            "effect_size": options.effect_size if options.main_effects else None,
            "ancestry_effect_size": ancestry_effect,
            "models": [
                {
                    "maf": model.maf,
                    "heritability": options.heritability,
                    "effects": model.table.tolist(),
                }
                for model in self._scale_interactions(population)
            ],
        }

    def draw_samples(self, population: Population, rng: np.random.Generator) -> SimulatedSamples:
        """Return `options.samples` random samples of `population`."""
        batches = []
        for batch_slice in split_range(self.options.samples, SAMPLES_PER_BATCH):
            batch = population.sample_batch(batch_slice.stop - batch_slice.start, rng)
            batches.append((self._draw_predictor(population, *batch, rng), *batch))
        predictor, ancestry_fractions, genotypes = (
            np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True)
        )
        if self.options.trait == PhenotypeType.SURVIVAL:
            phenotype = _draw_survival_times(predictor, self.options.censoring, rng)
        else:
            values = _round_values(predictor + rng.standard_normal(len(predictor)))
            phenotype = Phenotype(PhenotypeType.QUANTITATIVE, values)
        return SimulatedSamples(phenotype, ancestry_fractions, genotypes)

    def _compute_total_variance(self, population: Population) -> float:
        """Return the variance of the trait, or of the log event time before censoring."""
        options = self.options
        variance = RESIDUAL_VARIANCES[options.trait] + population.compute_shift_variance(
            options.effect_size, options.ancestry_effect_size
        )
        return variance / (1 - options.total_heritability)

    def _scale_interactions(self, population: Population) -> list[CellTable]:
        """Return `interactions` with mean 0, and `options.heritability` of the total variance."""
        variance = self.options.heritability * self._compute_total_variance(population)
        return [
            CellTable(model.maf, (model.table - model.mean) * np.sqrt(variance / model.variance))
            for model in self.interactions
        ]

    def _draw_predictor(
        self,
        population: Population,
        ancestry_fractions: Float64Array,
        genotypes: GenotypeMatrix,
        rng: np.random.Generator,
    ) -> Float64Array:
        """Return the linear predictor. Under heterogeneity, draw each sample's one interaction."""
        options = self.options
        effects = population.get_cell_values(self._scale_interactions(population), genotypes)
        if effects and options.scenario == "heterogeneous":
            uses_first_interaction = rng.random(len(ancestry_fractions)) < options.mixture
            effects = [np.where(uses_first_interaction, effects[0], effects[1])]
        shifts = population.compute_shifts(
            ancestry_fractions, genotypes, options.effect_size, options.ancestry_effect_size
        )
        return sum(effects, shifts)


def _generate_cell_table(options: SimulationOptions, rng: np.random.Generator) -> CellTable:
    """Return a two-locus table, or a random table without marginal effects or bounds."""
    if options.model != "pure":
        return generate_penetrance_model(options, rng)
    tables = rng.random((1, *[3] * options.order))
    remove_marginal_effects(tables, options.causal_maf)
    return CellTable(options.causal_maf, tables[0])


def _draw_survival_times(
    log_hazards: Float64Array, censored_fraction: float, rng: np.random.Generator
) -> Phenotype:
    """Return exponential event times, of which exponential times censor `censored_fraction`."""
    sample_count = len(log_hazards)
    log_event_times, log_censoring_times = -rng.gumbel(size=(2, sample_count))
    log_event_times -= log_hazards
    # All samples share one censoring rate: the highest that leaves `event_count` events.
    event_count = max(1, round((1 - censored_fraction) * sample_count))
    log_time_ratios = log_event_times - log_censoring_times
    log_censoring_scale = np.sort(log_time_ratios)[event_count - 1]
    event_mask = log_time_ratios <= log_censoring_scale
    log_times = np.where(event_mask, log_event_times, log_censoring_times + log_censoring_scale)
    times = np.exp(log_times.clip(-MAX_ABSOLUTE_LOG_TIME, MAX_ABSOLUTE_LOG_TIME))
    return Phenotype(PhenotypeType.SURVIVAL, event_mask.astype(float), _round_values(times))


def _round_values(values: Float64Array) -> Float64Array:
    """Return `values` with `SIGNIFICANT_DIGITS` digits, which every format stores exactly."""
    return np.array([float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in values.tolist()])
