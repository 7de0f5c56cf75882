"""The wording and the summary.json keys that depend on the phenotype type."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from amdr_dask.report.formatting import format_count
from amdr_dask.results.network import replace_control_characters
from amdr_dask.stats.phenotype import EFFECT_COLUMN_NAMES, METRIC_NAMES, PhenotypeType


@dataclass(frozen=True)
class PhenotypeLabels:
    """The labels of one phenotype type."""

    metric_key: str
    """The prefix of the risk score's keys in summary.json, such as "auc" for `auc_cv`."""
    metric_name: str
    metric_scale: str
    """How to interpret the metric."""
    metric_format: str
    metric_requirement: str
    """What the scored samples must include for the metric to be defined."""
    phenotype_input: str
    effect_column: str
    """The column of interactions.tsv that compares high-risk with low-risk cells."""
    effect_name: str
    effect_abbreviation: str
    regression_name: str
    cells_heading: str

    def format_metric(self, value: float | None) -> str:
        """Return `value` at the precision of the metric. None is an undefined metric."""
        return "undefined" if pd.isna(value) else format(value, self.metric_format)


_LABELS_BY_TYPE = {
    PhenotypeType.BINARY: PhenotypeLabels(
        metric_key=METRIC_NAMES[PhenotypeType.BINARY],
        metric_name="AUC",
        metric_scale="0.5 is chance and 1 is perfect",
        metric_format=".2f",
        metric_requirement="both cases and controls",
        phenotype_input="the case status (--pheno)",
        effect_column=EFFECT_COLUMN_NAMES[PhenotypeType.BINARY],
        effect_name="predisposing odds ratio (pOR)",
        effect_abbreviation="pOR",
        regression_name="logistic regression",
        cells_heading="Cases and controls by genotype",
    ),
    PhenotypeType.QUANTITATIVE: PhenotypeLabels(
        metric_key=METRIC_NAMES[PhenotypeType.QUANTITATIVE],
        metric_name="R²",
        metric_scale="0 is chance and 1 is perfect",
        metric_format=".3f",
        metric_requirement="a quantitative phenotype with different values",
        phenotype_input="the phenotype (--pheno)",
        effect_column=EFFECT_COLUMN_NAMES[PhenotypeType.QUANTITATIVE],
        effect_name="mean difference",
        effect_abbreviation="mean difference",
        regression_name="linear regression",
        cells_heading="Means by genotype",
    ),
    PhenotypeType.SURVIVAL: PhenotypeLabels(
        metric_key=METRIC_NAMES[PhenotypeType.SURVIVAL],
        metric_name="C-index",
        metric_scale="Harrell's C: 0.5 is chance and 1 is perfect",
        metric_format=".2f",
        metric_requirement="a survival phenotype with an event",
        phenotype_input="the events and times (--pheno, --survival-time)",
        effect_column=EFFECT_COLUMN_NAMES[PhenotypeType.SURVIVAL],
        effect_name="hazard ratio",
        effect_abbreviation="hazard ratio",
        regression_name="Cox regression",
        cells_heading="Events and survival by genotype",
    ),
}


def get_phenotype_type(summary: dict[str, Any]) -> PhenotypeType:
    """Return `phenotype_type`, which is absent from the binary results of earlier releases."""
    return PhenotypeType(summary.get("phenotype_type", PhenotypeType.BINARY))


def get_phenotype_labels(summary: dict[str, Any]) -> PhenotypeLabels:
    """Return the labels for the phenotype type of `summary`."""
    return _LABELS_BY_TYPE[get_phenotype_type(summary)]


def get_phenotype_name(summary: dict[str, Any]) -> str:
    """Return the name of the phenotype column, or "the phenotype" if `summary` has none."""
    return replace_control_characters(summary.get("phenotype_name") or "the phenotype")


def format_beta_unit(summary: dict[str, Any]) -> str:
    """Return the unit of the column `beta`, such as "log odds ratio"."""
    phenotype_type = get_phenotype_type(summary)
    if phenotype_type is not PhenotypeType.QUANTITATIVE:
        return "log odds ratio" if phenotype_type is PhenotypeType.BINARY else "log hazard ratio"
    name = get_phenotype_name(summary)
    is_transformed = summary.get("transform") == "rank"
    return (
        f"standard deviations of rank-normalized {name}" if is_transformed else f"units of {name}"
    )


def format_sample_counts(summary: dict[str, Any]) -> str:
    """Return text such as "40 cases and 60 controls" or "100 samples with 40 events"."""
    if get_phenotype_type(summary) is PhenotypeType.BINARY:
        cases = format_count(summary["cases"], "case")
        return f"{cases} and {format_count(summary['controls'], 'control')}"
    text = format_count(summary["samples"], "sample")
    return (
        f"{text} with {format_count(summary['events'], 'event')}" if "events" in summary else text
    )


def describe_phenotype(summary: dict[str, Any]) -> str:
    """Return the sentence that names a phenotype that is not binary, or else ""."""
    phenotype_type, name = get_phenotype_type(summary), get_phenotype_name(summary)
    if phenotype_type is PhenotypeType.BINARY:
        return ""
    if phenotype_type is PhenotypeType.SURVIVAL:
        return (
            f"The phenotype is survival, with the event column {name} and the time column "
            f"{get_time_name(summary)}."
        )
    scale = "as normal scores of its ranks" if summary["transform"] == "rank" else "untransformed"
    subject = f"The phenotype, {name}," if summary.get("phenotype_name") else "The phenotype"
    return f"{subject} is quantitative and is analysed {scale}."


def get_time_name(summary: dict[str, Any]) -> str:
    """Return the name of the survival time column."""
    return replace_control_characters(summary.get("time_name", "time"))
