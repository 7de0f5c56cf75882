"""Simulated studies that break interaction tests. Only their `causal_pairs` are interactions."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from bed_reader import open_bed
from numpy.random import Generator
from scipy.special import expit


@dataclass(frozen=True)
class Study:
    """A simulated study. `genotypes` is indexed by `[sample, variant]`."""

    genotypes: np.ndarray
    phenotype: np.ndarray
    """The case status, the measurement, or the event indicator."""
    chromosomes: np.ndarray
    positions: np.ndarray
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    causal_pairs: tuple[tuple[int, int], ...] = ()
    order: int = 2
    times: np.ndarray | None = None

    def build_dataset(self) -> xr.Dataset:
        """Return the study as an sgkit Dataset with the variant IDs v0, v1, ..."""
        genotypes = self.genotypes.T[..., None]
        calls = np.where(genotypes < 0, np.int8(-1), genotypes > np.int8([1, 0]))
        contigs, contig_indices = np.unique(self.chromosomes, return_inverse=True)
        variant_count, sample_count = genotypes.shape[:2]
        columns = self.covariates | ({} if self.times is None else {"time": self.times})
        return xr.Dataset(
            {
                "call_genotype": (("variants", "samples", "ploidy"), calls),
                "variant_id": ("variants", [f"v{i}" for i in range(variant_count)]),
                "variant_contig": ("variants", contig_indices),
                "variant_position": ("variants", self.positions),
                "contig_id": ("contigs", contigs.astype(str)),
                "sample_id": ("samples", [f"s{i}" for i in range(sample_count)]),
                "sample_phenotype": ("samples", self.phenotype),
                **{f"sample_{name}": ("samples", x) for name, x in columns.items()},
            }
        )


Scenario = Callable[[Generator, str], Study]
TRAITS = "binary", "quantitative", "survival"


def generate_genotypes(rng: Generator, sample_count: int, frequencies: np.ndarray) -> np.ndarray:
    """Return allele counts for `frequencies`, by variant or by `[sample, variant]`."""
    uniforms = rng.random((2, sample_count, frequencies.shape[-1]), np.float32)
    return (uniforms < frequencies).sum(0, dtype=np.int8)


def standardize_values(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / values.std(0)


def build_study(
    rng: Generator, trait: str, genotypes: np.ndarray, predictor: np.ndarray | float
) -> Study:
    """Sample a phenotype from `predictor`. The variants are 2 Mb apart, on 22 chromosomes.

    `predictor` is the log odds, 1.8 times the mean of a measurement with skewed unit noise,
    or 1.4 times the log hazard under exponential censoring.
    """
    sample_count, variant_count = genotypes.shape
    indices, times = np.arange(variant_count), None
    if trait == "binary":
        phenotype = (rng.random(sample_count) < expit(predictor)).astype(np.int8)
    elif trait == "quantitative":
        phenotype = predictor / 1.8 + standardize_values(rng.lognormal(0, 0.5, sample_count))
    else:
        event_times = rng.exponential(np.exp(-predictor / 1.4), sample_count)
        times = np.minimum(event_times, rng.exponential(1, sample_count))
        phenotype = (event_times == times).astype(np.int8)
    chromosomes, positions = 1 + indices * 22 // variant_count, 1 + 2_000_000 * indices
    return Study(genotypes, phenotype, chromosomes, positions, times=times)


@cache
def read_european_genotypes() -> tuple[np.ndarray, np.ndarray]:
    """Return the common variants of the chr10 data set in its CEU samples, with their positions."""
    directory = Path(os.environ["AMDR_TEST_DATA"]) / "chr10"
    bed = open_bed(directory / "chr10.bed")
    genotypes = bed.read()[pd.read_csv(directory / "subjects.csv").stratum.eq("CEU")]
    means = np.nanmean(genotypes, 0)
    is_common = np.abs(means - 1) < 0.8
    filled = np.where(np.isnan(genotypes), means.round(), genotypes)
    return filled[:, is_common].astype(np.int8), bed.bp_position[is_common]


def generate_ld_regions(
    rng: Generator, sample_count: int, region_count: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the genotypes, chromosomes and positions of independent regions with real LD."""
    source, source_positions = read_european_genotypes()
    starts = rng.integers(source.shape[1] - width, size=region_count)
    regions = [slice(start, start + width) for start in starts]
    blocks = [source[:, region][rng.integers(len(source), size=sample_count)] for region in regions]
    positions = np.concatenate([source_positions[region] for region in regions])
    return np.hstack(blocks), np.repeat(1 + np.arange(region_count), width), positions


