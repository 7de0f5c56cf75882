"""Random samples of the population: their ancestry and their genotypes at the causal variants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix
from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.penetrance import CellTable
from amdr_dask.stats.phenotype import Phenotype

SAMPLES_PER_BATCH = 8192


@dataclass(frozen=True)
class SimulatedSamples:
    """Simulated samples, in random order."""

    phenotype: Phenotype
    ancestry_fractions: Float64Array
    """Each sample's fraction of ancestry B."""
    causal_genotypes: GenotypeMatrix
    """One row per causal variant: those of the interactions, then the main effects."""


@dataclass(frozen=True)
class Population:
    """A population in Hardy-Weinberg equilibrium, whose causal variants are independent."""

    options: SimulationOptions
    causal_frequencies: Float64Array
    """The minor allele frequency of each row of `SimulatedSamples.causal_genotypes`."""

    def sample_batch(
        self, sample_count: int, rng: np.random.Generator
    ) -> tuple[Float64Array, GenotypeMatrix]:
        """Return the ancestry fractions and causal genotypes of `sample_count` random samples."""
        frequencies = self.causal_frequencies[:, None]
        alleles = rng.random((2, len(frequencies), sample_count)) < frequencies
        ancestry_fractions = np.zeros(sample_count)
        if self.options.admixture:
            ancestry_fractions = rng.random(sample_count)
        elif self.options.ancestries:
            ancestry_fractions = (rng.random(sample_count) < self._mean_ancestry).astype(float)
        return ancestry_fractions, np.sum(alleles, 0, dtype=np.int8)

    def get_cell_values(
        self, models: Sequence[CellTable], genotypes: GenotypeMatrix
    ) -> list[Float64Array]:
        """Return, for each of `models`, the value of each sample's genotype cell."""
        genotypes_by_model = genotypes[: self._main_effect_offset].reshape(
            len(models), self.options.order, genotypes.shape[1]
        )
        return [
            model.table[tuple(model_genotypes)]
            for model, model_genotypes in zip(models, genotypes_by_model, strict=True)
        ]

    def compute_shifts(
        self,
        ancestry_fractions: Float64Array,
        genotypes: GenotypeMatrix,
        allele_effect: float,
        ancestry_effect: float,
    ) -> Float64Array:
        """Return each sample's sum of main effects and ancestry effect, with expectation 0."""
        centered_genotypes = genotypes - 2 * self.causal_frequencies[:, None]
        shifts = allele_effect * centered_genotypes[self._main_effect_offset :].sum(0)
        return shifts + ancestry_effect * (ancestry_fractions - self._mean_ancestry)

    def compute_shift_variance(self, allele_effect: float, ancestry_effect: float) -> float:
        """Return the population variance of `compute_shifts`."""
        frequencies = self.causal_frequencies[self._main_effect_offset :]
        allele_count_variance = float(np.sum(2 * frequencies * (1 - frequencies)))
        ancestry_variance = self._mean_ancestry * (1 - self._mean_ancestry)
        if self.options.admixture:
            ancestry_variance = 1 / 12
        return allele_effect**2 * allele_count_variance + ancestry_effect**2 * ancestry_variance

    @property
    def _main_effect_offset(self) -> int:
        return self.options.interaction_count * self.options.order

    @property
    def _mean_ancestry(self) -> float:
        if self.options.ancestries:
            return self.options.ancestries[1] / sum(self.options.ancestries)
        return 0.5 if self.options.admixture else 0.0
