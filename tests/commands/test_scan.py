"""`amdr scan` equals an exhaustive search, for any input format and any partition into tasks."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask.execution import phase
from amdr_dask.search import candidate_reducer, packed_genotypes
from amdr_dask.search.backends.cpu import table_counter
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.null_models.exact_test import compute_exact_p_values
from amdr_dask.stats.null_models.interaction_tests import compute_interaction_p_values
from amdr_dask.stats.resampling import generate_permutations
from amdr_dask.stats.tables import (
    Statistic,
    build_contingency_tables,
    compute_association_statistics,
)
from tests import interaction_reference, reference
from tests.io import studies
from tests.random_data import (
    VARIANT_SPACING,
    build_dataset,
    extract_combinations,
    generate_case_status,
    generate_genotypes,
)


def generate_study(
    seed,
    variant_count,
    sample_count=600,
    case_fraction=0.5,
    frequency_range=(0.1, 0.9),
    main_effect=0.0,
    missing_rate=0.02,
):
    """Return genotypes and case status, with five causal pairs among the first ten variants.

    The effect sizes of the pairs decrease with their index. `main_effect` applies to variant 0.
    """
    rng = np.random.default_rng(seed)
    genotypes = generate_genotypes(rng, variant_count, sample_count, 0, frequency_range)
    genotypes[:10] = generate_genotypes(rng, 10, sample_count, 0, (0.3, 0.5))
    parity = (genotypes[0:10:2] + genotypes[1:10:2]) % 2 - 0.5
    log_odds = [1.8, 1.4, 1.1, 0.9, 0.7] @ parity + main_effect * (genotypes[0] - 1)
    case_status = generate_case_status(rng, case_fraction, log_odds)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    genotypes[:, :2] = [0, 1]
    return genotypes, case_status


def run_exhaustive_search(
    genotypes, case_status, strata, order, summary=None, statistic="chi", as_published=False
):
    """Return `p`, `q` and `q_score` of every combination of `order`, without screening.

    The refit uses `strata` as a covariate, and the main effects that `summary` lists.
    """
    all_combinations = list(combinations(range(len(genotypes)), order))
    tables = build_contingency_tables(genotypes, np.array(all_combinations), case_status, strata)
    p_values = p_score = p_joint = compute_exact_p_values(tables, Statistic(statistic))
    if order > 1 and not as_published:
        covariates = pd.DataFrame({"site": pd.Categorical(strata)})
        p_interaction, p_additive, p_gain = interaction_reference.refit_all_combinations(
            genotypes, case_status, covariates, summary, order
        ).T.to_numpy()
        p_values = np.maximum(p_joint, p_interaction)
        if order == 2:
            p_values = interaction_reference.combine_by_simes(p_interaction, p_additive)
            _, p_gain = compute_interaction_p_values(tables)
        p_score = np.maximum(p_joint, np.minimum(p_gain, p_interaction))
    columns = {
        "p": p_values,
        "q": compute_q_values(p_values, len(p_values)),
        "q_score": compute_q_values(p_score, len(p_values)),
    }
    return pd.DataFrame(columns, pd.Index(all_combinations, tupleize_cols=False))


def index_by_combination(table, column):
    return dict(zip(extract_combinations(table), table[column], strict=True))


def read_tsv_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.tsv")}


def assert_same_pair_statistics(actual_table, expected_table):
    """Compare two `interactions` tables, ignoring the order of rows and of a pair's variants."""
    actual, expected = (
        {
            frozenset((row.variant_1, row.variant_2)): (row.n, row.chi2, row.p, row.por)
            for row in table.itertuples()
        }
        for table in (actual_table, expected_table)
    )
    assert actual.keys() == expected.keys()
    assert np.array([actual[pair] for pair in expected]) == pytest.approx(
        np.array(list(expected.values())), 1e-6
    )