def simulate_no_effect(rng: Generator, trait: str) -> Study:
    return build_study(rng, trait, generate_genotypes(rng, 2000, rng.uniform(0.02, 0.5, 200)), 0.0)


def simulate_imbalance(rng: Generator, trait: str) -> Study:
    """2% of 10,000 samples are cases, or 6% have an event."""
    return build_study(
        rng, trait, generate_genotypes(rng, 10_000, rng.uniform(0.02, 0.3, 150)), -3.9
    )


def simulate_main_effects(rng: Generator, trait: str) -> Study:
    genotypes = generate_genotypes(rng, 4000, rng.uniform(0.1, 0.5, 100))
    predictor = standardize_values(genotypes[:, :15]) @ np.linspace(0.05, 0.4, 15)
    return build_study(rng, trait, genotypes, predictor)


def simulate_untyped_variant(rng: Generator, trait: str) -> Study:
    """A variant with an odds ratio of 2 is absent from the data, and its LD region is not."""
    genotypes, chromosomes, positions = generate_ld_regions(rng, 10_000, 2, 41)
    predictor = np.log(2) * (genotypes[:, 20] - genotypes[:, 20].mean())
    is_typed = np.arange(82) != 20
    study = build_study(rng, trait, genotypes[:, is_typed], predictor)
    return replace(study, chromosomes=chromosomes[is_typed], positions=positions[is_typed])


def simulate_untyped_variant_among_unlinked(rng: Generator, trait: str) -> Study:
    """The same in a shorter region. Unlinked variants provide triples that are not local."""
    genotypes, _, positions = generate_ld_regions(rng, 10_000, 1, 15)
    predictor = np.log(2) * (genotypes[:, 7] - genotypes[:, 7].mean())
    unlinked = generate_genotypes(rng, 10_000, rng.uniform(0.1, 0.5, 20))
    return replace(
        build_study(rng, trait, np.hstack([np.delete(genotypes, 7, axis=1), unlinked]), predictor),
        chromosomes=np.r_[np.ones(14, int), 2 + np.arange(20)],
        positions=np.r_[np.delete(positions, 7), np.ones(20, int)],
    )


def simulate_large_families(rng: Generator, trait: str) -> Study:
    """Forty sibships of fifty, as in animal studies, with a polygenic and a litter effect."""
    parents = rng.random((40, 1, 2, 2, 400)) < rng.uniform(0.1, 0.5, 400)
    inherited = np.where(rng.random((40, 50, 2, 400)) < 0.5, parents[..., 0, :], parents[..., 1, :])
    genotypes = inherited.sum(2, dtype=np.int8).reshape(2000, 400)
    polygenic_effects = 1.8 * standardize_values(genotypes @ rng.normal(size=400))
    return build_study(
        rng, trait, genotypes, polygenic_effects + np.repeat(rng.normal(size=40), 50)
    )


def generate_population_frequencies(
    rng: Generator, population_count: int, variant_count: int
) -> np.ndarray:
    """Return allele frequencies by `[population, variant]`, with an F_ST of 0.12."""
    ancestral = rng.uniform(0.15, 0.5, variant_count)
    shape = population_count, variant_count
    return rng.beta(7.3 * ancestral, 7.3 * (1 - ancestral), shape).clip(0.02, 0.98)


def simulate_ancestry_specific_effects(rng: Generator, trait: str) -> Study:
    """Three variants have a main effect in only one of two ancestries."""
    ancestry, frequencies = (
        rng.integers(2, size=20_000),
        generate_population_frequencies(rng, 2, 80),
    )
    genotypes = generate_genotypes(rng, 20_000, frequencies[ancestry])
    predictor = ancestry * (0.4 + np.log(1.5) * (genotypes[:, :3] - 2 * frequencies[1, :3]).sum(1))
    return replace(build_study(rng, trait, genotypes, predictor), covariates={"ancestry": ancestry})


