"""Sex is a covariate of X variants, which are also recognized without chromosome names."""

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.io.variants.selection import NON_AUTOSOME_REASON
from amdr_dask.pipeline.quality_control import X_LINKED_REASON
from tests.pipeline.filtered_studies import create_dataset, filter_genotypes, simulate_genotypes


def simulate_study(x_count, male_fraction=0.5, sample_count=1500):
    """Return 5 autosomal and `x_count` X variants, a status that depends on sex only, and sex."""
    rng = np.random.default_rng(0)
    is_male = rng.random(sample_count) < male_fraction
    alleles = rng.random((2, x_count, sample_count)) < rng.uniform(0.25, 0.5, (x_count, 1))
    x_genotypes = np.where(is_male, 2 * alleles[0], alleles.sum(0))
    genotypes = np.vstack([simulate_genotypes(rng, 5, sample_count), x_genotypes]).astype(np.int8)
    case_status = (rng.random(sample_count) < np.where(is_male, 0.75, 0.25)).astype(int)
    return genotypes, case_status, ["1"] * 5 + ["X"] * x_count, np.where(is_male, 1, 2)


@pytest.mark.parametrize(("x_count", "has_sex_column"), [(3, True), (3, False), (30, False)])
def test_scan__x_has_no_effect_if_prevalence_differs_by_sex(client, x_count, has_sex_column):
    *study, sex = simulate_study(x_count)
    dataset = create_dataset(*study, **({"sex": sex} if has_sex_column else {}))
    result = amdr_dask.scan(dataset, client=client, chr="1,X", top=40)
    assert len(result.main_effects) == 5 + x_count
    assert result.main_effects["p"].min() > 1e-3


@pytest.mark.parametrize("recorded_codes", [(0, 0), (1, 2), (2, 1)])
def test_apply_filters__infers_unknown_sex(tmp_path, recorded_codes):
    *study, sex = simulate_study(40)
    recorded_sex = np.where(np.arange(len(sex)) % 2, 0, np.take(recorded_codes, sex - 1))
    result = filter_genotypes(create_dataset(*study, sex=recorded_sex), tmp_path, chr=("X",))
    assert result.samples.covariates["sex"].dtype == "category"
    assert (
        result.samples.covariates["sex"].tolist() == np.where(sex == 1, "male", "female").tolist()
    )


@pytest.mark.parametrize(
    ("male_fraction", "options", "expected_count"),
    [
        (0, {"chr": ("X",)}, 0),
        (1, {"chr": ("X",)}, 0),
        (0.5, {}, 0),
        (0.5, {"chr": ("X",), "covar_name": ("sex",)}, 1),
    ],
)
def test_apply_filters__adds_no_redundant_covariate(
    tmp_path, male_fraction, options, expected_count
):
    *study, sex = simulate_study(3, male_fraction)
    dataset = create_dataset(*study, **({"sex": sex} if male_fraction == 0.5 else {}))
    samples = filter_genotypes(dataset, tmp_path, **options).samples
    assert len(samples.covariates.columns) == expected_count


def test_apply_filters__excludes_x_variants_without_chromosome_names(tmp_path):
    genotypes, case_status, _, sex = simulate_study(4)
    genotypes[0] = 0
    genotypes[0, np.flatnonzero(sex == 2)[:6]] = 1  # A rare variant, in females by chance.
    genotypes[1] = 2 * (genotypes[1] > 0)  # Heterozygous in neither sex.
    sex[:10] = 3 - sex[:10]  # Errors in the recorded sex.
    table = pd.DataFrame(genotypes.T).add_prefix("rs").assign(sex=sex, status=case_status)
    table.to_csv(tmp_path / "study.csv", index=False)
    result = filter_genotypes(tmp_path / "study.csv", tmp_path)
    assert result.exclusion_reasons.tolist() == [""] * 5 + [X_LINKED_REASON] * 4


@pytest.mark.parametrize(
    ("male_fraction", "expected_reason"), [(0.5, NON_AUTOSOME_REASON), (0, "")]
)
def test_apply_filters__recognizes_x_coded_as_23_without_sex(
    tmp_path, male_fraction, expected_reason
):
    genotypes, case_status, _, _ = simulate_study(6, male_fraction)
    dataset = create_dataset(genotypes, case_status, ["1"] * 5 + ["23"] * 6)
    # `variant_quality` marks a Dataset from a VCF, in which 23 can be an autosome.
    dataset["variant_quality"] = "variants", np.zeros(len(genotypes), np.float32)
    reasons = filter_genotypes(dataset, tmp_path).exclusion_reasons
    assert reasons.tolist() == [""] * 5 + [expected_reason] * 6


def test_apply_filters__hwe_tests_female_controls_on_x(tmp_path):
    genotypes, case_status, chromosomes, sex = simulate_study(3)
    for row, status in (0, 0), (1, 1), (5, 0):
        genotypes[row, (case_status == status) & (genotypes[row] == 1)] = 2
    dataset = create_dataset(genotypes, case_status, chromosomes, sex=sex, site=sex % 2)
    result = filter_genotypes(dataset, tmp_path, chr=("1", "X"), hwe=1e-6, factors=("site",))
    assert result.variant_indices.tolist() == [1, 2, 3, 4, 6, 7]
    assert result.exclusion_reasons[0] == "Hardy-Weinberg p-value in controls below --hwe 1e-06"
    assert len(result.genotype_counts) == 7