@pytest.mark.parametrize(
    ("order", "study_parameters", "options"),
    [
        (2, {}, {}),
        (2, {"frequency_range": (0.005, 0.05), "case_fraction": 0.09, "sample_count": 1500}, {}),
        (2, {"main_effect": 1.5}, {}),
        (2, {"main_effect": 1.5, "case_fraction": 0.1}, {"as_published": True}),
        (2, {"frequency_range": (0.01, 0.3)}, {"statistic": "or"}),
        (
            2,
            {"frequency_range": (0.01, 0.3), "case_fraction": 0.3, "sample_count": 2500},
            {"statistic": "rr"},
        ),
        (2, {"main_effect": 1.0}, {"covar_name": "site"}),
        (3, {"main_effect": 1.0, "sample_count": 1500}, {}),
    ],
)
def test_scan__matches_exhaustive_search(client, monkeypatch, order, study_parameters, options):
    # With the default limit, the screening thresholds would exclude no row of so small a study.
    monkeypatch.setattr(candidate_reducer, "MAX_REPORTED_ROWS", 120)
    genotypes, case_status = generate_study(1, 70 if order == 2 else 20, **study_parameters)
    if order == 3:
        case_status[::2] = (genotypes[10:13, ::2].sum(0) % 2).astype(np.int8)
    sites = np.arange(len(case_status)) % 3 * ("covar_name" in options)
    dataset = build_dataset(genotypes, case_status, site=sites)
    result = amdr_dask.scan(dataset, client=client, order=order, top=0, **options)
    test_options = {name: value for name, value in options.items() if name != "covar_name"}
    assert (result.interactions["q_score"] <= 0.05).any()
    for table_order, table in (order, result.interactions), (1, result.main_effects):
        exhaustive = run_exhaustive_search(
            genotypes, case_status, sites, table_order, result.summary, **test_options
        )
        for column in "q", "q_score":
            actual = index_by_combination(table[table[column] <= 0.05], column)
            expected = exhaustive[column][exhaustive[column] <= 0.05].to_dict()
            assert actual == pytest.approx(expected)


def test_scan__retains_duplicates_of_sparse_pair_at_threshold(client):
    """The pair's exact p is far below its approximation, and passes only with all duplicates."""
    cell_counts = [194, 15, 80, 5, 0, 1, 63, 1, 18, 6, 4, 0, 8, 1, 3, 1, 0, 0]
    *pair, case_status = np.repeat(np.indices((3, 3, 2), np.int8).reshape(3, -1), cell_counts, 1)
    null_genotypes = generate_genotypes(np.random.default_rng(1), 190, 400, 0, (0.02, 0.3))
    genotypes = np.vstack([np.repeat(pair, 45, 0), null_genotypes])
    dataset = build_dataset(genotypes, case_status)
    table = amdr_dask.scan(dataset, client=client, top=0, as_published=True).interactions
    significant_pairs = set(extract_combinations(table.query("significant == 1")))
    assert significant_pairs >= set(product(range(45), range(45, 90)))


def test_scan__listed_combinations_do_not_restrict_main_effects(client, tmp_path):
    (tmp_path / "list").write_text("v0\nv1 v2\n")
    dataset = build_dataset(*generate_study(5, 10))
    restricted, unrestricted = (
        amdr_dask.scan(dataset, client=client, permutations=50, **options).main_effects
        for options in ({"combinations": tmp_path / "list"}, {})
    )
    pd.testing.assert_frame_equal(restricted, unrestricted)


def test_scan__top_rows_have_smallest_p_values(client):
    genotypes, case_status = generate_study(2, 110, sample_count=300, main_effect=0.8)
    dataset = build_dataset(genotypes, case_status)
    result = amdr_dask.scan(dataset, client=client, top=150)
    exhaustive = run_exhaustive_search(genotypes, case_status, 0 * case_status, 2, result.summary)
    # The screen approximates the refit, so the last rows of --top may omit a smaller p-value.
    assert result.interactions["p"].max() <= exhaustive["p"].nsmallest(155).max()
    table, expected = result.interactions.head(120), exhaustive.nsmallest(120, "p")
    assert extract_combinations(table) == expected.index.tolist()
    assert table["p"].to_numpy() == pytest.approx(expected["p"].to_numpy())
    # The q-value of a non-significant row is an upper bound, because larger p-values are discarded.
    assert (table["q"].to_numpy() >= expected["q"].to_numpy() * (1 - 1e-6)).all()


