"""The summary paragraphs on A-MDR's interactions, main effects, null model and risk score."""

from typing import Any

import pandas as pd

from amdr_dask.report.formatting import (
    format_coefficient,
    format_combination,
    format_count,
    format_list,
    format_measurement,
    format_p_value,
    is_present,
)
from amdr_dask.report.phenotype_labels import format_beta_unit, get_phenotype_labels
from amdr_dask.results.network import replace_control_characters
from amdr_dask.results.result import Result
from amdr_dask.results.tables import TableRow, get_variant_ids, sort_significant_rows

MAX_LISTED_NAMES = 5


def find_haplotype_rows(table: pd.DataFrame, summary: dict[str, Any]) -> pd.Series:
    """Return the mask of the rows of `table` that are listed apart from the interactions.

    Without a null model (--as-published and earlier releases), local rows are interactions.
    """
    return (table["local"] == 1) & (table["significant"] == 0) & ("null_model" in summary)


def describe_interactions(result: Result) -> str:
    """Return the primary result: the number of significant interactions, and the strongest."""
    summary, table = result.summary, result.interactions
    assert table is not None
    if tuple(summary["settings"]["order"]) == (1,) and "exposure" not in summary:
        return ""
    fdr_text = f"at a false discovery rate of {summary['settings']['fdr'] * 100:g}%"
    significant_count = summary["significant"]
    local_count = 0 if "null_model" in summary else summary.get("local", 0)
    if not significant_count:
        text = f"No interaction is significant {fdr_text}."
        for row in _select_top_row(table[~find_haplotype_rows(table, summary)]):
            text += f" The top-ranked is {_format_test_result(row)}, which may be due to chance."
        return text
    subject = format_count(significant_count, "interaction is", "interactions are")
    text = f"{subject} significant {fdr_text}"
    signal_count = summary.get("signals", significant_count)
    if signal_count < significant_count:
        text += f", representing {format_count(signal_count, 'distinct signal')}"
    text += "."
    if local_count:
        text += " " + _describe_local_interactions(local_count, significant_count)
    for row in sort_significant_rows(table).head(1).to_dict("records"):
        qualifier = " of the others" if 0 < local_count < significant_count else ""
        subject = f"The strongest{qualifier}" if significant_count > 1 else "It"
        beta_text = _format_beta(row, summary)
        text += f" {subject} is {_format_test_result(row)}{beta_text}"
        if is_present(row.get("por")):
            text += (
                f", {'and' if beta_text else 'with'} a predisposing odds ratio (pOR) of "
                f"{row['por']:.2f} (95% interval {row['por_low']:.2f} to {row['por_high']:.2f})"
            )
        text += "." + _describe_cell_contrast(row, summary)
    return text


def _describe_cell_contrast(row: TableRow, summary: dict[str, Any]) -> str:
    """Return the sentence on `mean_difference` or `hazard_ratio` with a leading space, or ""."""
    labels = get_phenotype_labels(summary)
    if "por" in row or not is_present(row.get(labels.effect_column)):
        return ""
    return (
        f" The {labels.effect_name} of its high-risk against its low-risk cells is "
        f"{format_measurement(row[labels.effect_column])}, which is optimistic."
    )


def _describe_local_interactions(local_count: int, significant_count: int) -> str:
    if local_count < significant_count:
        subject = format_count(local_count, "of the interactions is", "of the interactions are")
    else:
        subject = "It is" if significant_count == 1 else "All are"
    return (
        f"{subject} local (variants within 1 Mb), which may be a haplotype effect and not an "
        "interaction."
    )


def describe_main_effects(result: Result) -> str:
    """Return the number of significant single variants, and the strongest."""
    if result.main_effects is None:
        return ""
    significant_count = result.summary["main_effects"]
    if not significant_count:
        return "No variant has a significant main effect."
    top_row = result.main_effects.head(1).to_dict("records")[0]
    subject = format_count(significant_count, "variant has", "variants have")
    separator = ":" if significant_count == 1 else ". The strongest is"
    top_text = _format_test_result(top_row) + _format_beta(top_row, result.summary)
    return f"{subject} a significant main effect{separator} {top_text}."


