"""Synthetic results of each analysis type and of any size, built without running an analysis."""

from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pandas as pd

from amdr_dask.results.model import Model, Term, Variant
from amdr_dask.results.network import build_network
from amdr_dask.results.result import Result
from amdr_dask.settings import AnalysisOptions, InputOptions

IDS_REQUIRING_ESCAPING = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "=SUM(A1:A9)",
    "{{ 7*7 }}&amp;",
    "</svg></title><b id=injected>",
    "NA",
    "007",
    "'-é\t+",
]
GENOTYPE_LABELS = ("A/A", "A/G", "G/G")


def build_interaction_table(combinations, significant_count):
    """Return a table whose first `significant_count` rows are significant; every 7th is local."""
    ranks = np.arange(len(combinations))
    significant_mask = ranks < significant_count
    table = pd.DataFrame(
        {f"variant_{i}": variant_id for i, variant_id in enumerate(combination, 1)}
        for combination in combinations
    )
    table.insert(0, "order", [len(combination) for combination in combinations])
    p_values = np.where(
        significant_mask, 1e-30 * (ranks + 1.0) ** 5, 0.002 + ranks / (2 * len(ranks))
    )
    odds_ratios = 1.2 + 3 / (1 + ranks)
    table = table.assign(
        n=990 + ranks % 11,
        chi2=odds_ratios * 50,
        odds_ratio=odds_ratios * 1.3,
        por=odds_ratios,
        por_low=odds_ratios * 0.8,
        por_high=odds_ratios * 1.3,
        p=p_values,
        q=np.minimum(p_values * 100, 1),
        local=(ranks % 7 == 6) * 1,
        signal=ranks + 1,
        significant=significant_mask * 1,
    )
    return table.sort_values(["order", "p"]).reset_index(drop=True)


def build_cell_table(table):
    """Return random cell counts for the first 12 rows of each order in `table`."""
    rng, records = np.random.default_rng(0), []
    for order, group in table.groupby("order"):
        for rank, row in enumerate(group.head(12).filter(like="variant_").to_dict("records"), 1):
            for genotypes in product(GENOTYPE_LABELS, repeat=order):
                cases, controls = rng.integers(0, 90, 2)
                records.append(
                    {"order": order, "rank": rank, **row}
                    | {f"genotype_{i}": genotype for i, genotype in enumerate(genotypes, 1)}
                    | {"cases": cases, "controls": controls, "high_risk": int(cases > controls)}
                )
    return pd.DataFrame(records)


def build_summary(command, **settings):
    return {
        "command": command,
        "cases": 400,
        "controls": 600,
        "variants": 1000,
        "combinations": 499_500,
        "inflation": 1.02,
        "settings": asdict(InputOptions()) | asdict(AnalysisOptions(**settings)),
        "versions": {"amdr-dask": "0.1.0"},
        "filtered": [{"what": "people", "reason": "unknown status", "count": 3}],
        "warnings": [],
    }


def build_scan_result(significant_count=3, orders=(2,), variant_ids=None):
    rng = np.random.default_rng(1)
    variant_ids = variant_ids or [f"rs{1000 + 7919 * i}" for i in range(1000)]
    combinations = []
    for i in range(significant_count + 40):
        indices = np.sort(rng.choice(len(variant_ids), orders[i % len(orders)], replace=False))
        combinations.append([variant_ids[index] for index in indices])
    table = build_interaction_table(combinations, significant_count)
    expected_quantiles = -np.log10((np.arange(200) + 0.5) / 200)
    row_counts = {
        "significant": significant_count,
        "signals": significant_count,
        "local": int((table["local"] & table["significant"]).sum()),
        "main_effects": min(significant_count, 1),
    }
    single_variants = [[variant_id] for variant_id in variant_ids]
    return Result(
        build_summary("scan", order=orders) | row_counts,
        interactions=table,
        main_effects=build_interaction_table(single_variants, row_counts["main_effects"]),
        cells=build_cell_table(table),
        qq=pd.DataFrame({"expected": expected_quantiles, "observed": expected_quantiles * 1.1}),
        network=build_network(table),
    )


