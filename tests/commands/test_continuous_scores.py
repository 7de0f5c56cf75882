"""The risk score of quantitative and survival phenotypes, in `run`, `mdr` and `predict`."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from scipy.stats import norm, rankdata

import amdr_dask
from amdr_dask.stats.null_models.factory import fit_null_model
from amdr_dask.stats.resampling import assign_folds
from amdr_dask.stats.score_metrics import compute_adjusted_metric
from tests.random_data import build_dataset, generate_genotypes, generate_phenotype

METRIC_NAMES = {"quantitative": "r2", "survival": "c_index"}


def build_study(genotypes, phenotype, **columns):
    """Return a Dataset, and the keywords that select its phenotype."""
    if phenotype.times is None:
        return build_dataset(genotypes, phenotype.values, **columns), {}
    dataset = build_dataset(genotypes, phenotype.values, days=phenotype.times, **columns)
    return dataset, {"survival_time": "days"}


def generate_study(phenotype_type, covariate_effect=0.0):
    """Return genotypes, a phenotype and a covariate. (v0, v1), v2 and v3 are causal."""
    rng = np.random.default_rng(0)
    genotypes, covariate = generate_genotypes(rng, 10, 600, 0, (0.4, 0.6)), rng.normal(size=600)
    predictor = genotypes[:2].sum(0) % 2 + 0.6 * (genotypes[2:4] - 1).sum(0)
    phenotype = generate_phenotype(rng, phenotype_type, predictor + covariate_effect * covariate)
    genotypes[rng.random(genotypes.shape) < 0.02] = -1
    return genotypes, phenotype, covariate


def compute_expected_metric(scores, phenotype):
    if phenotype.times is not None:
        return concordance_index(phenotype.times, -scores, phenotype.values)
    normal_scores = norm.ppf((rankdata(phenotype.values) - 0.5) / len(scores))
    return np.corrcoef(scores, normal_scores)[0, 1] ** 2


@pytest.fixture(scope="module", params=METRIC_NAMES)
def phenotype_type(request):
    return request.param


@pytest.fixture(scope="module")
def training_result(client, phenotype_type):
    dataset, options = build_study(*generate_study(phenotype_type)[:2])
    return amdr_dask.run(dataset, client=client, cv=0, top=0, **options)


def test_run__score_counts_cells_with_positive_residuals(phenotype_type, training_result):
    genotypes, phenotype, _ = generate_study(phenotype_type)
    base_model = fit_null_model(phenotype, pd.DataFrame(index=range(len(phenotype))))
    expected_scores = np.zeros(len(phenotype))
    for members in genotypes[[0, 1]], genotypes[[2]], genotypes[[3]]:
        is_called = (members >= 0).all(0)
        cells = np.ravel_multi_index(members[:, is_called], [3] * len(members))
        test = base_model.score_test
        residuals, variances = test.residuals[is_called], test.variances[is_called]
        cell_means = np.bincount(cells, residuals) / np.bincount(cells, variances)
        term_scores = (cell_means > residuals.sum() / variances.sum())[cells]
        expected_scores[is_called] += term_scores
        expected_scores[~is_called] += term_scores.mean()
    risk_scores, name = training_result.risk_scores, METRIC_NAMES[phenotype_type]
    assert risk_scores["score"].to_numpy() == pytest.approx(expected_scores)
    expected_metric = compute_expected_metric(risk_scores["score"].to_numpy(), phenotype)
    assert training_result.summary[f"{name}_apparent"] == pytest.approx(expected_metric)
    assert training_result.summary[f"{name}_cv"] is None and training_result.roc is None
    assert {"cutoff", "auc_apparent"}.isdisjoint(training_result.summary)
    columns = ["phenotype"] if phenotype.times is None else ["time", "event"]
    assert list(risk_scores) == ["sample_id", *columns, "score", "score_cv"]


def test_run__fold_scores_match_independent_run_on_training_samples(client, phenotype_type):
    genotypes, phenotype, covariate = generate_study(phenotype_type, covariate_effect=0.7)
    dataset, options = build_study(genotypes, phenotype, bmi=covariate)
    options |= {"client": client, "top": 0, "covar_name": "bmi"}
    result = amdr_dask.run(dataset, cv=2, **options)
    base_model = fit_null_model(phenotype, pd.DataFrame({"bmi": covariate}))
    classes = phenotype.case_status if phenotype.times is None else phenotype.values.astype(np.int8)
    expected_metrics = []
    for held_out in assign_folds(classes, 2, 0):
        model = amdr_dask.run(dataset.isel(samples=~held_out), cv=0, **options).model
        assert model.terms
        scores = model.score(genotypes[[int(variant.id[1:]) for variant in model.variants]])
        assert result.risk_scores["score_cv"][held_out].tolist() == pytest.approx(scores[held_out])
        expected_metrics.append(compute_adjusted_metric(base_model, scores, held_out))
    name = METRIC_NAMES[phenotype_type]
    assert result.summary[f"{name}_folds"] == pytest.approx(expected_metrics)
    assert result.summary[f"{name}_cv"] == pytest.approx(np.mean(expected_metrics))


def test_run__metric_of_noise_excludes_effect_of_covariate(client, phenotype_type):
    rng = np.random.default_rng(3)
    ancestry = rng.random(2000)
    frequencies = rng.uniform(0.1, 0.9, (15, 2)) @ [ancestry, 1 - ancestry]
    phenotype = generate_phenotype(rng, phenotype_type, 4 * ancestry - 2)
    dataset, options = build_study(rng.binomial(2, frequencies), phenotype, ancestry=ancestry)
    # This FDR admits terms that are noise.
    options |= {"client": client, "top": 0, "cv": 2, "fdr": 0.99, "covar_name": "ancestry"}
    result = amdr_dask.run(dataset, **options)
    assert result.risk_scores["score_cv"].nunique() > 2
    null_value, tolerance = (0, 0.005) if phenotype.times is None else (0.5, 0.03)
    metric = result.summary[f"{METRIC_NAMES[phenotype_type]}_cv"]
    assert metric == pytest.approx(null_value, abs=tolerance)


def test_run__warns_of_call_rate_that_depends_on_phenotype(client):
    genotypes, phenotype, _ = generate_study("quantitative")
    genotypes[2, np.argsort(phenotype.values)[-30:]] = -1
    result = amdr_dask.run(build_study(genotypes, phenotype)[0], client=client, top=0, cv=0)
    (warning,) = result.summary["warnings"]
    assert "call rate depends on the phenotype for 1 of" in warning and "v2" in warning


@pytest.mark.parametrize("command", ["run", "mdr"])
def test_predict__saved_model_reproduces_training_scores(
    client, tmp_path, phenotype_type, training_result, command
):
    genotypes, phenotype, _ = generate_study(phenotype_type)
    dataset, options = build_study(genotypes, phenotype)
    if command == "mdr":
        training_result = amdr_dask.mdr(dataset, None, client, order=2, permutations=0, **options)
    training_result.model.save(tmp_path / "model.json")
    assert amdr_dask.Model.load(tmp_path / "model.json") == training_result.model
    result = amdr_dask.predict(tmp_path, dataset, tmp_path / "out", client, **options)
    expected_scores = training_result.risk_scores["score"].to_numpy()
    scored = result.risk_scores.dropna()
    assert len(scored) > 550 and scored["score"].tolist() == expected_scores[scored.index].tolist()
    expected_metric = compute_expected_metric(scored["score"], phenotype[scored.index])
    assert result.summary[METRIC_NAMES[phenotype_type]] == pytest.approx(expected_metric)
    assert result.score_groups.drop_duplicates("group")["n"].sum() == len(scored)
    assert (result.summary["phenotype_type"], result.roc) == (phenotype_type, None)
    if phenotype.times is None:
        line = np.polyfit(expected_scores, phenotype.values, 1)
        assert scored["predicted"].tolist() == pytest.approx(np.polyval(line, scored["score"]))
    else:
        assert list(scored) == ["sample_id", "score"]


def assert_scores_without_metric(result, message):
    assert result.risk_scores["score"].notna().any() and result.score_groups is None
    assert {"auc", "r2", "c_index"}.isdisjoint(result.summary)
    assert any(message in warning for warning in result.summary["warnings"])


def test_predict__binary_phenotype_gives_no_metric(client, phenotype_type, training_result):
    genotypes = generate_study(phenotype_type)[0]
    dataset = build_dataset(genotypes, np.arange(genotypes.shape[1]) % 2)
    result = amdr_dask.predict(training_result.model, dataset, client=client)
    assert_scores_without_metric(result, f"{phenotype_type} phenotype, but 'phenotype' was read as")


def test_predict__binary_model_gives_no_metric(client, phenotype_type, training_result):
    model = amdr_dask.Model("amdr", training_result.model.variants, training_result.model.terms, 1)
    dataset, options = build_study(*generate_study(phenotype_type)[:2])
    result = amdr_dask.predict(model, dataset, client=client, **options)
    assert_scores_without_metric(result, f"was read as {phenotype_type}")


def test_predict__small_cohort_gives_no_metric(client, tmp_path, phenotype_type, training_result):
    dataset, options = build_study(*generate_study(phenotype_type)[:2])
    keep_path = tmp_path / "keep.txt"
    keep_path.write_text("p0\np1\np2\np3\n")
    result = amdr_dask.predict(
        training_result.model, dataset, None, client, keep=keep_path, **options
    )
    assert_scores_without_metric(result, "requires at least 5 samples")
