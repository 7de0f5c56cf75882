"""The scan and MDR for quantitative and survival phenotypes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import amdr_dask
from amdr_dask.errors import InputError
from amdr_dask.execution import phase
from amdr_dask.search import candidate_reducer
from tests.random_data import (
    build_dataset,
    extract_combinations,
    generate_genotypes,
    generate_phenotype,
)

for_each_type = pytest.mark.parametrize("phenotype_type", ["quantitative", "survival"])


def generate_study(phenotype_type, compute_effect, variant_count=12, sample_count=800):
    """Return the genotypes, the phenotype, a Dataset, and the keywords that select its columns."""
    rng = np.random.default_rng(variant_count)
    genotypes = generate_genotypes(rng, variant_count, sample_count, 0, (0.3, 0.5))
    terms = (genotypes - genotypes.mean(1, keepdims=True)) / genotypes.std(1, keepdims=True)
    columns, keywords = {"age": rng.normal(size=sample_count)}, {"covar_name": "age"}
    phenotype = generate_phenotype(rng, phenotype_type, compute_effect(terms) + columns["age"] / 2)
    if phenotype.times is not None:
        columns["time"], keywords["survival_time"] = phenotype.times, "time"
    genotypes[rng.random(genotypes.shape) < 0.02] = -1
    return genotypes, phenotype, build_dataset(genotypes, phenotype.values, **columns), keywords


def list_significant_rows(table):
    rows = table.query("significant == 1")
    return list(zip(extract_combinations(rows), rows["p"], rows["q"], strict=True))


@for_each_type
@pytest.mark.parametrize(("order", "variant_count"), [(1, 200), (2, 30), (3, 12)])
def test_scan__screen_loses_no_significant_row(
    client, monkeypatch, phenotype_type, order, variant_count
):
    def compute_effect(terms):  # From below the FDR threshold to above it.
        products = np.array([terms[i : i + order].prod(0) for i in range(10)])
        return np.linspace(0.1, 0.3 if order < 3 else 0.4, 10) @ products

    *_, dataset, keywords = generate_study(phenotype_type, compute_effect, variant_count)
    keywords |= {"client": client, "order": order}
    complete = amdr_dask.scan(dataset, top=1000, **keywords)
    assert len(complete.interactions) == complete.summary["combinations"]
    monkeypatch.setattr(candidate_reducer, "MAX_REPORTED_ROWS", 100)
    screened = amdr_dask.scan(dataset, top=0, **keywords)
    expected = list_significant_rows(complete.interactions)
    assert len(expected) >= 2
    assert list_significant_rows(screened.interactions) == expected


@for_each_type
def test_scan__permutations_separate_interaction_from_main_effect(client, phenotype_type):
    *_, dataset, keywords = generate_study(
        phenotype_type, lambda terms: 0.3 * terms[0] * terms[1] + 0.5 * terms[2]
    )
    result = amdr_dask.scan(
        dataset, client=client, order=(2, 3), top=20, permutations=99, **keywords
    )
    table = result.interactions
    assert extract_combinations(table.query("p_fwer <= 0.05")) == [(0, 1)]
    assert table["p_fwer"][0] == table["p_perm"][0] == 0.01
    assert extract_combinations(result.main_effects.query("p_fwer == 0.01")) == [(2,)]
    null_rows = pd.concat([table, result.main_effects]).query("p > 0.05")
    assert (null_rows["p_perm"] / null_rows["p"]).median() == pytest.approx(1, abs=0.3)


def test_scan__describes_quantitative_cells_in_trait_units(client):
    genotypes, phenotype, dataset, _ = generate_study("quantitative", lambda x: x[0] * x[1] / 2)
    result = amdr_dask.scan(dataset, client=client, top=1, transform="none")
    row, is_called = result.interactions.iloc[0], genotypes[:2].min(0) >= 0
    cells, values = ([3, 1] @ genotypes[:2])[is_called], phenotype.values[is_called]
    expected = pd.Series(values).groupby(cells).agg(["count", "mean", "sem"])
    assert result.cells[["n", "mean", "se"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert result.cells["high_risk"].tolist() == (expected["mean"] > values.mean()).tolist()
    is_high_risk = result.cells["high_risk"].to_numpy(bool)[cells]
    high, low = values[is_high_risk], values[~is_high_risk]
    assert row["mean_difference"] == pytest.approx(high.mean() - low.mean())
    squared_t = ttest_ind(high, low).statistic ** 2
    explained = len(values) * values.var() * squared_t / (squared_t + len(values) - 2)
    assert row["chi2"] == pytest.approx(explained / phenotype.values.var(ddof=1))
    assert row["p_raw"] == row["p"]


def test_scan__describes_survival_cells(client):
    *_, dataset, keywords = generate_study(
        "survival", lambda x: np.log(3) * ((x[0] > 0) != (x[1] > 0)), sample_count=3000
    )
    result = amdr_dask.scan(dataset, client=client, top=1, **keywords)
    assert result.interactions["hazard_ratio"][0] == pytest.approx(3, rel=0.2)
    sums = result.cells.groupby("high_risk")[["n", "events", "expected_events"]].sum()
    assert (sums["events"] > sums["expected_events"]).tolist() == [False, True]
    curves = result.survival_curves.pivot(index="time", columns="high_risk")
    assert curves["at_risk"].iloc[0].tolist() == sums["n"].tolist()
    assert curves["survival"].dropna().iloc[1:].diff(axis=1)[1].max() < 0


def test_scan__withholds_events_of_under_five_samples(client):
    *_, dataset, keywords = generate_study("survival", lambda x: x[0] * x[1], 4, 60)
    result = amdr_dask.scan(dataset, client=client, top=6, **keywords)
    assert result.cells["n"].between(1, 4).any()
    assert result.cells["events"].isna().equals(result.cells["n"] < 5)
    assert result.survival_curves["at_risk"].min() == 5
    assert result.summary["time_name"] == "time"


@for_each_type
def test_run__bytes_do_not_depend_on_tasks(tmp_path, monkeypatch, phenotype_type):
    *_, dataset, keywords = generate_study(
        phenotype_type, lambda x: 0.3 * x[0] * x[1] + x[2] / 4, 8
    )
    keywords |= {"order": (2, 3), "top": 5, "cv": 2, "permutations": 10}
    amdr_dask.run(dataset, out=tmp_path / "a", threads=1, **keywords)
    monkeypatch.setattr(phase, "MIN_TASK_SECONDS", 1e-3)
    amdr_dask.run(dataset, out=tmp_path / "b", threads=2, **keywords)
    paths = [*tmp_path.glob("a/*.tsv"), tmp_path / "a/model.json"]
    assert len(paths) >= 6
    for path in paths:
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes(), path.name


@for_each_type
def test_run__relieff_retains_pair_in_every_fold(client, phenotype_type):
    *_, dataset, keywords = generate_study(phenotype_type, lambda x: 0.9 * x[0] * x[1], 30)
    result = amdr_dask.run(
        dataset, client=client, relieff=10, cv=3, top=3, permutations=19, **keywords
    )
    assert extract_combinations(result.interactions.query("p_fwer == 0.05")) == [(0, 1)]
    if phenotype_type == "quantitative":
        assert min(result.summary["r2_folds"]) > 0.05
    else:
        assert min(result.summary["c_index_folds"]) > 0.58


@for_each_type
@pytest.mark.parametrize("has_pair", [True, False])
def test_mdr__selects_pair_and_rejects_noise(client, phenotype_type, has_pair):
    *_, dataset, keywords = generate_study(phenotype_type, lambda x: has_pair * 0.4 * x[0] * x[1])
    models = amdr_dask.mdr(dataset, client=client, order=(1, 2), permutations=99, **keywords).models
    best = models.query("best == 1")
    assert (best["p_overall"].item() <= 0.05) == has_pair
    if has_pair:
        assert (extract_combinations(best), best["consistency"].item()) == ([(0, 1)], 10)


def test_mdr__quantitative_score_approximates_exhaustive_t_statistic(client):
    genotypes, phenotype, dataset, _ = generate_study("quantitative", lambda x: 0.2 * x[3] * x[7])
    models = amdr_dask.mdr(dataset, client=client, order=2, cv=0, permutations=0).models
    statistics = {}
    for pair in combinations(range(len(genotypes)), 2):
        is_called = genotypes[list(pair)].min(0) >= 0
        values = pd.Series(phenotype.analyzed_values[is_called])
        means = values.groupby(([3, 1] @ genotypes[list(pair)])[is_called]).transform("mean")
        statistics[pair] = ttest_ind(values[means > values.mean()], values[means <= values.mean()])[
            0
        ]
    assert extract_combinations(models) == [max(statistics, key=statistics.get)]
    assert models["z"].item() == pytest.approx(max(statistics.values()), rel=0.1)


@for_each_type
@pytest.mark.parametrize(
    ("command", "keywords", "reason"),
    [
        ("wrsmdr", {"prevalence": 0.1}, "WRSMDR converts case counts"),
        ("scan", {"as_published": True}, "--as-published"),
        ("scan", {"statistic": "or"}, "--statistic or"),
        ("scan", {"pvalues": "permutation", "permutations": 10}, "--pvalues permutation"),
    ],
)
def test_binary_method__refuses_other_types(client, phenotype_type, command, keywords, reason):
    *_, dataset, columns = generate_study(phenotype_type, lambda terms: 0, 4, 100)
    with pytest.raises(InputError, match=f"{reason}.* binary phenotype; got a {phenotype_type}"):
        getattr(amdr_dask, command)(dataset, client=client, **columns, **keywords)