def build_refitted_result(significant_count=8, orders=(2,), variant_ids=None):
    """Return a `run` result with a null model. Row 0 is local; the last row has no p-value."""
    result = build_run_result(significant_count, orders, variant_ids)
    tables = []
    for table in result.interactions, result.main_effects:
        columns = {"p_additive": table["p"], "beta": np.log(table["por"]) / 2, "se": 0.11}
        for i in range(1, table["order"].max() + 1):
            is_member = table["order"] >= i
            columns[f"allele_{i}"] = np.where(is_member, "GTCAA"[i - 1], None)
            columns[f"maf_{i}"] = np.where(is_member, 0.25, np.nan)
        tables.append(table.assign(**columns, flags=None))
    interactions, main_effects = tables
    interactions.loc[0, "local"] = 1
    interactions.loc[interactions["local"] == 1, "significant"] = 0
    interactions.loc[1, "flags"] = "hwe,sparse"
    last_index = interactions.index[-1]
    interactions.loc[last_index, ["p", "q", "p_additive", "beta", "se"]] = np.nan
    interactions.loc[last_index, "flags"] = "nonconvergence"
    summary = {
        "significant": int(interactions["significant"].sum()),
        "signals": int(interactions["significant"].sum()),
        "local": int((interactions["local"] & (interactions["q"] <= 0.05)).sum()),
        "interaction_inflation": 1.07,
        "null_model": {
            "covariates": ["age", "sex"],
            "splines": ["age"],
            "conditioned_variants": [],
            "main_effects": main_effects["variant_1"].head(7).tolist(),
            "polygenic_score": True,
            "ld_window": 2_000_000,
        },
    }
    return replace(
        result,
        summary=result.summary | summary,
        interactions=interactions,
        main_effects=main_effects,
        network=build_network(interactions),
    )


def build_run_result(significant_count=3, orders=(2,), variant_ids=None):
    """Return a `run` result. `variant_ids` are also the first sample IDs."""
    result = build_scan_result(significant_count, orders, variant_ids)
    rng = np.random.default_rng(2)
    case_status = (np.arange(1000) < 400) * 1
    terms = (Term((0,), (0.0, 1.0, 1.0), 0.5),) * significant_count
    scores = rng.binomial(significant_count, 0.3 + 0.25 * case_status).astype(float)
    sample_ids = [*(variant_ids or []), *map(str, range(1000))][:1000]
    rates = np.linspace(0, 1, 101)
    metrics = {"auc_apparent": 0.8, "auc_cv": 0.71}
    metrics |= {"sensitivity_cv": 0.6, "specificity_cv": 0.7, "accuracy_cv": 0.66}
    return replace(
        result,
        summary=result.summary | {"command": "run", "terms": significant_count} | metrics,
        risk_scores=pd.DataFrame({"sample_id": sample_ids, "status": case_status, "score": scores}),
        roc=pd.DataFrame({"false_positive_rate": rates, "apparent": rates**0.25, "cv": rates**0.4}),
        model=Model("amdr", (Variant("rs1", "1", 5, "A", "G", 0.3),), terms, 2.0, 0.01),
    )


def build_model_selection_result(method, p_value=0.001):
    """Return an "mdr" or "wrsmdr" result of orders 1 to 5, whose best model has order 3."""
    variant_ids = ("X1", "X6", "X8", "X9", "X12")
    combinations = [variant_ids[:order] for order in range(1, 6)]
    models = build_interaction_table(combinations, 0).filter(regex="order|variant")
    models = models.assign(consistency=[4, 7, 10, 5, 3], p=p_value, best=[0, 0, 1, 0, 0])
    models["p_overall"] = np.where(models["best"], p_value, np.nan)
    cells = build_cell_table(models)
    if method == "mdr":
        models = models.assign(training_accuracy=0.88, testing_accuracy=0.87)
    else:
        models["score"] = 1.47
        cells = cells.assign(probability=0.0123, fold_risk=1.23, weight=0.037)
    settings = {"order": (1, 2, 3, 4, 5), "cv": 10, "permutations": 1000, "prevalence": 0.01}
    return Result(build_summary(method, **settings), models=models, cells=cells)
