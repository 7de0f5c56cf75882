"""Random genotypes, contingency tables and sgkit Datasets for the tests."""

from functools import reduce

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

VARIANTS_PER_CONTIG = 1000
VARIANT_SPACING = 2_000_000


def generate_genotypes(
    rng, variant_count, sample_count, missing_rate=0.0, frequency_range=(0.05, 0.95)
):
    """Return int8[variant, sample], with allele frequencies uniform in `frequency_range`."""
    frequencies = rng.uniform(*frequency_range, (variant_count, 1))
    genotypes = rng.binomial(2, frequencies, (variant_count, sample_count)).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    return genotypes


def generate_case_status(rng, case_fraction, log_odds):
    """Return int8[sample] from a logistic model with intercept `logit(case_fraction)`."""
    return (rng.random(len(log_odds)) < expit(logit(case_fraction) + log_odds)).astype(np.int8)


def generate_phenotype(rng, phenotype_type, predictor, censoring_scale=2.0, decimals=6):
    """Return a measurement with skewed noise, or censored times with the log hazard `predictor`."""
    if phenotype_type == "quantitative":
        values = predictor + rng.lognormal(0, 0.5, len(predictor)) / 0.6
        return Phenotype(PhenotypeType.QUANTITATIVE, values.round(decimals), None, True)
    event_times = rng.exponential(np.exp(-predictor))
    times = np.minimum(event_times, rng.exponential(censoring_scale, len(predictor)))
    return Phenotype(PhenotypeType.SURVIVAL, 1.0 * (times == event_times), times.round(decimals))


def generate_contingency_table(
    rng,
    order,
    sample_count,
    case_fraction=0.5,
    effect_size=0.5,
    stratum_count=1,
    frequency_range=(0.1, 0.5),
):
    """Return int32[stratum, cell, case_status]. Strata differ in allele frequencies and risk."""
    cell_effects = effect_size * rng.standard_normal(3**order)
    table = []
    for stratum_effect in np.linspace(-1, 1, stratum_count) if stratum_count > 1 else [0]:
        genotype_frequencies = [
            [(1 - frequency) ** 2, 2 * frequency * (1 - frequency), frequency * frequency]
            for frequency in rng.uniform(*frequency_range, order)
        ]
        cell_frequencies = reduce(np.kron, genotype_frequencies)
        cell_sizes = rng.multinomial(sample_count // stratum_count, cell_frequencies)
        risks = expit(logit(case_fraction) + stratum_effect + cell_effects)
        cases = rng.binomial(cell_sizes, risks)
        table.append(np.stack([cell_sizes - cases, cases], -1))
    return np.array(table, np.int32)


def build_dataset(genotypes, case_status, variant_ids=None, **sample_columns):
    """Return an sgkit Dataset with variants v0, v1, ... at 2 Mb spacing and samples p0, p1, ..."""
    variant_count, sample_count = genotypes.shape
    call_genotype = np.where(genotypes[..., None] < 0, -1, genotypes[..., None] > [1, 0])
    contig_indices, indices_in_contig = np.divmod(np.arange(variant_count), VARIANTS_PER_CONTIG)
    contig_count = variant_count // VARIANTS_PER_CONTIG + 1
    return xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), call_genotype.astype(np.int8)),
            "variant_id": ("variants", variant_ids or [f"v{i}" for i in range(variant_count)]),
            "variant_contig": ("variants", contig_indices),
            "variant_position": ("variants", VARIANT_SPACING * (1 + indices_in_contig)),
            "variant_allele": (("variants", "alleles"), np.tile(["A", "G"], (variant_count, 1))),
            "contig_id": ("contigs", [str(i + 1) for i in range(contig_count)]),
            "sample_id": ("samples", [f"p{i}" for i in range(sample_count)]),
            "sample_phenotype": ("samples", case_status),
            **{f"sample_{name}": ("samples", values) for name, values in sample_columns.items()},
        }
    )


def extract_combinations(frame):
    """Return each row's variant indices, parsed from the IDs that `build_dataset` assigns."""
    variant_ids = frame.filter(regex=r"^variant_\d").to_numpy()
    return [
        tuple(int(variant_id[1:]) for variant_id in row if isinstance(variant_id, str))
        for row in variant_ids
    ]