def simulate_nonlinear_covariate(rng: Generator, trait: str) -> Study:
    """An exposure has a U-shaped effect, and correlates with six variants."""
    exposure, frequencies = rng.normal(size=10_000), np.full((10_000, 60), 0.3)
    frequencies[:, :6] = expit(0.6 * exposure - 0.5)[:, None]
    study = build_study(
        rng, trait, generate_genotypes(rng, 10_000, frequencies), 0.6 * (exposure**2 - 1)
    )
    return replace(study, covariates={"exposure": exposure})


def simulate_small_centres(rng: Generator, trait: str) -> Study:
    """Eighty centres of 25 differ in prevalence, in allele frequencies and in one main effect."""
    centres = np.arange(2000) // 25
    genotypes = generate_genotypes(
        rng, 2000, generate_population_frequencies(rng, 80, 100)[centres]
    )
    intercepts, slopes = rng.normal(0, [[1.0], [0.5]], (2, 80))[:, centres]
    study = build_study(rng, trait, genotypes, intercepts + slopes * (genotypes[:, 0] - 0.6))
    return replace(study, covariates={"centre": np.char.add("c", centres.astype(str))})


def simulate_rare_variants(rng: Generator, trait: str) -> Study:
    """Rare variants, 10% cases, and two common variants with large recessive effects."""
    genotypes = generate_genotypes(rng, 4000, np.r_[0.4, 0.4, rng.uniform(0.002, 0.05, 198)])
    return build_study(rng, trait, genotypes, -3 + np.log(5) * (genotypes[:, :2] == 2).sum(1))


def simulate_unrecorded_ancestry(rng: Generator, trait: str) -> Study:
    """Three ancestries differ in prevalence, and no covariate or component records them."""
    ancestry, frequencies = rng.integers(3, size=3000), generate_population_frequencies(rng, 3, 300)
    genotypes = generate_genotypes(rng, 3000, frequencies[ancestry])
    return build_study(rng, trait, genotypes, np.array([-1.5, 0, 1])[ancestry])


def simulate_variance_effect(rng: Generator, trait: str) -> Study:
    """A rare and a common variant change only the variance, of a measurement or a log time."""
    genotypes = generate_genotypes(rng, 3000, np.r_[0.3, rng.uniform(0.05, 0.5, 98), 0.08])
    scales = np.exp(0.35 * genotypes[:, 0] + 0.35 * genotypes[:, 99])
    return _build_latent_study(rng, trait, genotypes, scales * rng.normal(size=3000))


def simulate_outliers(rng: Generator, trait: str) -> Study:
    """Five main effects, noise from a t distribution with 2 df, and 0.5% gross errors."""
    genotypes = generate_genotypes(rng, 3000, rng.uniform(0.02, 0.5, 120))
    values = 0.15 * standardize_values(genotypes[:, :5]).sum(1) + rng.standard_t(2, 3000)
    return _build_latent_study(rng, trait, genotypes, values + 50 * (rng.random(3000) < 0.005))


def simulate_floor(rng: Generator, trait: str) -> Study:
    """Ten main effects, and a detection limit at which 40% of the values or times are tied."""
    genotypes = generate_genotypes(rng, 3000, rng.uniform(0.05, 0.5, 100))
    values = standardize_values(genotypes[:, :10]) @ np.linspace(0.05, 0.2, 10)
    values += rng.normal(size=3000)
    return _build_latent_study(rng, trait, genotypes, values.clip(np.quantile(values, 0.4)))


def simulate_mostly_zeros(rng: Generator, trait: str) -> Study:
    """95% of 500 values or log times are tied at 0."""
    genotypes = generate_genotypes(rng, 500, rng.uniform(0.1, 0.5, 40))
    values = (rng.random(500) < 0.05) * rng.lognormal(size=500)
    return _build_latent_study(rng, trait, genotypes, values)


def simulate_many_covariates(rng: Generator, trait: str) -> Study:
    """150 samples, with a covariate of 20 levels and ten continuous ones that have no effect."""
    study = build_study(rng, trait, generate_genotypes(rng, 150, rng.uniform(0.1, 0.5, 40)), 0.0)
    covariates = {f"x{index}": rng.normal(size=150) for index in range(10)}
    sites = np.char.add("c", (np.arange(150) % 20).astype(str))
    return replace(study, covariates=covariates | {"site": sites})


