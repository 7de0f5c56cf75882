"""The null model, the output columns and the permutations of the default interaction test."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import chdtrc

import amdr_dask
from amdr_dask.stats.regression.fitting import RegressionData
from amdr_dask.stats.resampling import generate_permutations
from tests import interaction_reference, reference
from tests.random_data import (
    build_dataset,
    extract_combinations,
    generate_case_status,
    generate_genotypes,
)


def generate_study(seed, variant_count=6, sample_count=1000, interaction_effect=1.0):
    """Return genotypes and case status, in which v0 and v1 have a product term."""
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, variant_count, sample_count, 0, (0.3, 0.45))
    centered = genotypes[:2] - genotypes[:2].mean(1, keepdims=True)
    return genotypes, generate_case_status(rng, 0.5, interaction_effect * centered.prod(0))


def index_by_combination(table):
    return dict(zip(extract_combinations(table), table.itertuples(), strict=True))


def extract_significant_pairs(result):
    return extract_combinations(result.interactions.query("significant == 1"))


def generate_proxies(rng, genotypes, count, copy_rate):
    """Return `count` rows that equal the vector `genotypes` in a fraction `copy_rate` or more."""
    copies = np.tile(genotypes, (count, 1))
    return np.where(rng.random(copies.shape) < copy_rate, copies, rng.permuted(copies, axis=1))


def test_scan__beta_counts_minor_allele(client):
    """v2 has the genotypes of v0, with its alleles in the opposite order."""
    genotypes, case_status = generate_study(0, sample_count=3000, interaction_effect=0.5)
    genotypes[0, :100] = -1
    genotypes[2] = np.where(genotypes[0] < 0, -1, 2 - genotypes[0])
    result = amdr_dask.scan(build_dataset(genotypes, case_status), client=client)
    rows = index_by_combination(result.interactions)
    row, swapped = rows[0, 1], rows[1, 2]
    assert abs(row.beta - 0.5) < 2 * row.se < 0.2
    assert (row.allele_1, row.allele_2, swapped.allele_2) == ("G", "G", "A")
    frequencies = genotypes[0, 100:].mean() / 2, genotypes[1].mean() / 2
    assert (row.maf_1, row.maf_2) == pytest.approx(frequencies)
    assert (swapped.maf_2, swapped.beta, swapped.se) == pytest.approx((row.maf_1, row.beta, row.se))
    assert row.p == pytest.approx(min(2 * row.p_additive, row.p_interaction), rel=1e-5, abs=0)
    single = index_by_combination(result.main_effects)
    assert single[0,].beta == pytest.approx(single[2,].beta)
    wald_statistic = (single[0,].beta / single[0,].se) ** 2
    assert single[0,].p_additive == pytest.approx(chdtrc(1, wald_statistic), rel=0.02)

    # Without allele names, `beta` is per unit of the input's counts, so its sign follows them.
    unnamed = build_dataset(genotypes, case_status).drop_vars("variant_allele")
    rows = index_by_combination(amdr_dask.scan(unnamed, client=client).interactions)
    assert (rows[0, 1].beta, rows[1, 2].beta) == pytest.approx((row.beta, -row.beta))


def test_scan__finds_pair_in_study_of_two_genes(client):
    """Most pairs are proxies of the causal pair, so they must not count as inflation."""
    genotypes, case_status = generate_study(1, interaction_effect=0.9)
    rng = np.random.default_rng(1)
    genes = np.vstack([generate_proxies(rng, row, 34, 0.85) for row in genotypes[:2]])
    genes[[0, 34]] = genotypes[:2]
    dataset = build_dataset(genes, case_status)
    dataset["variant_position"][:] = 1 + 1000 * np.arange(68) + 50_000_000 * (np.arange(68) // 34)
    result = amdr_dask.scan(dataset, client=client, top=0, fdr=1e-4)
    assert (0, 34) in extract_significant_pairs(result)
    assert result.summary["interaction_inflation"] == 1


@pytest.mark.parametrize("has_positions", [True, False])
def test_scan__local_pair_is_not_significant(client, has_positions):
    """Without positions, v0 and v1 are local because their r² exceeds 0.1."""
    rng = np.random.default_rng(2)
    genotypes = generate_genotypes(rng, 6, 2000, 0, (0.4, 0.5))
    genotypes[1] = generate_proxies(rng, genotypes[0], 1, 0.55)
    log_odds = (genotypes[[0, 2]] - 0.9) * (genotypes[[1, 3]] - 0.9)
    dataset = build_dataset(genotypes, generate_case_status(rng, 0.45, 0.8 * log_odds.sum(0)))
    if has_positions:
        dataset["variant_position"][1] = 2_001_000
    else:
        dataset = dataset.drop_vars(["variant_position", "variant_contig", "contig_id"])
    result = amdr_dask.scan(dataset, client=client, fdr=0.001)
    rows = index_by_combination(result.interactions)
    assert [pair for pair, row in rows.items() if row.local] == [(0, 1)]
    assert extract_significant_pairs(result) == [(2, 3)] and set(result.network) == {"v2", "v3"}
    assert (result.summary["local"], result.summary["significant"]) == (1, 1)
    test_counts = [rows[pair].q / rows[pair].p for pair in ((0, 1), (2, 3))]
    assert test_counts == pytest.approx([1, 14] if has_positions else [15, 15])


def test_scan__sets_each_flag(client):
    rng = np.random.default_rng(3)
    genotypes = generate_genotypes(rng, 8, 2000, 0, (0.4, 0.5))
    genotypes[2] = 2 * (genotypes[2] > 0)
    genotypes[6:] = generate_genotypes(rng, 2, 2000, 0, (0.02, 0.02))
    case_status = generate_case_status(rng, 0.5, 0.9 * (genotypes[4:6] - 0.9).sum(0))
    genotypes[3, np.flatnonzero(case_status)[:60]] = -1
    rows = index_by_combination(
        amdr_dask.scan(build_dataset(genotypes, case_status), client=client).interactions
    )
    expected = {(0, 2): "hwe", (0, 3): "missingness", (4, 5): "scale", (6, 7): "sparse"}
    expected |= {(2, 3): "hwe,missingness"}
    assert {pair: rows[pair].flags for pair in expected} == expected
    assert pd.isna(rows[0, 1].flags) and pd.isna(rows[0, 4].flags)


def test_run__nonconvergence_gives_na_and_flag(client, monkeypatch, tmp_path):
    monkeypatch.setattr(RegressionData.fit_model, "__defaults__", (None, 1))
    dataset = build_dataset(*generate_study(4, variant_count=3))
    result = amdr_dask.run(dataset, tmp_path, client, cv=2, permutations=19)
    table = result.interactions
    assert len(table) == 3 and result.summary["significant"] == 0
    columns = ["p", "q", "p_interaction", "p_additive", "beta", "se", "p_perm", "p_fwer"]
    assert table[columns].isna().all(axis=None)
    assert table["flags"].str.contains("nonconvergence").all()


def test_scan__condition_removes_pair_that_tags_conditioned_variant(client, tmp_path):
    """v2 is the causal variant, and is close to the product of v0 and v1. --exclude removes it."""
    rng = np.random.default_rng(5)
    genotypes = generate_genotypes(rng, 6, 1500, 0, (0.4, 0.5))
    genotypes[2] = generate_proxies(rng, (genotypes[:2] > 0).all(0), 1, 0.9)
    case_status = generate_case_status(rng, 0.2, 2.5 * genotypes[2])
    genotypes[2, :10] = -1
    genotypes[:, ::50] = -1  # The covariate must align with the samples that --mind retains.
    dataset, list_path = build_dataset(genotypes, case_status), tmp_path / "variants.txt"
    list_path.write_text("v2\n")
    unconditioned, by_id, by_file = (
        amdr_dask.scan(dataset, client=client, exclude=list_path, mind=0.5, fdr=0.001, **options)
        for options in ({}, {"condition": "v2"}, {"condition": str(list_path)})
    )
    assert extract_significant_pairs(unconditioned) == [(0, 1)]
    assert (by_id.summary["significant"], by_id.summary["main_effects"]) == (0, 0)
    null_model = by_id.summary["null_model"]
    assert (null_model["conditioned_variants"], null_model["covariates"]) == (["v2"], [])
    pd.testing.assert_frame_equal(by_file.interactions, by_id.interactions)
    with pytest.raises(amdr_dask.InputError, match=r"--condition: .* no variant .*rs404"):
        amdr_dask.scan(dataset, client=client, condition="v2,rs404")


def test_scan__condition_keeps_interaction_of_conditioned_variant(client):
    dataset = build_dataset(*generate_study(6))
    result = amdr_dask.scan(dataset, client=client, condition=["v0", "v1"], fdr=0.001)
    assert extract_significant_pairs(result) == [(0, 1)]
    assert np.isnan(index_by_combination(result.main_effects)[0,].beta)


def test_scan__drops_collinear_covariate_and_rejects_separating_covariate(client):
    genotypes, case_status = generate_study(7)
    age = np.random.default_rng(7).normal(50, 9, 1000)
    columns = {"age": age, "birth_year": 2020 - age, "marker": age + 100.0 * case_status}
    dataset = build_dataset(genotypes, case_status, **columns)
    result = amdr_dask.scan(dataset, client=client, covar_name="age,birth_year", top=0)
    assert result.summary["null_model"]["covariates"] == ["age"]
    assert any("collinear" in text and "birth_year" in text for text in result.summary["warnings"])
    with pytest.raises(amdr_dask.InputError, match="separate the cases"):
        amdr_dask.scan(dataset, client=client, covar_name="age,marker")


@pytest.mark.parametrize("order", [2, 3])
def test_scan__permutations_test_interaction_not_main_effect(client, order):
    rng = np.random.default_rng(8)
    genotypes = generate_genotypes(rng, 8, 1500, 0, (0.45, 0.55))
    log_odds = 1.5 * (genotypes[:order].sum(0) % 2 - 0.5) + 1.5 * (genotypes[7] - 1)
    dataset = build_dataset(genotypes, generate_case_status(rng, 0.5, log_odds))
    result = amdr_dask.scan(dataset, client=client, order=order, permutations=199)
    rows = index_by_combination(result.interactions)
    causal = rows[tuple(range(order))]
    assert (causal.p_perm, causal.p_fwer) == (0.005, 0.005)
    main_effect_rows = [row for combination, row in rows.items() if 7 in combination]
    assert max(row.p_joint for row in main_effect_rows) < 1e-20
    assert min(row.p_fwer for row in main_effect_rows) > 0.05
    assert np.median([row.p_perm for row in main_effect_rows]) > 0.2
    assert index_by_combination(result.main_effects)[7,].p_fwer == 0.005


def test_scan__pair_permutation_p_values_match_explicit_loop(client):
    genotypes, case_status = generate_study(9, 4, 600, interaction_effect=0.3)
    dataset, strata = build_dataset(genotypes, case_status), np.zeros(600, np.int64)
    table = amdr_dask.scan(dataset, client=client, permutations=99, seed=3).interactions
    permutations = generate_permutations(case_status, strata, 3, 99).generate_values(0, 99)

    def compute_screen_p_value(pair, phenotype):
        counts = reference.build_contingency_table(genotypes[list(pair)], phenotype)
        genotypic, additive, _, df, _ = interaction_reference.compute_screen_statistics(
            counts, case_status.mean(keepdims=True)
        )
        return interaction_reference.combine_by_simes(chdtrc(df, genotypic), chdtrc(1, additive))

    p_values = np.array(
        [
            [compute_screen_p_value(pair, phenotype) for pair in extract_combinations(table)]
            for phenotype in (case_status, *permutations)
        ]
    )
    observed, permuted = np.maximum(p_values[0], table["p"].to_numpy()), p_values[1:]
    for column, values in ("p_perm", permuted), ("p_fwer", permuted.min(1, keepdims=True)):
        assert table[column].tolist() == pytest.approx((1 + (values <= observed).sum(0)) / 100)


def test_scan__as_published_uses_joint_test_and_keeps_local_rows_significant(client):
    genotypes, case_status = generate_study(10)
    genotypes[5] = generate_proxies(np.random.default_rng(10), case_status, 1, 0.4)
    dataset = build_dataset(genotypes, case_status)
    dataset["variant_position"][1] = 2_001_000
    result = amdr_dask.scan(dataset, client=client, as_published=True)
    table, rows = result.interactions, index_by_combination(result.interactions)
    assert table["p"].equals(table["p_joint"]) and "null_model" not in result.summary
    assert table["q"].to_numpy() == pytest.approx(reference.compute_q_values(table["p"].to_numpy()))
    assert table[["p_additive", "beta", "se"]].isna().all(axis=None)
    assert rows[0, 1].local and all(rows[pair].significant for pair in ((0, 1), (2, 5), (3, 5)))
    for pair in combinations(range(3), 2):
        counts = reference.build_contingency_table(genotypes[list(pair)], case_status)
        expected = reference.compute_interaction_p_values(counts)
        assert (rows[pair].p_interaction, rows[pair].p_gain) == pytest.approx(expected, 1e-3)


@pytest.fixture(scope="module")
def covariate_dataset():
    """A study with the pair (v0, v1), a covariate, a factor and the main effects v2 and v3.

    No sample is called at both v4 and v5.
    """
    rng = np.random.default_rng(11)
    genotypes, age = generate_genotypes(rng, 6, 800, 0, (0.45, 0.55)), rng.normal(size=800)
    log_odds = 2.5 * (genotypes[:2].sum(0) % 2 - 0.5) + 1.3 * (genotypes[2:4] - 1).sum(0) + age
    genotypes[4, :400] = genotypes[5, 400:] = -1
    case_status = generate_case_status(rng, 0.5, log_odds)
    return build_dataset(genotypes, case_status, age=age, diet=rng.choice(list("abc"), 800))


@pytest.mark.parametrize(
    ("options", "file_text", "has_pair"),
    [
        ({"order": 1}, None, False),
        ({"order": "1-3", "factors": "diet", "top": 100}, None, True),
        ({"order": "2,3", "relieff": 4}, None, True),
        ({"pvalues": "permutation", "permutations": 999}, None, True),
        ({"order": "2,3", "sets": "file"}, "a\tna\tv0\tv1\nb\tna\tv0\tv4\tv5\n", True),
        ({"anchors": "file"}, "v1\n", True),
        ({"combinations": "file"}, "v0 v1\nv4 v5\nv0 v2 v3\n", True),
        ({"combinations": "file"}, "v4 v5\n", False),
        ({"extract": "file"}, "v0\nv1\n", True),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_run__null_model_with_terms_supports_each_search_space(
    client, covariate_dataset, tmp_path, options, file_text, has_pair
):
    (tmp_path / "file").write_text(file_text or "")
    options = {name: tmp_path / "file" if x == "file" else x for name, x in options.items()}
    options = {"covar_name": "age", "cv": 2, "top": 0, "permutations": 9, "geno": 1} | options
    table = amdr_dask.run(covariate_dataset, client=client, **options).interactions
    assert table[["p", "q", "p_perm", "p_fwer"]].notna().all(axis=None)
    pairs = table.query("order == 2 and significant == 1").filter(["variant_1", "variant_2"])
    assert pairs.head(1).to_numpy().tolist() == [["v0", "v1"]] * has_pair
    if "factors" in options:
        pairs = table.query("order == 2").set_index(["variant_1", "variant_2"])
        assert pairs.loc[("v4", "v5"), ["n", "p"]].tolist() == [0, 1]
        assert pairs.loc[("v0", "diet"), ["beta", "se", "allele_2", "maf_2"]].isna().all()


def test_run__dry_run_plans_screen_and_permutations(covariate_dataset):
    options = {"covar_name": "age", "order": "2,3", "permutations": 9, "condition": "v2"}
    result = amdr_dask.run(covariate_dataset, dry_run=True, geno=1, **options)
    assert result.summary["combinations"] == 35


@pytest.mark.parametrize("missing_count", [0, 20])
def test_run__variant_that_determines_phenotype_gives_no_interaction(client, missing_count):
    genotypes, _ = generate_study(12, sample_count=400)
    case_status = np.int8(genotypes[0] > 0)
    genotypes[0, :missing_count] = -1
    dataset = build_dataset(genotypes, case_status, age=np.random.default_rng(12).normal(size=400))
    result = amdr_dask.run(dataset, client=client, cv=2, covar_name="age", permutations=19)
    assert result.summary["significant"] == 0 and result.interactions["p_fwer"].min() > 0.05
    assert extract_combinations(result.main_effects.query("significant == 1")) == [(0,)]
    assert result.summary["auc_cv"] > 0.95


def test_scan__finds_pair_among_more_than_32768_cases(client):
    genotypes, case_status = generate_study(13, 4, 70_000, interaction_effect=0.15)
    dataset = build_dataset(genotypes, case_status, sex=np.arange(70_000) % 2)
    result = amdr_dask.scan(dataset, client=client, covar_name="sex", top=0, fdr=0.001)
    assert result.summary["cases"] >= 32_768 and extract_significant_pairs(result) == [(0, 1)]
    assert result.interactions["beta"][0] == pytest.approx(0.15, abs=0.04)
