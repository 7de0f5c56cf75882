"""Synthetic quantitative, survival and `--interaction` results, converted from binary results."""

from dataclasses import replace

import numpy as np
import pandas as pd

from amdr_dask.results.network import build_network
from amdr_dask.results.result import Result
from tests.results.example_results import (
    build_model_selection_result,
    build_refitted_result,
    build_summary,
)

PHENOTYPE_SUMMARIES = {
    "binary": {"cases": 400, "controls": 600},
    "quantitative": {"phenotype_name": "bp", "transform": "rank"},
    "survival": {"phenotype_name": "died", "time_name": "days", "events": 400},
}
METRICS = {"quantitative": ("r2", 0.123), "survival": ("c_index", 0.64)}
BINARY_KEY_PREFIXES = ("cases", "controls", "auc", "sensitivity", "specificity", "accuracy")
TIMES = np.linspace(0, 50, 51)


def convert_summary(summary, phenotype_type):
    summary = {
        key: value for key, value in summary.items() if not key.startswith(BINARY_KEY_PREFIXES)
    }
    summary |= {"phenotype_type": phenotype_type, "samples": 1000}
    return summary | PHENOTYPE_SUMMARIES[phenotype_type]


def convert_test_table(table, phenotype_type):
    if phenotype_type == "quantitative":
        table = table.assign(mean_difference=10 * table["por"], p_raw=2 * table["p"])
    elif phenotype_type == "survival":
        table = table.assign(hazard_ratio=table["por"])
    return table.drop(columns=["odds_ratio", "por", "por_low", "por_high"])


def convert_cell_table(cells, phenotype_type):
    """Return `cells` with the columns of `phenotype_type`. The first cell has 3 samples."""
    sample_counts = (cells["cases"] + cells["controls"]).where(cells.index > 0, 3)
    if phenotype_type == "survival":
        columns = {
            "events": cells["cases"].astype("Int64").where(sample_counts >= 5),
            "expected_events": sample_counts.where(sample_counts >= 5) / 2,
        }
    else:
        means = (100 + (cells["cases"] - cells["controls"]) / 10).where(sample_counts >= 5)
        columns = {"mean": means, "se": means / 10 / sample_counts**0.5}
    return cells.assign(n=sample_counts, **columns).drop(columns=["cases", "controls"])


def build_survival_curve(hazard, **key_columns):
    survival = np.exp(-hazard * TIMES)
    at_risk_counts = np.rint(200 * survival).astype(int)
    return pd.DataFrame(
        key_columns | {"time": TIMES, "survival": survival, "at_risk": at_risk_counts}
    )


def build_survival_curves(cells):
    return pd.concat(
        build_survival_curve(0.01 + 0.02 * high_risk, order=order, rank=rank, high_risk=high_risk)
        for order, rank in cells[["order", "rank"]].drop_duplicates().to_numpy()
        for high_risk in (0, 1)
    )


def build_score_groups(phenotype_type):
    groups = pd.DataFrame(
        {"group": range(1, 6), "score_min": [0.0, 1, 2, 3, 5], "score_max": [0.0, 1, 2, 4, 8]}
    ).assign(n=200)
    if phenotype_type == "quantitative":
        return groups.assign(mean=[-3.0, -1, 0, 2, 5], se=0.7)
    rows = groups.to_dict("records")
    return pd.concat(build_survival_curve(0.01 * row["group"], **row) for row in rows)


def convert_result(result, phenotype_type):
    return replace(
        result,
        summary=convert_summary(result.summary, phenotype_type),
        cells=convert_cell_table(result.cells, phenotype_type),
        survival_curves=build_survival_curves(result.cells)
        if phenotype_type == "survival"
        else None,
        score_groups=build_score_groups(phenotype_type),
        roc=None,
    )


def build_phenotype_run_result(phenotype_type, significant_count, orders=(2,)):
    """Return the `run` result of `build_refitted_result` for `phenotype_type`."""
    result = convert_result(build_refitted_result(significant_count, orders), phenotype_type)
    metric_key, metric = METRICS[phenotype_type]
    interactions = convert_test_table(result.interactions, phenotype_type)
    return replace(
        result,
        summary=result.summary | {f"{metric_key}_cv": metric, f"{metric_key}_apparent": 0.7},
        interactions=interactions,
        main_effects=convert_test_table(result.main_effects, phenotype_type),
        network=build_network(interactions),
        risk_scores=result.risk_scores[["sample_id", "score"]],
    )


def build_phenotype_mdr_result(phenotype_type):
    result = convert_result(build_model_selection_result("mdr"), phenotype_type)
    if phenotype_type == "survival":
        return result
    models = result.models.drop(columns=["training_accuracy", "testing_accuracy"])
    return replace(result, models=models.assign(training_z=6.1, testing_z=4.25, z=6.0))


def build_phenotype_prediction_result(phenotype_type):
    metric_key, metric = METRICS[phenotype_type]
    summary = convert_summary(build_summary("predict"), phenotype_type) | {metric_key: metric}
    del summary["inflation"]
    summary |= {"method": "amdr", "terms": 8, "people": 1000, "variants": 9, "model_variants": 9}
    return Result(
        summary,
        risk_scores=pd.DataFrame({"sample_id": ["a", "b"], "score": [0.0, 3.0]}),
        score_groups=build_score_groups(phenotype_type),
    )


def build_exposure_result(phenotype_type, levels=("no", "yes"), exposure="smoking"):
    """Return a `scan --interaction` result. The exposure is continuous if `levels` is None."""
    result = build_refitted_result()
    table = convert_test_table(result.main_effects.head(30), phenotype_type)
    table = table.drop(columns=["chi2", "mean_difference", "hazard_ratio"], errors="ignore")
    table = table.assign(order=2, variant_2=exposure, local=0)
    if levels and len(levels) > 2:
        table[["beta", "se"]] = np.nan
    summary = convert_summary(build_summary("scan"), phenotype_type) | {
        "exposure": exposure,
        "exposure_levels": levels and list(levels),
        "exposure_covariates": ["age", "site"],
        "interaction_inflation": 1.0,
        "combinations": 1000,
        "significant": 1,
        "signals": 1,
    }
    effects = pd.DataFrame(
        {"variant": variant_id, "level": level, "n": 500, "beta": 0.5 * i - 0.2, "se": 0.1}
        for variant_id in table["variant_1"]
        for i, level in enumerate(levels or ())
    )
    return Result(
        summary, interactions=table, qq=result.qq, exposure_effects=effects if levels else None
    )
