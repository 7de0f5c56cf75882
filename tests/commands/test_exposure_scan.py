"""`amdr scan --interaction`, from a dataset to its tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.execution.clusters.providers.local import open_local_client
from amdr_dask.stats.phenotype import PhenotypeType
from workflows.exposure_scenarios import ExposureStudy, simulate_ancestry

SAMPLE_COUNT = 800


def simulate_study(variant_count, coefficients, is_categorical=False):
    """The first variants have the interaction `coefficients`, and 3% of the calls are missing."""
    rng = np.random.default_rng(0)
    frequencies = np.r_[np.full(len(coefficients), 0.3), rng.uniform(0.01, 0.5, variant_count)]
    genotypes = rng.binomial(2, frequencies[:variant_count], (SAMPLE_COUNT, variant_count))
    age, exposure = rng.standard_normal((2, SAMPLE_COUNT))
    exposure = rng.integers(3, size=SAMPLE_COUNT) if is_categorical else exposure + 0.5 * age
    predictor = exposure * ((genotypes[:, : len(coefficients)] - 0.6) @ coefficients) + 0.3 * age
    genotypes[rng.random(genotypes.shape) < 0.03] = -1
    if is_categorical:
        exposure = np.array(["a", "b", "c"])[exposure]
    columns = pd.DataFrame({"age": age, "exposure": exposure})
    return ExposureStudy(genotypes.astype(np.int8), columns, predictor)


def scan_study(study, phenotype_type=PhenotypeType.QUANTITATIVE, **options):
    phenotype = study.sample_phenotype(np.random.default_rng(1), phenotype_type)
    return study.scan_phenotype(phenotype, **options)


@pytest.mark.parametrize("phenotype_type", PhenotypeType)
def test_scan__screen_loses_no_significant_row(client, phenotype_type):
    study = simulate_study(300, np.linspace(0.15, 0.7, 8))
    study = replace(study, predictor=study.predictor + (study.genotypes[:, 7] == 1))
    screened, complete = (
        scan_study(study, phenotype_type, client=client, top=top).interactions for top in (0, 300)
    )
    assert len(complete) == 300
    assert 2 <= len(screened) <= 9
    pd.testing.assert_frame_equal(screened, complete.query("significant == 1"))


def test_scan__proxies_count_as_one_signal(client):
    study = simulate_study(40, [0.6])
    study.genotypes[:, 1:4] = study.genotypes[:, :1]
    result = scan_study(study, client=client, top=6, transform="none")
    rows = result.interactions
    assert (result.summary["significant"], result.summary["signals"]) == (4, 1)
    assert rows["signal"].tolist() == [1, 1, 1, 1, 2, 3]
    assert rows["q"][3] == pytest.approx(40 * rows["p"][3], rel=1e-6, abs=0)
    assert rows["beta"][0] == pytest.approx(0.6, abs=3 * rows["se"][0])
    assert rows["p_raw"].equals(rows["p"])
    assert result.summary["exposure_covariates"] == ["age"]
    assert result.exposure_effects is None


def test_scan__categorical_exposure_is_independent_of_the_thread_count(client, tmp_path):
    study = simulate_study(1100, [0.6], is_categorical=True)
    options = {"top": 5, "transform": "none"}
    result = scan_study(study, client=client, out=tmp_path / "two", **options)
    with open_local_client(1, {}) as single_thread_client:
        scan_study(study, client=single_thread_client, out=tmp_path / "one", **options)
    for name in "interactions.tsv", "exposure_effects.tsv":
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()
    assert result.summary["exposure_levels"] == ["a", "b", "c"]
    row, effects = result.interactions.iloc[0], result.exposure_effects[:3]
    assert row[["variant_1", "variant_2", "significant"]].tolist() == ["v0", "exposure", 1]
    assert np.isnan(row["beta"])
    assert effects["n"].sum() == row["n"] == (study.genotypes[:, 0] >= 0).sum()
    assert effects["beta"].tolist() == pytest.approx([0, 0.6, 1.2], abs=0.25)


def test_scan__without_reported_rows(client, tmp_path):
    result = scan_study(
        simulate_study(10, [0.0], is_categorical=True), client=client, top=0, out=tmp_path
    )
    assert result.interactions.empty
    assert result.exposure_effects.empty


def test_scan__genomic_control_corrects_unmodelled_ancestry(client):
    study = simulate_ancestry(np.random.default_rng(0))
    inflations = [
        scan_study(replace(study, columns=columns), client=client, top=0).summary[
            "interaction_inflation"
        ]
        for columns in (study.columns, study.columns.drop(columns="ancestry"))
    ]
    assert inflations[0] == 1
    assert inflations[1] > 1.3


def test_scan__rejects_a_factor_with_three_levels(client):
    study = simulate_study(10, [0.0])
    study.columns["age"] = np.arange(SAMPLE_COUNT) % 3
    study.columns["diet"] = np.arange(SAMPLE_COUNT) // 300
    with pytest.raises(amdr_dask.InputError, match="--factors diet has 3 unordered levels"):
        scan_study(study, client=client, factors=["diet"])


def test_scan__dry_run_counts_variants():
    summary = scan_study(simulate_study(30, [0.0]), dry_run=True).summary
    assert (summary["combinations"], summary["tasks"]) == (30, 2)
    assert 0 < summary["cpu_hours"] < 0.01