def test_scan__truncates_significant_rows_and_reports_it(client, monkeypatch):
    monkeypatch.setattr(candidate_reducer, "MAX_REPORTED_ROWS", 10)
    genotypes, case_status = generate_study(3, 50, main_effect=2)
    dataset = build_dataset(genotypes, case_status)
    result = amdr_dask.scan(dataset, client=client, top=0, as_published=True)
    expected = run_exhaustive_search(genotypes, case_status, 0 * case_status, 2, as_published=True)
    assert result.summary["truncated"]
    assert extract_combinations(result.interactions) == expected.nsmallest(10, "p").index.tolist()


@pytest.mark.parametrize("options", [{}, {"statistic": "or"}, {"covar_name": "site"}])
def test_scan__published_permutation_p_values_match_explicit_loop(client, options):
    genotypes, case_status = generate_study(4, 12)
    genotypes, case_status = genotypes[4:, :150], case_status[:150]
    sites = np.arange(150) % 2 * ("covar_name" in options)
    dataset = build_dataset(genotypes, case_status, site=sites)
    table = amdr_dask.scan(
        dataset, client=client, permutations=1100, seed=3, as_published=True, **options
    ).interactions
    variant_indices = np.array(extract_combinations(table))
    statistic = Statistic(options.get("statistic", "chi"))
    permutations = generate_permutations(case_status, sites, 3, 1100).generate_values(0, 1100)
    values = np.array(
        [
            compute_association_statistics(
                build_contingency_tables(genotypes, variant_indices, phenotype, sites)
            ).get_values(statistic)
            for phenotype in (case_status, *permutations)
        ]
    )
    thresholds = values[0] * (1 - 1e-12)
    assert table["p_perm"].tolist() == pytest.approx((values >= thresholds).mean(0))
    exceedance_counts = (values[1:].max(1, keepdims=True) >= thresholds).sum(0)
    assert table["p_fwer"].tolist() == pytest.approx((1 + exceedance_counts) / 1101)


def test_scan__permutation_p_joint_requires_sufficient_resolution(client):
    dataset = build_dataset(*generate_study(5, 10))
    with pytest.raises(amdr_dask.InputError, match="--permutations 899 or more"):
        amdr_dask.scan(dataset, client=client, pvalues="permutation", permutations=500)
    result = amdr_dask.scan(dataset, client=client, pvalues="permutation", permutations=999)
    table = result.interactions
    assert table["p_joint"].equals(table["p_perm"]) and table["p_joint"].min() == 0.001
    assert (0, 1) in extract_combinations(table.query("significant == 1"))


def test_scan__statistics_match_reference(client):
    genotypes, case_status = generate_study(6, 10)
    dataset = build_dataset(genotypes, case_status)
    table = amdr_dask.scan(dataset, client=client, order="2,3", top=8).interactions
    for combination, row in zip(extract_combinations(table), table.itertuples(), strict=True):
        counts = reference.build_contingency_table(genotypes[list(combination)], case_status)
        assert (row.chi2, row.odds_ratio, row.relative_risk) == pytest.approx(
            reference.compute_statistics(counts)
        )
        assert (row.p_interaction, row.p_gain) == pytest.approx(
            reference.compute_interaction_p_values(counts), 1e-3
        )
        assert (row.n, row.distance) == (counts.sum(), VARIANT_SPACING * np.diff(combination).min())
        assert row.por_low < row.por < min(row.por_high, row.odds_ratio)
    assert table["por_low"].iloc[0] > 1


def test_scan__intervals_of_null_pairs_cover_one(client):
    rng = np.random.default_rng(7)
    dataset = build_dataset(generate_genotypes(rng, 25, 400), rng.integers(2, size=400))
    table = amdr_dask.scan(dataset, client=client).interactions
    assert ((table["por_low"] <= 1) & (table["por_high"] >= 1)).mean() > 0.95
    assert table["por"].median() == pytest.approx(1, abs=0.15)


