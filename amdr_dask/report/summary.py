"""The summary text of a result, for the terminal and for report.html."""

import textwrap
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from amdr_dask.report.amdr_summary import (
    describe_haplotype_effects,
    describe_interactions,
    describe_main_effects,
    describe_null_model,
    describe_risk_score,
)
from amdr_dask.report.formatting import (
    format_combination,
    format_count,
    format_list,
    format_p_value,
    is_present,
)
from amdr_dask.report.phenotype_labels import (
    describe_phenotype,
    format_sample_counts,
    get_phenotype_labels,
    get_phenotype_type,
)
from amdr_dask.report.record_counts import get_record_counts
from amdr_dask.report.scale_disagreement import describe_scale_disagreement
from amdr_dask.results.directory import REPORT_FILE_NAME
from amdr_dask.results.network import replace_control_characters
from amdr_dask.results.result import Result
from amdr_dask.stats.phenotype import PhenotypeType

LINE_WIDTH = 88
METHOD_NAMES = {"amdr": "A-MDR", "mdr": "MDR", "wrsmdr": "WRSMDR"}
ORDER_NAMES = {1: "single variant", 2: "pair", 3: "triple", 4: "quadruple", 5: "quintuple"}
# Under the null hypothesis, the standard error of genomic inflation (the median chi-square
# divided by 0.455) is this constant divided by the square root of the variant count.
INFLATION_ERROR_SCALE = 2.33


class AnalysisType(StrEnum):
    """The analysis that produced a result. `scan` and `run` are both `AMDR`."""

    AMDR = "amdr"
    EXPOSURE = "exposure"
    """`scan --interaction`."""
    MDR = "mdr"
    WRSMDR = "wrsmdr"
    PREDICT = "predict"


def get_analysis_type(result: Result) -> AnalysisType:
    """Return the analysis type, inferred from the tables that `result` contains."""
    if "exposure" in result.summary:
        return AnalysisType.EXPOSURE
    if result.models is not None:
        return AnalysisType.WRSMDR if "score" in result.models else AnalysisType.MDR
    return AnalysisType.PREDICT if result.interactions is None else AnalysisType.AMDR


def attach_summary_formatter(result: Result) -> Result:
    """Return a copy of `result` whose `str` is `format_summary(result)`."""
    return replace(result, summary_formatter=format_summary)


def format_summary(result: Result, output_directory: Path | None = None) -> str:
    """Return the terminal summary. It has no markup, because it contains user-supplied IDs."""
    is_dry_run = "forecast" in result.summary
    paragraphs = (
        [result.summary["forecast"]] if is_dry_run else [*map(_wrap_text, describe_results(result))]
    )
    if count_lines := describe_record_counts(result):
        paragraphs.append("\n".join(map(_wrap_text, count_lines)))
    paragraphs += [_wrap_text(f"Warning: {text}") for text in build_warnings(result)]
    if output_directory is not None and not is_dry_run:
        report_path = Path(output_directory) / REPORT_FILE_NAME
        paragraphs.append(
            f"Open {report_path} for the figures. The tables are in the same directory."
        )
    return "\n\n".join(paragraphs)


