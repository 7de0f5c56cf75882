"""Known results on public case/control datasets."""

import re

import pytest

import amdr_dask
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.population.local_pairs import Locality
from tests.commands.scan_recording import record_scans


def join_variant_ids(row):
    return " ".join(row.filter(regex=r"^variant_\d").dropna())


@pytest.mark.parametrize(
    ("file_pattern", "order", "variant_ids", "chi2", "odds_ratio", "accuracy"),
    [
        ("asthma/asthma.csv", 2, "rs1422993 rs184448", 16.8943, 1.7196, 0.5562),
        ("gametes/*2_Way_20atts_0.4H*", 2, "P1 P2", 616.5355, 38.1559, 0.7931),
        ("gametes/*2_Way_20atts_0.1H*", 2, "P1 P2", 238.8832, 5.7700, 0.6844),
        ("gametes/*2_Way_1000atts*", 2, "P1 P2", 582.5993, 41.8433, 0.7800),
        ("gametes/*missing_values*", 2, "M0P0 M0P1", 572.5402, 89.6462, 0.8130),
        ("gametes/*Heterogeneity*", 2, "M0P0 M0P1", 190.6325, 4.3510, 0.6700),
        ("gametes/*3_Way*", 3, "P1 P2 P3", 258.4947, 5.5205, 0.7006),
        ("gametes/*3_Way*", 2, "N8 N12", 15.7305, 1.5425, 0.5456),
        ("mdr_sample/mdrdata.txt", 3, "X1 X6 X8", 231.7493, 130.5652, 0.8725),
        ("mbmdr/simsnp.csv", 2, "SNP1 SNP2", 144.2177, 451.9206, 0.7650),
    ],
)
def test_run__maximum_chi2(
    public_data, client, file_pattern, order, variant_ids, chi2, odds_ratio, accuracy
):
    path = next(public_data.glob(file_pattern))
    table = amdr_dask.run(path, client=client, order=order, cv=0).interactions
    row = table.loc[table["chi2"].idxmax()]
    assert set(join_variant_ids(row).split()) == set(variant_ids.split())
    statistics = row["chi2"], row["odds_ratio"], row["balanced_accuracy"]
    assert statistics == pytest.approx((chi2, odds_ratio, accuracy), abs=1e-4)


@pytest.mark.parametrize(
    ("file_pattern", "order", "combinations"),
    [
        ("gametes/*2_Way_20atts_0.1H*", 2, ["P1 P2"]),
        ("gametes/*2_Way_1000atts*", 2, ["P1 P2"]),
        ("gametes/*missing_values*", 2, ["M0P0 M0P1"]),
        ("gametes/*Heterogeneity*", 2, ["M0P0 M0P1", "M1P0 M1P1"]),
        ("gametes/*3_Way*", 3, ["P1 P2 P3"]),
        ("mbmdr/simsnp.csv", 2, ["SNP1 SNP2"]),
    ],
)
def test_run__known_combinations_are_significant_in_every_fold(
    public_data, client, monkeypatch, file_pattern, order, combinations
):
    scans = record_scans(monkeypatch)
    path = next(public_data.glob(file_pattern))
    table = amdr_dask.run(path, client=client, order=order, top=0, cv=5).interactions
    assert set(table.query("significant == 1").apply(join_variant_ids, axis=1)) >= set(combinations)
    ((study, outcomes),) = scans
    for outcome in outcomes[1:]:
        rows = outcome.rankings[order].rows
        is_significant = (rows[Column.Q] <= 0.05) & (rows[Column.FAMILY] == Locality.DISTAL)
        variant_ids = study.variants["id"].to_numpy()[rows.variant_indices[is_significant]]
        assert set(map(" ".join, variant_ids)) >= set(combinations)