def test_scan__restricted_search_spaces_match_unrestricted_scan(client, tmp_path):
    dataset = build_dataset(*generate_study(8, 16))
    unrestricted = amdr_dask.scan(dataset, tmp_path / "unrestricted", client, order=(2, 3))
    p_values = index_by_combination(unrestricted.interactions, "p")
    variant_sets = range(6), range(4, 9), [0, 1, 15], [11, 12, 13]
    sets_path, anchors_path = tmp_path / "sets.gmt", tmp_path / "anchors"
    sets_path.write_text(
        "\n".join(
            "\t".join([f"s{i}", "na", *(f"v{index}" for index in members)])
            for i, members in enumerate(variant_sets)
        )
    )
    anchors_path.write_text("v1\nv5\n")
    within_sets = {
        combination
        for combination in p_values
        if any(set(combination) <= set(members) for members in variant_sets)
    }
    anchored = {combination for combination in p_values if {1, 5} & set(combination)}
    for options, expected in (
        ({"sets": sets_path}, within_sets),
        ({"anchors": anchors_path}, anchored),
        ({"sets": sets_path, "anchors": anchors_path}, within_sets & anchored),
        ({"combinations": tmp_path / "unrestricted/interactions.tsv"}, set(p_values)),
    ):
        result = amdr_dask.scan(dataset, client=client, order=(2, 3), **options)
        assert index_by_combination(result.interactions, "p") == {
            combination: p_values[combination] for combination in expected
        }
        assert len(result.interactions) == result.summary["combinations"] == len(expected)


def test_scan__searches_factors_as_variants_and_labels_network_by_gene(client, tmp_path):
    genotypes, case_status = generate_study(9, 10, missing_rate=0)
    diet = np.array(["a", "b", "c"])[genotypes[0]]
    dataset = build_dataset(genotypes[1:], case_status, diet=diet)
    (tmp_path / "genes.bed").write_text("1\t1999000\t2001000\tGENE1\n")
    result = amdr_dask.scan(dataset, client=client, factors="diet", genes=tmp_path / "genes.bed")
    top_row = result.interactions.iloc[0]
    assert top_row[["variant_1", "variant_2", "gene_1"]].tolist() == ["v0", "diet", "GENE1"]
    counts = reference.build_contingency_table(genotypes[:2], case_status)
    assert top_row["chi2"] == pytest.approx(reference.compute_statistics(counts)[0])
    assert set(result.cells.query("rank == 1")["genotype_2"]) == {"a", "b", "c"}
    assert {"GENE1", "diet"} <= set(result.network)


def test_scan__filters_report_exclusion_reasons(client):
    genotypes, case_status = generate_study(10, 14, sample_count=200, missing_rate=0)
    genotypes[10] = 1
    genotypes[11, :50] = -1
    genotypes[12] = np.arange(200) < 3
    genotypes[:, 199] = -1
    dataset = build_dataset(genotypes, case_status)
    result = amdr_dask.scan(dataset, client=client, maf=0.01, geno=0.1, mind=0.5)
    assert dict(result.dropped_variants.to_numpy()) == {
        "v10": "constant",
        "v11": "missing more calls than --geno 0.1",
        "v12": "rarer than --maf 0.01",
    }
    assert result.dropped_samples["sample_id"].tolist() == ["p199"]
    assert result.summary["variants"] == 11 and set(result.interactions["n"]) == {199}


def test_scan__totals_row_of_a_spreadsheet_is_dropped(client, tmp_path):
    genotypes, case_status = generate_study(10, 10, sample_count=200, missing_rate=0)
    heights = np.random.default_rng(0).normal(170.0 + 5 * case_status)
    table = pd.DataFrame(genotypes.T).add_prefix("rs").assign(height=heights)
    text = table.rename(index="s{}".format).to_csv(index_label="id")
    (tmp_path / "clean.csv").write_text(text)
    (tmp_path / "totals.csv").write_text(f"{text}Total{',' * 11}{heights.sum()}\n")
    expected, result = (
        amdr_dask.scan(tmp_path / name, client=client, pheno_name="height", transform="none")
        for name in ("clean.csv", "totals.csv")
    )
    assert dict(result.dropped_samples.to_numpy()) == {
        "Total": "no genotype call for any selected variant"
    }
    pd.testing.assert_frame_equal(result.interactions, expected.interactions)


