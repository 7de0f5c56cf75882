"""A binary trait: its risk in the population, and rejection sampling of cases and controls."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix
from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.penetrance import PenetranceModel, generate_penetrance_model
from amdr_dask.simulation.population import SAMPLES_PER_BATCH, Population, SimulatedSamples
from amdr_dask.stats.phenotype import Phenotype

NULL_MODEL_PREVALENCE = 0.1


@dataclass(frozen=True)
class DiseaseModel:
    """The disease risk, given the causal genotypes and the ancestry."""

    options: SimulationOptions
    interactions: list[PenetranceModel]

    @classmethod
    def generate(cls, options: SimulationOptions, rng: np.random.Generator) -> Self:
        """Return a model with one penetrance table for each interaction of `options`."""
        count = options.interaction_count
        return cls(options, [generate_penetrance_model(options, rng) for _ in range(count)])

    def describe_effects(self, population: Population) -> dict[str, Any]:
        """Return the model's entries of truth.json, which are those before the log-odds shifts."""
        return {
            "prevalence": self._combine_risks([model.prevalence for model in self.interactions]),
            "models": [
                {
                    "maf": model.maf,
                    "prevalence": model.prevalence,
                    "heritability": model.heritability,
                    "penetrance": model.table.tolist(),
                }
                for model in self.interactions
            ],
        }

    def draw_samples(self, population: Population, rng: np.random.Generator) -> SimulatedSamples:
        """Return `options.cases` cases and `options.controls` controls."""
        remaining_counts = {True: self.options.cases, False: self.options.controls}
        accepted_batches = []
        while any(remaining_counts.values()):
            batch = population.sample_batch(SAMPLES_PER_BATCH, rng)
            case_mask = self._draw_case_mask(population, *batch, rng)
            for is_case, remaining_count in remaining_counts.items():
                indices = np.flatnonzero(case_mask == is_case)[:remaining_count]
                remaining_counts[is_case] -= len(indices)
                accepted_batches.append([array[..., indices] for array in (case_mask, *batch)])
        sample_order = rng.permutation(self.options.sample_count)
        case_mask, ancestry_fractions, genotypes = (
            np.concatenate(arrays, -1)[..., sample_order]
            for arrays in zip(*accepted_batches, strict=True)
        )
        phenotype = Phenotype.from_case_status(case_mask.astype(np.int8))
        return SimulatedSamples(phenotype, ancestry_fractions, genotypes)

    def _combine_risks(self, risks: list[Float64Array] | list[float]) -> Float64Array | float:
        """Return the risk under `options.scenario`; `risks` has one item per interaction."""
        options = self.options
        if not risks:
            return options.prevalence or NULL_MODEL_PREVALENCE
        if options.scenario == "heterogeneous":
            return options.mixture * risks[0] + (1 - options.mixture) * risks[1]
        if options.scenario == "additive":
            return risks[0] + risks[1] - risks[0] * risks[1]
        return risks[0]

    def _draw_case_mask(
        self,
        population: Population,
        ancestry_fractions: Float64Array,
        genotypes: GenotypeMatrix,
        rng: np.random.Generator,
    ) -> BoolArray:
        risks = self._combine_risks(population.get_cell_values(self.interactions, genotypes))
        # The shifts are centered, which approximately preserves the prevalence.
        log_odds_shifts = population.compute_shifts(
            ancestry_fractions,
            genotypes,
            np.log(self.options.odds_ratio),
            np.log(self.options.ancestry_odds_ratio),
        )
        case_weights = risks * np.exp(log_odds_shifts)
        return rng.random(len(case_weights)) * (case_weights + 1 - risks) < case_weights