def test_run_and_mdr__select_causal_triple_of_mdr_sample(public_data, client):
    path = public_data / "mdr_sample/mdrdata.txt"
    interactions = amdr_dask.run(path, client=client, order="2,3", top=10).interactions
    score_terms = interactions.query("in_score == 1").apply(join_variant_ids, axis=1)
    assert "X1 X6 X8" in score_terms.tolist()
    models = amdr_dask.mdr(path, client=client, order="1-4", permutations=0).models
    best_model = models.query("best == 1")
    assert join_variant_ids(best_model.iloc[0]) == "X1 X6 X8"
    assert best_model["balanced_accuracy"].item() == pytest.approx(0.8725)


@pytest.mark.parametrize("command", ["mdr", "wrsmdr"])
@pytest.mark.parametrize(
    ("file_pattern", "order", "causal_ids"),
    [
        ("*2_Way_20atts_0.4H*", "2,3", "P1 P2"),
        ("*2_Way_20atts_0.1H*", "2,3", "P1 P2"),
        ("*3_Way*", "2,3", "P1 P2 P3"),
        ("*1000atts*", "2", "P1 P2"),
    ],
)
def test_model_selection__selects_causal_variants(
    public_data, client, command, file_pattern, order, causal_ids
):
    options = {"prevalence": 0.01} if command == "wrsmdr" else {}
    path = next(public_data.glob(f"gametes/{file_pattern}"))
    run_analysis = getattr(amdr_dask, command)
    models = run_analysis(path, client=client, order=order, permutations=127, **options).models
    assert join_variant_ids(models.query("best == 1").iloc[0]) == causal_ids


@pytest.mark.parametrize(("is_adjusted", "inflation"), [(False, 1.71), (True, 1.01)])
def test_scan__chr10_main_effect_does_not_inflate_interactions(
    public_data, client, is_adjusted, inflation
):
    covariate_options = {"covar": public_data / "chr10/subjects.csv", "covar_name": "stratum"}
    options = covariate_options if is_adjusted else {}
    result = amdr_dask.scan(public_data / "chr10/chr10.bed", client=client, top=100, **options)
    assert result.summary["inflation"] == pytest.approx(inflation, abs=0.005)
    assert "rs870041" in result.main_effects.query("significant == 1")["variant_1"].tolist()
    assert result.interactions.head(100).isin(["rs870041"]).any(axis=1).sum() <= 5


def test_run__asthma_reports_missing_covariates_and_case_only_strata(public_data, client, tmp_path):
    path, covariate_names = public_data / "asthma/asthma.csv", "country,gender,age,bmi,smoke"
    summary = amdr_dask.run(path, tmp_path, client, covar_name=covariate_names, top=10).summary
    assert (summary["variants"], summary["cases"] + summary["controls"]) == (51, 1578 - 19)
    log_text = (tmp_path / "run.log").read_text()
    # The log also lists the settings, so a covariate's name alone would always match.
    assert re.search("samples excluded: .*bmi", log_text)
    assert re.search("samples excluded: .*smoke", log_text)
    assert "strata of cases only" in log_text


def test_scan__known_quantitative_pair_ranks_first(public_data, client):
    path = public_data / "hyper/hyper.tsv"
    table = amdr_dask.scan(path, client=client, pheno_name="bp", top=10).interactions
    best_rows = table[table["p"] == table["p"].min()]
    assert set(best_rows.apply(join_variant_ids, axis=1)) == {
        "D6Mit15 D15Mit152",
        "D6Mit15 D15Mit206",
    }
    assert best_rows["p_raw"].between(3.3e-6 / 2, 3.3e-6 * 2).all()


def test_scan__strong_survival_loci_do_not_interact(public_data, client):
    path = public_data / "listeria/listeria.tsv"
    result = amdr_dask.scan(path, client=client, pheno_name="event", survival_time="hours", top=10)
    assert result.summary["significant"] == 0
    assert {"D5M205", "D13M147"} <= set(result.main_effects.query("significant == 1")["variant_1"])
