"""A simulated study: its samples, variants, ground truth and stream of genotype chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.ranges import split_range
from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.disease_model import DiseaseModel
from amdr_dask.simulation.linear_model import LinearModel
from amdr_dask.simulation.population import Population, SimulatedSamples
from amdr_dask.version import VERSION

CHROMOSOME_COUNT = 22
CHROMOSOME_LENGTH_BP = 130_000_000
MIN_CAUSAL_DISTANCE_BP = 1_000_000
LD_BLOCK_SPACING_BP = 1000
"""The maximum distance between adjacent variants of one LD block."""
GENOTYPES_PER_CHUNK = 2**20
EVENT_COLUMN_NAME = "event"
TIME_COLUMN_NAME = "time"


class _RandomStream(IntEnum):
    """The second word of a seed, which makes the stages of a simulation independent."""

    MODELS_AND_SAMPLES = 0
    GENOTYPES = 1
    MISSINGNESS = 2


@dataclass(frozen=True)
class SimulatedStudy:
    """A simulated study. Genotypes of non-causal variants are generated on demand."""

    options: SimulationOptions
    effects: dict[str, Any]
    """The entries of truth.json that describe the model of the trait."""
    samples: SimulatedSamples
    causal_variant_indices: Int64Array
    """The variant index of each row of `samples.causal_genotypes`."""
    allele_frequencies: Float64Array
    """`[ancestry, LD block]`."""

    @property
    def sample_ids(self) -> list[str]:
        return [f"s{index + 1}" for index in range(self.options.sample_count)]

    @property
    def variant_ids(self) -> list[str]:
        return _format_variant_ids(np.arange(self.options.variants))

    @property
    def ancestry(self) -> np.ndarray:
        """Each sample's ancestry group, "A" or "B"; with `admixture`, its fraction of B."""
        fractions = self.samples.ancestry_fractions
        return fractions.round(4) if self.options.admixture else np.where(fractions, "B", "A")

    def build_phenotype_table(self) -> pd.DataFrame:
        """Return the column `phenotype`, or the event and time columns of a survival trait."""
        phenotype = self.samples.phenotype
        if phenotype.times is not None:
            events = phenotype.values.astype(np.int8)
            return pd.DataFrame({EVENT_COLUMN_NAME: events, TIME_COLUMN_NAME: phenotype.times})
        values = phenotype.case_status if phenotype.is_binary else phenotype.values
        return pd.DataFrame({"phenotype": values})

    def compute_loci(self) -> tuple[Int64Array, Int64Array]:
        """Return each variant's zero-based chromosome index and its position."""
        block_count = self.options.ld_block_count
        blocks, offsets_in_block = np.divmod(np.arange(self.options.variants), self.options.linked)
        chromosomes = blocks * min(CHROMOSOME_COUNT, block_count) // block_count
        spacing = CHROMOSOME_LENGTH_BP // np.bincount(chromosomes).max()
        distances = np.where(offsets_in_block, min(LD_BLOCK_SPACING_BP, spacing), spacing)
        distances[self.causal_variant_indices] += MIN_CAUSAL_DISTANCE_BP
        genome_positions = np.cumsum(distances)
        first_variant_indices = np.searchsorted(chromosomes, chromosomes)
        return chromosomes, genome_positions - (genome_positions - distances)[first_variant_indices]

    def build_truth(self) -> dict[str, Any]:
        """Return the content of truth.json: the causal variants, their models and the options."""
        options = self.options
        causal_ids = _format_variant_ids(self.causal_variant_indices)
        main_effect_offset = options.interaction_count * options.order
        return {
            "interactions": [
                causal_ids[interaction_slice]
                for interaction_slice in split_range(main_effect_offset, options.order)
            ],
            "main_effects": causal_ids[main_effect_offset:],
            **self.effects,
            "settings": options.build_settings(),
            "version": VERSION,
        }

    def generate_genotype_chunks(self) -> Iterator[GenotypeMatrix]:
        """Yield minor allele counts in variant order, in chunks of complete LD blocks."""
        options, causal_indices = self.options, self.causal_variant_indices
        blocks_per_chunk = max(1, GENOTYPES_PER_CHUNK // (options.sample_count * options.linked))
        genotype_rng = _create_rng(options.seed, _RandomStream.GENOTYPES)
        missingness_rng = _create_rng(options.seed, _RandomStream.MISSINGNESS)
        for chunk in split_range(options.variants, options.linked * blocks_per_chunk):
            variant_indices = np.arange(chunk.start, chunk.stop)
            genotypes = self._generate_null_genotypes(variant_indices, genotype_rng)
            is_in_chunk = (causal_indices >= chunk.start) & (causal_indices < chunk.stop)
            causal_rows = causal_indices[is_in_chunk] - chunk.start
            genotypes[causal_rows] = self.samples.causal_genotypes[is_in_chunk]
            # Within an LD block, a genotype copies the previous one with probability `linkage`.
            for offset in range(1, options.linked):
                current = genotypes[offset :: options.linked]
                previous = genotypes[offset - 1 :: options.linked][: len(current)]
                copy_mask = _generate_mask(genotype_rng, current.shape, options.linkage)
                current += (previous - current) * copy_mask
            if options.missing:
                missing_mask = _generate_mask(missingness_rng, genotypes.shape, options.missing)
                genotypes |= -missing_mask.view(np.int8)  # MISSING_GENOTYPE has every bit set.
            yield genotypes

    def _generate_null_genotypes(
        self, variant_indices: Int64Array, rng: np.random.Generator
    ) -> GenotypeMatrix:
        """Return independent genotypes that depend on ancestry but not on the phenotype."""
        blocks = variant_indices // self.options.linked
        frequencies, frequencies_in_b = self.allele_frequencies[:, blocks, None].astype(np.float32)
        if self.options.has_population_structure:
            ancestry_fractions = self.samples.ancestry_fractions.astype(np.float32)
            frequencies = frequencies + (frequencies_in_b - frequencies) * ancestry_fractions
        thresholds = (frequencies * (2**16 - 1) + 0.5).astype(np.uint16)
        shape = 2, len(variant_indices), self.options.sample_count
        alleles = _generate_uniform_uint16(rng, shape) < thresholds
        return np.add(*alleles.view(np.int8))


def simulate_study(options: SimulationOptions) -> SimulatedStudy:
    """Generate the model of the trait, select the causal variants and draw the samples."""
    rng = _create_rng(options.seed, _RandomStream.MODELS_AND_SAMPLES)
    trait_model = (DiseaseModel if options.is_binary else LinearModel).generate(options, rng)
    main_effect_offset = options.interaction_count * options.order
    causal_count = main_effect_offset + options.main_effects
    causal_blocks = rng.choice(options.ld_block_count, causal_count, replace=False)
    # Sort in place within each interaction, and within the main effects.
    split_offsets = np.arange(options.order, main_effect_offset + 1, options.order)
    for block_group in np.split(causal_blocks, split_offsets):
        block_group.sort()

    ancestral_frequencies = rng.uniform(options.maf[0], options.maf[1], options.ld_block_count)
    ancestral_frequencies[causal_blocks[:main_effect_offset]] = np.repeat(
        [model.maf for model in trait_model.interactions], options.order
    )
    causal_frequencies = ancestral_frequencies[causal_blocks]
    frequencies = np.stack([ancestral_frequencies, ancestral_frequencies])
    if options.has_population_structure:
        # Balding-Nichols drift. Causal variants do not drift, so that pure models remain pure.
        concentration = (1 - options.fst) / options.fst
        frequencies = rng.beta(frequencies * concentration, (1 - frequencies) * concentration)
        frequencies[:, causal_blocks] = causal_frequencies
    population = Population(options, causal_frequencies)
    effects = trait_model.describe_effects(population)
    samples = trait_model.draw_samples(population, rng)
    return SimulatedStudy(options, effects, samples, causal_blocks * options.linked, frequencies)


def _format_variant_ids(variant_indices: Int64Array) -> list[str]:
    return [f"snp{index + 1}" for index in variant_indices.tolist()]


def _create_rng(seed: int, stream: _RandomStream) -> np.random.Generator:
    return np.random.default_rng([seed, stream.value])


def _generate_mask(
    rng: np.random.Generator, shape: tuple[int, ...], probability: float
) -> BoolArray:
    """Return a mask whose elements are true with `probability`, rounded to 16 bits."""
    return _generate_uniform_uint16(rng, shape) < round(probability * 2**16)


def _generate_uniform_uint16(
    rng: np.random.Generator, shape: tuple[int, ...]
) -> NDArray[np.uint16]:
    """Return four values per raw 64-bit word, which is several times faster than `rng.integers`."""
    count = int(np.prod(shape))
    return rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count].reshape(shape)