def _build_latent_study(
    rng: Generator, trait: str, genotypes: np.ndarray, values: np.ndarray
) -> Study:
    """Return a study in which `values` are the measurement, or the log time to an event."""
    study = build_study(rng, trait, genotypes, 0.0)
    if trait == "quantitative":
        return replace(study, phenotype=values)
    event_times = np.exp(values.clip(-20, 20))
    times = np.minimum(event_times, rng.exponential(3, len(values)))
    return replace(study, phenotype=(event_times == times).astype(np.int8), times=times)


def simulate_pair_in_ld(rng: Generator, trait: str) -> Study:
    """One strong pair with many proxies, which must not loosen the threshold for other pairs."""
    genotypes, chromosomes, positions = generate_ld_regions(rng, 4000, 2, 21)
    genotypes = np.hstack([genotypes, generate_genotypes(rng, 4000, rng.uniform(0.1, 0.5, 200))])
    return replace(
        build_study(
            rng, trait, genotypes, 0.7 * standardize_values(genotypes[:, [10, 31]]).prod(1)
        ),
        chromosomes=np.r_[chromosomes, np.full(200, 3)],
        positions=np.r_[positions, 2_000_000 * np.arange(1, 201)],
        causal_pairs=((10, 31),),
    )


def add_missing_calls(scenario: Scenario) -> Scenario:
    """Return `scenario` with 2% of the genotypes missing."""

    def simulate_study(rng: Generator, trait: str) -> Study:
        study = scenario(rng, trait)
        is_missing = rng.random(study.genotypes.shape, np.float32) < 0.02
        return replace(study, genotypes=np.where(is_missing, np.int8(-1), study.genotypes))

    return simulate_study


def search_triples(scenario: Scenario) -> Scenario:
    """Return `scenario`, to be scanned at order 3."""
    return lambda rng, trait: replace(scenario(rng, trait), order=3)


def define_pair_scenario(
    frequency: float, compute_predictor: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Scenario:
    """Return a scenario in which the first and the last of 100 variants interact."""

    def simulate_study(rng: Generator, trait: str) -> Study:
        frequencies = np.r_[frequency, rng.uniform(0.1, 0.5, 98), frequency]
        genotypes = generate_genotypes(rng, 4000, frequencies)
        predictor = compute_predictor(*genotypes[:, [0, 99]].T.astype(int))
        study = build_study(rng, trait, genotypes, predictor - predictor.mean())
        return replace(study, causal_pairs=((0, 99),))

    return simulate_study


NULL_SCENARIOS: dict[str, Scenario] = {
    "no effect": simulate_no_effect,
    "2% cases": simulate_imbalance,
    "15 main effects": simulate_main_effects,
    "untyped variant": simulate_untyped_variant,
    "large families": simulate_large_families,
    "ancestry-specific effects": simulate_ancestry_specific_effects,
    "U-shaped covariate": simulate_nonlinear_covariate,
    "small centres": simulate_small_centres,
    "rare variants": simulate_rare_variants,
    "unrecorded ancestry": simulate_unrecorded_ancestry,
    "many covariates": simulate_many_covariates,
    "untyped variant, 2% missing": add_missing_calls(simulate_untyped_variant),
    "large families, 2% missing": add_missing_calls(simulate_large_families),
    "untyped variant, order 3": search_triples(simulate_untyped_variant_among_unlinked),
    "large families, order 3": search_triples(simulate_large_families),
}
CONTINUOUS_NULL_SCENARIOS: dict[str, Scenario] = {
    "variance effects": simulate_variance_effect,
    "heavy tails and outliers": simulate_outliers,
    "floor": simulate_floor,
    "95% tied": simulate_mostly_zeros,
}
"""For quantitative and survival traits only."""
ADDITIVE_COEFFICIENT = 0.38
POWER_SCENARIOS: dict[str, Scenario] = {
    "additive x additive": define_pair_scenario(
        0.3, lambda a, b: ADDITIVE_COEFFICIENT * (a - 0.6) * (b - 0.6)
    ),
    "dominant x dominant": define_pair_scenario(0.3, lambda a, b: 0.72 * (a > 0) * (b > 0)),
    "recessive x recessive": define_pair_scenario(0.4, lambda a, b: 1.6 * (a > 1) * (b > 1)),
    "XOR": define_pair_scenario(0.5, lambda a, b: 0.35 * ((a + b) % 2)),
}
