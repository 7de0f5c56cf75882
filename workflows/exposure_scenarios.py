"""Simulated studies of one exposure. Only `simulate_interaction` has a true interaction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit

import amdr_dask
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from workflows.interaction_scenarios import Study, generate_genotypes, standardize_values

SAMPLE_COUNT = 2000
VARIANT_COUNT = 300
INTERACTION_COEFFICIENTS = {
    PhenotypeType.BINARY: 0.4,
    PhenotypeType.QUANTITATIVE: 0.18,
    PhenotypeType.SURVIVAL: 0.28,
}


@dataclass(frozen=True)
class ExposureStudy:
    """The determinants of a phenotype. `genotypes` is indexed by `[sample, variant]`."""

    genotypes: np.ndarray
    columns: pd.DataFrame
    """The covariates, and `exposure`."""
    predictor: np.ndarray
    """The log odds, the mean or the log hazard, up to a constant."""
    noise_scale: np.ndarray | float = 1.0
    """Multiplies the errors of a measurement, of a logistic liability or of a log time."""
    event_fraction: float = 0.4
    has_skewed_errors: bool = False

    def sample_phenotype(self, rng: Generator, phenotype_type: PhenotypeType) -> Phenotype:
        """Return a phenotype with about `event_fraction` cases or events."""
        count = len(self.predictor)
        if phenotype_type is PhenotypeType.QUANTITATIVE:
            errors = rng.standard_normal(count)
            errors = standardize_values(np.exp(errors)) if self.has_skewed_errors else errors
            values = self.predictor + self.noise_scale * errors
            return Phenotype(phenotype_type, values, uses_rank_transform=True)
        if phenotype_type is PhenotypeType.BINARY:
            intercept = brentq(
                lambda x: expit(x + self.predictor).mean() - self.event_fraction, -50, 50
            )
            liabilities = intercept + self.predictor + self.noise_scale * rng.logistic(size=count)
            return Phenotype(phenotype_type, (liabilities > 0) * 1.0)
        times = rng.exponential(size=count) ** self.noise_scale * np.exp(-self.predictor)
        censoring_times = rng.uniform(0.5, 1, count)
        censoring_times *= np.quantile(times / censoring_times, self.event_fraction)
        events = (times <= censoring_times) * 1.0
        return Phenotype(phenotype_type, events, np.minimum(times, censoring_times))

    def scan_phenotype(self, phenotype: Phenotype, **options: object) -> amdr_dask.Result:
        """Run `amdr scan --interaction exposure`. The variant IDs are v0, v1, ..."""
        indices = np.arange(self.genotypes.shape[1])
        columns = {str(name): column.to_numpy() for name, column in self.columns.items()}
        study = Study(
            self.genotypes,
            phenotype.values,
            np.ones_like(indices),
            1 + 2_000_000 * indices,
            columns,
            times=phenotype.times,
        )
        if phenotype.times is not None:
            options["survival_time"] = "time"
        options["covar_name"] = [name for name in columns if name != "exposure"]
        return amdr_dask.scan(study.build_dataset(), interaction="exposure", **options)


def _generate_common_variants(rng: Generator, variant_count: int) -> np.ndarray:
    return generate_genotypes(rng, SAMPLE_COUNT, rng.uniform(0.1, 0.5, variant_count))


def generate_rare_variants(rng: Generator, variant_count: int) -> np.ndarray:
    """Return genotypes with log-uniform allele frequencies from 0.5% to 20%."""
    frequencies = np.exp(rng.uniform(np.log(0.005), np.log(0.2), variant_count))
    return generate_genotypes(rng, SAMPLE_COUNT, frequencies)


def _build_columns(rng: Generator, exposure: np.ndarray | pd.Categorical) -> pd.DataFrame:
    return pd.DataFrame({"age": rng.standard_normal(SAMPLE_COUNT), "exposure": exposure})


def simulate_unequal_variance(rng: Generator) -> ExposureStudy:
    """The standard deviation of the errors grows by a factor of 1.6 with each unit of exposure."""
    columns = _build_columns(rng, exposure := rng.standard_normal(SAMPLE_COUNT))
    predictor = 0.3 * (exposure + columns["age"].to_numpy())
    genotypes = _generate_common_variants(rng, VARIANT_COUNT)
    return ExposureStudy(genotypes, columns, predictor, 1.6**exposure)


def simulate_ancestry(rng: Generator) -> ExposureStudy:
    """Two ancestries at Fst 0.1 differ in the exposure, its effect and five variants' effects."""
    ancestry = rng.integers(2, size=SAMPLE_COUNT)
    frequencies = rng.uniform(0.2, 0.8, VARIANT_COUNT)
    frequencies = rng.beta(9 * frequencies, 9 * (1 - frequencies), (2, VARIANT_COUNT))
    genotypes = generate_genotypes(rng, SAMPLE_COUNT, frequencies[ancestry])
    exposure = rng.standard_normal(SAMPLE_COUNT) + 1.5 * ancestry
    genetic_effect = (genotypes[:, :5] - genotypes[:, :5].mean(0)) @ [0.6, -0.6, 0.6, -0.6, 0.6]
    predictor = ancestry * (genetic_effect + 0.8 * exposure - 0.5) - 0.2 * exposure
    columns = _build_columns(rng, exposure).assign(ancestry=pd.Categorical(ancestry))
    return ExposureStudy(genotypes, columns, predictor)