def describe_risk_score(result: Result) -> str:
    """Return the size and the accuracy of the risk score, or "" if `result` has no model."""
    summary = result.summary
    if result.model is None:
        return ""
    if not result.model.terms:
        return "No term qualified for the risk score, so it is 0 for every sample."
    text = f"The risk score has {format_count(len(result.model.terms), 'term')}."
    if result.interactions is not None and not summary["settings"]["as_published"]:
        rows = select_nonsignificant_terms(result.interactions).to_dict("records")
        if rows:
            predicate = f" and {len(rows) - 1:,} more are" if len(rows) > 1 else " is"
            text += (
                f" {format_combination(rows[0])}{predicate} included because each variant adds to "
                "the others, which does not establish an interaction of that order."
            )
    labels = get_phenotype_labels(summary)
    apparent_text = labels.format_metric(summary[f"{labels.metric_key}_apparent"])
    if not is_present(held_out_metric := summary.get(f"{labels.metric_key}_cv")):
        return (
            f"{text} Its apparent {labels.metric_name}, {apparent_text}, is optimistic: it is "
            "computed on the training samples. Use --cv 5 for a cross-validated estimate."
        )
    return (
        f"{text} On held-out samples its {labels.metric_name} is "
        f"{labels.format_metric(held_out_metric)} (cross-validated; {labels.metric_scale}). The "
        f"apparent {labels.metric_name}, {apparent_text}, is optimistic."
    )


def select_nonsignificant_terms(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that are terms of the risk score but are not significant."""
    return table[table.get("in_score", 0) > table["significant"]]


def describe_haplotype_effects(result: Result) -> str:
    """Return the paragraph on the local rows within --fdr, or "" if there is none."""
    summary, table = result.summary, result.interactions
    assert table is not None
    if "null_model" not in summary or not summary.get("local"):
        return ""
    subject = format_count(summary["local"], "local combination passes", "local combinations pass")
    text = (
        f"Listed apart: {subject} the same rate. Variants in linkage disequilibrium fit better "
        "together if they tag an untyped variant, which is a haplotype effect and not an "
        "interaction."
    )
    for row in _select_top_row(table[find_haplotype_rows(table, summary)]):
        text += (
            f" {'The strongest' if summary['local'] > 1 else 'It'} is {_format_test_result(row)}."
        )
    return text


def describe_null_model(summary: dict[str, Any]) -> str:
    """Return the terms of the null model and lambda, or "" if `summary` has neither."""
    sentences = []
    if null_model := summary.get("null_model"):
        splines = null_model["splines"]
        named_terms = {
            "covariate": [name for name in null_model["covariates"] if name not in splines],
            "spline": splines,
            "conditioned variant": null_model["conditioned_variants"],
            "main effect": null_model["main_effects"],
        }
        terms = [
            f"{format_count(len(names), noun)} ({_format_names(names)})"
            for noun, names in named_terms.items()
            if names
        ]
        terms += ["a polygenic score"] * bool(null_model["polygenic_score"])
        sentences.append(f"The null model has {format_list(terms) or 'only an intercept'}.")
    elif (names := summary.get("exposure_covariates")) is not None:
        terms_text = f"{format_count(len(names), 'covariate')} ({_format_names(names)})"
        sentences.append(f"The model has {terms_text if names else 'no covariates'}.")
    if is_present(inflation := summary.get("interaction_inflation")):
        sentences.append(
            f"The interaction statistics are divided by their inflation, lambda = {inflation:.2f}."
        )
    return " ".join(sentences)


def _format_names(names: list[str]) -> str:
    suffix = ", ..." if len(names) > MAX_LISTED_NAMES else ""
    return replace_control_characters(", ".join(names[:MAX_LISTED_NAMES]) + suffix)


def _select_top_row(table: pd.DataFrame) -> list[TableRow]:
    """Return the row with the lowest p-value, or no row if `table` has no p-value."""
    return table.dropna(subset="p").nsmallest(1, "p").to_dict("records")


def _format_test_result(row: TableRow) -> str:
    p_value, q_value = format_p_value(row["p"]), format_p_value(row["q"])
    flags = f"; flags: {row['flags'].replace(',', ', ')}" if is_present(row.get("flags")) else ""
    return f"{format_combination(row)} (p = {p_value}, q = {q_value}{flags})"


def _format_beta(row: TableRow, summary: dict[str, Any]) -> str:
    """Return the clause on `beta` and `se` with a leading comma, or "" if `row` has no `beta`."""
    if not is_present(row.get("beta")):
        return ""
    alleles = [
        f"{allele} at {variant_id}" if is_present(allele := row.get(f"allele_{i}")) else variant_id
        for i, variant_id in enumerate(get_variant_ids(row), 1)
    ]
    if "exposure" in summary and row["order"] == 2:
        unit = f"{alleles[0]}, {format_exposure_contrast(summary)}"
    else:
        unit = " and of ".join(alleles)
    beta, standard_error = (format_coefficient(row[name], row["se"]) for name in ("beta", "se"))
    return replace_control_characters(
        f", with beta = {beta} (se {standard_error}; {format_beta_unit(summary)} per copy of "
        f"{unit})"
    )


def format_exposure_contrast(summary: dict[str, Any]) -> str:
    """Return the change in the exposure to which `beta` refers, such as "per unit of age"."""
    exposure, levels = summary["exposure"], summary["exposure_levels"]
    if not levels:
        return f"per unit of {exposure}"
    return f"for {exposure} = {levels[-1]} minus that for {levels[0]}"