def test_scan__relieff_restricts_search_but_not_test_count(client):
    dataset = build_dataset(*generate_study(11, 30))
    default_result = amdr_dask.scan(dataset, client=client, relieff=6)
    published_result = amdr_dask.scan(dataset, client=client, relieff=6, as_published=True)
    assert (len(default_result.interactions), default_result.summary["combinations"]) == (15, 435)
    assert published_result.summary["combinations"] == 15
    top_row = default_result.interactions.iloc[0]
    assert top_row["q"] == pytest.approx(435 * top_row["p"], abs=0)


@pytest.mark.parametrize(
    ("command", "variant_count", "options"),
    [
        ("run", 1200, {"top": 200, "cv": 3}),
        ("run", 30, {"order": "2-3", "top": 60, "permutations": 1100, "pcs": 1, "cv": 2}),
        ("mdr", 24, {"permutations": 40}),
    ],
)
def test_search_commands__tables_identical_across_threads_tasks_and_processes(
    tmp_path, monkeypatch, command, variant_count, options
):
    genotypes, case_status = generate_study(12, variant_count, sample_count=300)
    genotypes[-4:] = genotypes[:4]  # Duplicate variants produce tied statistics.
    dataset, run_analysis = build_dataset(genotypes, case_status), getattr(amdr_dask, command)
    run_analysis(dataset, tmp_path / "one_thread", threads=1, **options)

    cluster_path = tmp_path / "cluster.yaml"
    cluster_path.write_text("type: local\ncluster: {n_workers: 2, threads_per_worker: 1}")
    monkeypatch.setattr(phase, "compute_task_seconds", lambda total_seconds: total_seconds / 9)
    run_analysis(dataset, tmp_path / "two_processes", cluster=cluster_path, **options)

    monkeypatch.setattr(packed_genotypes, "MAX_PANEL_BLOCKS", 1)
    monkeypatch.setattr(table_counter, "FLUSH_BYTES", 1)
    monkeypatch.setattr(phase, "compute_task_seconds", lambda total_seconds: total_seconds / 25)
    run_analysis(dataset, tmp_path / "three_threads", threads=3, **options)

    expected = read_tsv_files(tmp_path / "one_thread")
    assert {"cells.tsv", "qq.tsv", "risk_scores.tsv"} < expected.keys()
    assert read_tsv_files(tmp_path / "two_processes") == expected
    assert read_tsv_files(tmp_path / "three_threads") == expected


@pytest.mark.parametrize("seed", range(3))
def test_scan__invariant_to_variant_order_and_counted_allele(client, seed):
    rng = np.random.default_rng(seed)
    genotypes, case_status = generate_study(seed, 14, 150, frequency_range=(0.02, 0.98))
    variant_order = rng.permutation(14)
    flipped = np.where((rng.random((14, 1)) < 0.5) & (genotypes >= 0), 2 - genotypes, genotypes)
    variant_ids = [f"v{index}" for index in variant_order]
    recoded_dataset = build_dataset(flipped[variant_order], case_status, variant_ids)
    assert_same_pair_statistics(
        amdr_dask.scan(recoded_dataset, client=client).interactions,
        amdr_dask.scan(build_dataset(genotypes, case_status), client=client).interactions,
    )


@pytest.mark.parametrize("file_format", studies.GENOTYPE_WRITERS)
def test_scan__invariant_to_file_format(client, tmp_path, file_format):
    study = studies.create_study(150)
    genotype_path = studies.GENOTYPE_WRITERS[file_format](study, tmp_path)
    phenotype_path = studies.write_phenotype_file(study, tmp_path)
    dataset = build_dataset(study.genotypes, study.case_status, study.variants["id"].tolist())
    assert_same_pair_statistics(
        amdr_dask.scan(genotype_path, client=client, pheno=phenotype_path).interactions,
        amdr_dask.scan(dataset, client=client).interactions,
    )