def simulate_nonlinear_effect(rng: Generator) -> ExposureStudy:
    """The exposure has a threshold effect. Five variants with dominant effects explain a third of
    its variance.
    """
    genotypes = _generate_common_variants(rng, VARIANT_COUNT)
    exposure = standardize_values(genotypes[:, :5].sum(1) + 2 * rng.standard_normal(SAMPLE_COUNT))
    predictor = 1.5 * np.maximum(exposure - 0.3, 0) + 0.4 * (genotypes[:, :5] > 0).sum(1)
    return ExposureStudy(genotypes, _build_columns(rng, exposure), predictor)


def simulate_skewed_exposure(rng: Generator) -> ExposureStudy:
    """A log-normal exposure, rare variants, and either skewed errors or 2% cases or events."""
    exposure = rng.lognormal(size=SAMPLE_COUNT)
    return ExposureStudy(
        generate_rare_variants(rng, VARIANT_COUNT),
        _build_columns(rng, exposure),
        0.3 * np.log(exposure),
        event_fraction=0.02,
        has_skewed_errors=True,
    )


def simulate_small_level(rng: Generator) -> ExposureStudy:
    """Rare variants and three levels. One has 3% of the samples, and twice the error scale."""
    codes = rng.choice(3, SAMPLE_COUNT, p=[0.6, 0.37, 0.03])
    return ExposureStudy(
        generate_rare_variants(rng, VARIANT_COUNT),
        _build_columns(rng, pd.Categorical.from_codes(codes, ["a", "b", "c"])),
        0.4 * codes,
        np.where(codes == 2, 2.0, 1.0),
        event_fraction=0.2,
        has_skewed_errors=True,
    )


def simulate_interaction(rng: Generator, phenotype_type: PhenotypeType) -> ExposureStudy:
    """The variant v0, with an allele frequency of 0.3, interacts with a normal exposure."""
    study = simulate_unequal_variance(rng)
    study.genotypes[:, 0] = rng.binomial(2, 0.3, SAMPLE_COUNT)
    product = (study.genotypes[:, 0] - 0.6) * study.columns["exposure"].to_numpy()
    predictor = study.predictor + INTERACTION_COEFFICIENTS[phenotype_type] * product
    return replace(study, predictor=predictor, noise_scale=1.0)


NULL_SCENARIOS: dict[str, Callable[[Generator], ExposureStudy]] = {
    "unequal variance": simulate_unequal_variance,
    "ancestry": simulate_ancestry,
    "nonlinear effect": simulate_nonlinear_effect,
    "skewed exposure": simulate_skewed_exposure,
    "small level": simulate_small_level,
}
