"""`predict` reproduces the training scores for any sample order, variant order and strand."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import amdr_dask
from amdr_dask.cli import dispatch_command
from amdr_dask.errors import InputError
from amdr_dask.results.model import Model, Term, Variant

TRAINING_OPTIONS = {
    "run": {"cv": 0, "top": 3},
    "mdr": {"order": 2, "cv": 3, "permutations": 0},
    "wrsmdr": {"order": 2, "prevalence": 0.05, "permutations": 0},
}
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.fixture(scope="module")
def dataset():
    return amdr_dask.simulate(
        cases=300, controls=300, variants=8, scenario="additive", heritability=0.3, missing=0.03
    ).dataset


@pytest.fixture(scope="module", params=TRAINING_OPTIONS)
def training_run(request, dataset, tmp_path_factory):
    """The result of each command that fits a model, and the path of its model.json."""
    command, output_directory = request.param, tmp_path_factory.mktemp("training")
    result = getattr(amdr_dask, command)(dataset, output_directory, **TRAINING_OPTIONS[command])
    assert result.risk_scores["score"].nunique() > 2
    return result, output_directory / "model.json"


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("id,a,b,c,smoke\np1,GG,AG,AC,Yes\np2,AA,GG,CC,never\np3,NA,AA,AA,NA\n")
    return path


def write_reversed_vcf(dataset, path, flip_strand=False, include_ids=True):
    """Write `dataset` with its variants and samples in reverse order, and REF and ALT swapped."""
    dataset = dataset.isel(variants=slice(None, None, -1), samples=slice(None, None, -1))
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    rows = [
        ["##fileformat=VCFv4.2"],
        ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">'],
        [*header, *dataset["sample_id"].values],
    ]
    for i in range(dataset.sizes["variants"]):
        variant = dataset.isel(variants=i)
        alleles = [
            allele.translate(COMPLEMENT) if flip_strand else allele
            for allele in variant["variant_allele"].values
        ]
        locus = [f"chr{int(variant['variant_contig']) + 1}", int(variant["variant_position"])]
        genotypes = [
            "./." if first < 0 else f"{1 - first}/{1 - second}"
            for first, second in variant["call_genotype"].values
        ]
        variant_id = variant["variant_id"].item() if include_ids else "."
        rows.append([*locus, variant_id, *alleles[::-1], ".", ".", ".", "GT", *genotypes])
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def get_scores(result):
    return result.risk_scores.set_index("sample_id")["score"].dropna().to_dict()


def assert_reproduces_scores(result, training_result):
    """Assert equal scores, except that `predict` omits the few samples with missing genotypes."""
    scores, expected = get_scores(result), get_scores(training_result)
    assert scores.items() <= expected.items()
    assert len(scores) == len(expected) - result.summary["unscored"] > 0.9 * len(expected)


def build_main_effect_model(*variant_ids):
    """Return a model with one term per variant: 1 for genotype GG, and 0.25 if missing."""
    variants = tuple(Variant(variant_id, "", 0, "A", "G", 0.5) for variant_id in variant_ids)
    terms = tuple(Term((i,), (0.0, 0.0, 1.0), 0.25) for i in range(len(variant_ids)))
    return Model("amdr", variants, terms, cutoff=1.0)


def build_factor_model(factor_name, *levels):
    """Return a model that scores `levels` 10, 20 and 30, and a missing value 5."""
    factor = Variant(factor_name, "", 0, "", "", 0.5, levels)
    return Model("amdr", (factor,), (Term((0,), (10.0, 20.0, 30.0), 5.0),), cutoff=20.0)


def test_predict__reproduces_training_scores(dataset, training_run):
    training_result, model_path = training_run
    result = amdr_dask.predict(model_path, dataset)
    assert_reproduces_scores(result, training_result)
    samples = training_result.risk_scores[result.risk_scores["score"].notna()]
    assert result.summary["auc"] == pytest.approx(
        roc_auc_score(samples["status"], samples["score"])
    )


@pytest.mark.parametrize(
    ("vcf_options", "outcome"),
    [({}, "swapped"), ({"flip_strand": True, "include_ids": False}, "strand_swapped")],
)
def test_predict__aligns_reversed_vcf(dataset, training_run, tmp_path, vcf_options, outcome):
    training_result, model_path = training_run
    vcf_path = write_reversed_vcf(dataset, tmp_path / "new.vcf", **vcf_options)
    result = amdr_dask.predict(model_path, vcf_path)
    assert_reproduces_scores(result, training_result)
    model_ids = [variant.id for variant in training_result.model.variants]
    assert result.summary["alignment"] == {outcome: model_ids}
    assert "auc" not in result.summary


def test_predict__cli_scores_all_samples_and_evaluates_phenotyped_samples(
    dataset, training_run, tmp_path
):
    training_result, model_path = training_run
    phenotype_path, output_directory = tmp_path / "status.csv", tmp_path / "out"
    phenotyped_samples = training_result.risk_scores.iloc[::2]
    phenotyped_samples[["sample_id", "status"]].to_csv(phenotype_path, index=False)
    vcf_path = write_reversed_vcf(dataset, tmp_path / "new.vcf")
    arguments = ["predict", model_path, vcf_path, "--pheno", phenotype_path]
    arguments = list(map(str, [*arguments, "--out", output_directory]))
    first_run, repeated_run = (CliRunner().invoke(dispatch_command, arguments) for _ in range(2))
    score_table = pd.read_table(output_directory / "risk_scores.tsv")
    scored_ids = score_table.dropna()["sample_id"]
    evaluated_samples = phenotyped_samples[phenotyped_samples["sample_id"].isin(scored_ids)]
    auc = roc_auc_score(evaluated_samples["status"], evaluated_samples["score"])
    assert f"The AUC is {auc:.2f}" in first_run.stdout
    assert repeated_run.stdout == first_run.stdout
    assert json.loads((output_directory / "summary.json").read_text())["auc"] == pytest.approx(auc)
    assert (list(score_table), len(score_table)) == (["sample_id", "score"], 600)
    assert f"AUC {auc:.2f}" in (output_directory / "figures/roc.svg").read_text()


def test_predict__variant_missing_in_all_samples_is_absent(table_path):
    table_path.write_text("id,a,b,c\np1,GG,AG,NA\np2,AA,GG,NA\np3,AG,AA,NA\n")
    result = amdr_dask.predict(build_main_effect_model("a", "b", "c"), table_path)
    assert result.summary["alignment"]["absent"] == ["c"]


def test_predict__absent_variant_adds_mean_score_and_warns(table_path):
    result = amdr_dask.predict(build_main_effect_model("a", "b", "d"), table_path)
    assert get_scores(result) == {"p1": 1.25, "p2": 1.25}
    assert result.dropped_variants.to_numpy().tolist() == [
        ["d", "in the model, but not in these genotypes"]
    ]
    assert "1 of its 3 terms" in result.summary["warnings"][0]
    assert "Only 2 of its 3 variants" in str(result)


def test_predict__rejects_majority_of_unscorable_terms(table_path, tmp_path):
    with pytest.raises(InputError, match=r"1 of the model's 3 .*absent: 'd'; mismatch: 'c'"):
        amdr_dask.predict(build_main_effect_model("a", "c", "d"), table_path, tmp_path / "out")
    assert not (tmp_path / "out/risk_scores.tsv").exists()


def test_predict__matches_factor_levels_by_name(table_path):
    result = amdr_dask.predict(build_factor_model("smoke", "former", "never", "yes"), table_path)
    assert get_scores(result) == {"p1": 30, "p2": 20}


@pytest.mark.parametrize(
    ("factor_name", "message"),
    [("smoke", "level 'never'"), ("diet", "requires the factors 'diet'")],
)
def test_predict__rejects_unknown_level_or_absent_factor(table_path, factor_name, message):
    with pytest.raises(InputError, match=message):
        amdr_dask.predict(build_factor_model(factor_name, "no", "yes"), table_path)


def test_predict__reproduces_training_scores_with_factor(dataset, tmp_path):
    rng = np.random.default_rng(0)
    is_exposed = rng.random(600) < 0.3 + 0.4 * dataset["sample_phenotype"].values
    columns = {"IID": dataset["sample_id"].values, "smoke": is_exposed * 1, "age": rng.random(600)}
    covariate_path = tmp_path / "covar.csv"
    pd.DataFrame(columns).to_csv(covariate_path, index=False)
    training_result = amdr_dask.run(
        dataset, factors="smoke", covar_name="age", covar=covariate_path, **TRAINING_OPTIONS["run"]
    )
    assert training_result.model.variants[-1].levels == ("0", "1")
    result = amdr_dask.predict(training_result.model, dataset, covar=covariate_path)
    assert_reproduces_scores(result, training_result)


def test_predict__empty_model_scores_zero(table_path, tmp_path):
    result = amdr_dask.predict(Model("amdr", (), (), np.inf), table_path, tmp_path / "out")
    assert set(get_scores(result).values()) == {0}
    assert "predicts nothing" in (tmp_path / "out/report.html").read_text()


def test_predict__different_model_requires_force(table_path, tmp_path):
    amdr_dask.predict(build_main_effect_model("a"), table_path, tmp_path / "out")
    with pytest.raises(InputError, match="--force"):
        amdr_dask.predict(build_main_effect_model("b"), table_path, tmp_path / "out")


def test_predict__rejects_output_directory_containing_model(table_path, tmp_path):
    build_main_effect_model("a").save(tmp_path / "model.json")
    with pytest.raises(InputError, match="contains the model"):
        amdr_dask.predict(tmp_path / "model.json", table_path, tmp_path, force=True)