def _wrap_text(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def describe_record_counts(result: Result) -> list[str]:
    """Return one sentence each on the samples and variants that were read, used and dropped."""
    lines = [counts.format_counts() for counts in get_record_counts(result.summary)]
    if "input_variants" in result.summary:
        lines[-1] += (
            f" The genotypes contain {format_count(result.summary['input_variants'], 'variant')}."
        )
    return lines


def describe_results(result: Result) -> list[str]:
    """Return one paragraph per topic. The second paragraph states the primary result."""
    analysis_type = get_analysis_type(result)
    if analysis_type is AnalysisType.PREDICT:
        paragraphs = _describe_prediction(result.summary)
    elif result.interactions is not None:
        paragraphs = [
            _describe_search(result.summary),
            describe_interactions(result),
            describe_scale_disagreement(result),
            describe_haplotype_effects(result),
            describe_main_effects(result),
            describe_risk_score(result),
        ]
    else:
        paragraphs = [_describe_search(result.summary), _describe_best_model(result, analysis_type)]
    paragraphs.append(describe_null_model(result.summary))
    return [paragraph for paragraph in paragraphs if paragraph]


def build_warnings(result: Result) -> list[str]:
    """Return the warnings about reliability that follow from `result.summary`."""
    summary = result.summary
    warnings = [text for counts in get_record_counts(summary) for text in counts.build_warnings()]
    inflation = summary.get("inflation")
    if inflation and inflation > 1 + max(
        0.1, 3 * INFLATION_ERROR_SCALE / summary["variants"] ** 0.5
    ):
        warnings.append(_describe_inflation(inflation, summary))
    if summary.get("truncated"):
        warnings.append(
            "More combinations passed than the row limit allows, so the table is truncated to the "
            "top-ranked rows."
        )
    is_as_published = summary.get("settings", {}).get("as_published")
    if is_as_published and get_analysis_type(result) is AnalysisType.AMDR:
        warnings.append(
            "With --as-published, a variant with a main effect makes its combinations "
            "significant too. The column p_interaction distinguishes those from interactions."
        )
    return warnings


def _describe_inflation(inflation: float, summary: dict[str, Any]) -> str:
    """Return the warning, whose advice omits the adjustments that the settings include."""
    settings = summary["settings"]
    has_covariates = any(map(settings.get, ("covar", "covar_name", "cat_covar_name")))
    covariate_advice = "further covariates" if has_covariates else "--covar-name"
    if settings.get("pcs"):
        adjustment = f" after adjustment for {format_count(settings['pcs'], 'principal component')}"
        causes = "batch, in relatedness or in finer ancestry"
        advice = f"Use more components, --king-cutoff or {covariate_advice}"
    else:
        adjustment, causes = "", "ancestry or batch"
        advice = f"Adjust with --pcs or {covariate_advice}"
    if get_phenotype_type(summary) is PhenotypeType.BINARY:
        subject, outcome = "Cases and controls", "risk"
    else:
        subject, outcome = "Samples with different phenotypes", "the phenotype"
    return (
        f"Genomic inflation is {inflation:.2f}{adjustment}, where 1 is expected. {subject} may "
        f"differ in {causes}, which causes false positives. {advice}, unless many of these "
        f"variants are expected to affect {outcome}."
    )


def _describe_search(summary: dict[str, Any]) -> str:
    stratum_count = summary.get("strata", 1)
    if "exposure" in summary:
        scope, stratum_count = _format_exposure_scope(summary), 1
    else:
        scope = _format_combination_scope(summary)
    strata_text = f", within {stratum_count} strata of the covariates" if stratum_count > 1 else ""
    text = f"Tested {scope} in {format_sample_counts(summary)}{strata_text}."
    return f"{text} {describe_phenotype(summary)}".rstrip()


def _format_exposure_scope(summary: dict[str, Any]) -> str:
    levels = summary["exposure_levels"]
    levels_text = f"levels {format_list([*map(str, levels)])}" if levels else "continuous"
    return replace_control_characters(
        f"{format_count(summary['combinations'], 'variant')} for an interaction with "
        f"{summary['exposure']} ({levels_text})"
    )


def _format_combination_scope(summary: dict[str, Any]) -> str:
    settings = summary["settings"]
    orders, factor_count = tuple(settings["order"]), len(settings["factors"])
    noun = ORDER_NAMES[orders[0]] if len(orders) == 1 else "combination"
    scope = format_count(summary["variants"], "variant")
    scope += f" and {format_count(factor_count, 'factor')}" if factor_count else ""
    if settings["relieff"] and settings["relieff"] < summary["variants"] + factor_count:
        scope = f"the {noun}s of the {settings['relieff']:,} that ReliefF ranks highest of {scope}"
    elif orders != (1,):
        scope = f"{format_count(summary['combinations'], noun)} of {scope}"
    return scope


def _describe_best_model(result: Result, analysis_type: AnalysisType) -> str:
    assert result.models is not None
    settings = result.summary["settings"]
    fold_count, permutation_count = settings.get("cv"), settings.get("permutations")
    best_rows = result.models[result.models["best"] == 1].to_dict("records")
    if not best_rows:
        advice = " That requires at least 100 permutations." if permutation_count < 100 else ""
        return f"No combination has a permutation p under 0.01, so no model was selected.{advice}"
    row = best_rows[0]
    if analysis_type is AnalysisType.WRSMDR:
        metrics_text = (
            f"It ranked first in {row['consistency']} of 10 subsamples, with a weighted "
            f"risk score of {row['score']:.2f} (1 is no effect)."
        )
    elif "training_z" in row:
        metrics_text = (
            f"It ranked first in {row['consistency']} of {fold_count} folds, and on held-out "
            f"samples its high-risk and low-risk cells differ by z = {row['testing_z']:.2f} (0 is "
            "chance)."
            if fold_count
            else f"Its z statistic, {row['training_z']:.2f}, is optimistic without --cv."
        )
    elif fold_count:
        metrics_text = (
            f"It ranked first in {row['consistency']} of {fold_count} folds, and the balanced "
            f"accuracy on held-out samples is {row['testing_accuracy']:.2f} (0.5 is chance)."
        )
    else:
        metrics_text = (
            f"Its balanced accuracy, {row['training_accuracy']:.2f}, is optimistic without --cv."
        )
    significance_text = _describe_model_significance(row["p_overall"], permutation_count)
    return f"The best model is {format_combination(row)}. {metrics_text} {significance_text}"


def _describe_model_significance(p_value: float, permutation_count: int) -> str:
    if not is_present(p_value):
        return "Some model always ranks first: use --permutations to test its significance."
    p_value_text = (
        f"p = {format_p_value(p_value)} from {format_count(permutation_count, 'permutation')} of "
        "the complete search"
    )
    if p_value < 0.05:
        return f"It is significant: {p_value_text}."
    if round(p_value * (permutation_count + 1)) == 1:
        return (
            f"Its significance is undetermined: {p_value_text} is the smallest attainable "
            "p-value. More permutations are needed: increase --permutations."
        )
    return f"It is not significant, and may be due to chance: {p_value_text}."


def _describe_prediction(summary: dict[str, Any]) -> list[str]:
    matched_count, model_variant_count = summary["variants"], summary["model_variants"]
    scoring_text = (
        f"Scored {format_count(summary['people'], 'sample')} with the "
        f"{METHOD_NAMES[summary['method']]} model of {format_count(summary['terms'], 'term')}."
    )
    if matched_count < model_variant_count:
        scoring_text += (
            f" Only {matched_count:,} of its {model_variant_count:,} variants could be used; a "
            "term with a missing variant adds the same value for every sample."
        )
    elif model_variant_count:
        scoring_text += f" All of its variants ({model_variant_count:,}) were matched."
    if unscored_count := summary.get("unscored"):
        scoring_text += (
            f" {format_count(unscored_count, 'other sample has', 'other samples have')} the score "
            "NA, with genotypes for under half of the terms."
        )
    if not summary["terms"]:
        return [scoring_text, "A model with no term scores every sample 0, so it predicts nothing."]
    labels, cutoff_sentences = get_phenotype_labels(summary), []
    if get_phenotype_type(summary) is PhenotypeType.BINARY:
        subject = format_count(summary["predicted_cases"], "sample is", "samples are")
        cutoff_sentences.append(f"{subject} at or above its cutoff.")
    if not is_present(metric := summary.get(labels.metric_key)):
        advice = (
            f"The {labels.metric_name} requires {labels.metric_requirement} among the scored "
            "samples."
            if summary.get("settings", {}).get("pheno")
            else f"Supply {labels.phenotype_input} to compute the {labels.metric_name}."
        )
        return [scoring_text, *cutoff_sentences, advice]
    if cutoff_sentences:
        cutoff_sentences.append(
            f"Sensitivity is {summary['sensitivity']:.0%} and specificity "
            f"{summary['specificity']:.0%}."
        )
    return [
        scoring_text,
        f"The {labels.metric_name} is {labels.format_metric(metric)} in "
        f"{format_sample_counts(summary)} ({labels.metric_scale}). It is optimistic if the model "
        "was trained on any of them.",
        " ".join(cutoff_sentences),
    ]
