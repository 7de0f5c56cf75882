"""The tables of report.html: row selection, column selection and value formatting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from amdr_dask.report.amdr_summary import format_exposure_contrast
from amdr_dask.report.formatting import (
    MISSING_VALUE_TEXT,
    format_coefficient,
    format_combination,
    format_measurement,
    format_p_value,
    is_present,
)
from amdr_dask.report.phenotype_labels import format_beta_unit, get_phenotype_type
from amdr_dask.results.network import replace_control_characters
from amdr_dask.results.tables import TableRow
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.stats.phenotype import PhenotypeType

MAX_HTML_ROWS = 500
NONSIGNIFICANT_ROWS_PER_ORDER = 10


@dataclass(frozen=True)
class HtmlColumn:
    """A displayed column. `name` is the table column; `description` appears below the table."""

    name: str
    heading: str
    description: str = ""
    formatter: Callable[[Any], str] = "{:.2f}".format

    @property
    def is_numeric(self) -> bool:
        return self.formatter is not _format_text


class HtmlCell(NamedTuple):
    """The displayed text, and the sort key, which is None for text and for missing values."""

    text: str
    sort_key: float | None


class HtmlRow(NamedTuple):
    is_highlighted: bool
    cells: list[HtmlCell]


@dataclass(frozen=True)
class HtmlTable:
    """The displayed subset of a table that has `total_row_count` rows."""

    columns: list[HtmlColumn]
    rows: list[HtmlRow]
    total_row_count: int


_format_text = replace_control_characters
_format_integer = "{:,.0f}".format
_format_three_decimals = "{:.3f}".format


def _format_boolean(value: int) -> str:
    return "yes" if value else "no"


_CELL_CONTRAST_TEXT = "of high-risk against low-risk cells; optimistic, as the data selected them"
_VARIANTS_COLUMN = HtmlColumn("variants", "Variants", formatter=_format_text)
_TEST_COLUMNS = (
    _VARIANTS_COLUMN,
    HtmlColumn("genes", "Genes", formatter=_format_text),
    HtmlColumn("n", "Samples", "those genotyped at all of the row's variants", _format_integer),
    HtmlColumn("alleles", "Alleles", "the counted allele of each variant", _format_text),
    HtmlColumn("beta", "β (SE)"),
    HtmlColumn("chi2", "χ²", "of high-risk against low-risk cells", "{:.1f}".format),
    HtmlColumn(
        "odds_ratio", "OR", "odds ratio of the same cells; optimistic, as the data selected them"
    ),
    HtmlColumn(
        "por", "pOR (95% interval)", "OR corrected for that selection, but not for the search size"
    ),
    HtmlColumn(
        "mean_difference",
        "Mean difference",
        f"in the phenotype's units, {_CELL_CONTRAST_TEXT}",
        format_measurement,
    ),
    HtmlColumn("hazard_ratio", "Hazard ratio", _CELL_CONTRAST_TEXT),
    HtmlColumn("p", "p", "accounts for the selection of cells", format_p_value),
    HtmlColumn(
        "p_raw", "Untransformed p", "the same test on the original scale (p_raw)", format_p_value
    ),
    HtmlColumn("q", "q", "false discovery rate within the order", format_p_value),
    HtmlColumn(
        "flags",
        "Flags",
        "hwe, a variant departs from Hardy–Weinberg proportions; missingness, its call rate "
        "depends on the phenotype; sparse, the effect depends on a cell of under 10 samples; "
        "scale, large main effects may add on another scale; nonconvergence, the fit failed",
        _format_text,
    ),
    HtmlColumn(
        "p_perm",
        "Permuted p",
        "any effect, including main effects, against permuted phenotypes",
        format_p_value,
    ),
    HtmlColumn(
        "p_fwer", "Family-wise p", "the same against each permutation's best row", format_p_value
    ),
    HtmlColumn("signal", "Signal", "rows with equal numbers are one signal", "{:.0f}".format),
    HtmlColumn("r2", "r²", "the maximum linkage disequilibrium between the row's variants"),
    HtmlColumn("local", "Local", "two of the variants are within 1 Mb", _format_boolean),
    HtmlColumn("in_score", "In score", "the row is a term of the risk score", _format_boolean),
)
_REFIT_DESCRIPTIONS = {
    "por": "odds ratio of high-risk against low-risk cells, corrected for their selection",
    "p": "the interaction test, given the null model and each variant's own effect",
    "p_perm": "the same hypothesis as p, against the row's own permutations",
}
MODEL_COLUMNS = (
    HtmlColumn("order", "Order", formatter=_format_integer),
    _VARIANTS_COLUMN,
    HtmlColumn(
        "consistency",
        "Consistency",
        "folds or subsamples in which it ranked first",
        _format_integer,
    ),
    HtmlColumn(
        "training_accuracy", "Training accuracy", "balanced; optimistic", _format_three_decimals
    ),
    HtmlColumn(
        "testing_accuracy",
        "Testing accuracy",
        "balanced, on held-out samples",
        _format_three_decimals,
    ),
    HtmlColumn("training_z", "Training z", "of high-risk against low-risk cells; optimistic"),
    HtmlColumn("testing_z", "Testing z", "the same on held-out samples"),
    HtmlColumn(
        "score", "Weighted risk score", "the mean over the subsamples", _format_three_decimals
    ),
    HtmlColumn("p", "p", "against each permutation's best model of that order", format_p_value),
    HtmlColumn("p_overall", "Overall p", "against its best model of any order", format_p_value),
)
_SMALL_CELL_TEXT = f"absent under {MIN_DESCRIBED_SAMPLE_COUNT} samples"
_CELL_COLUMNS = (
    HtmlColumn("cases", "Cases", formatter=_format_integer),
    HtmlColumn("controls", "Controls", formatter=_format_integer),
    HtmlColumn("n", "Samples", formatter=_format_integer),
    HtmlColumn("mean", "Mean", _SMALL_CELL_TEXT, "{:.4g}".format),
    HtmlColumn("se", "SE", "the standard error of the mean", format_measurement),
    HtmlColumn("events", "Events", _SMALL_CELL_TEXT, _format_integer),
    HtmlColumn(
        "expected_events",
        "Expected events",
        "given the follow-up times and any covariates",
        "{:.1f}".format,
    ),
    HtmlColumn("probability", "Disease probability", "at the assumed prevalence", "{:.3g}".format),
    HtmlColumn("fold_risk", "Fold risk", "that probability divided by the prevalence"),
    HtmlColumn("weight", "Weight", "the fraction of samples in the cell", _format_three_decimals),
    HtmlColumn("high_risk", "High risk", formatter=_format_boolean),
)


def build_interaction_columns(summary: dict[str, Any]) -> tuple[HtmlColumn, ...]:
    """Return the columns of the interaction table, described for the test that `summary` used."""
    if "exposure" in summary:
        descriptions = {
            "n": "those genotyped at the variant",
            "alleles": "the counted allele",
            "beta": f"{format_beta_unit(summary)} per copy of the counted allele, "
            f"{format_exposure_contrast(summary)}, and its standard error",
            "p": "the interaction test, given the variant's and the exposure's own effects",
            "q": "false discovery rate",
        }
        return _build_test_columns(summary, descriptions)
    if "null_model" in summary:
        # With a null model, p does not depend on the high-risk cells.
        return _build_test_columns(summary, _REFIT_DESCRIPTIONS, ("chi2", "odds_ratio", "local"))
    return _build_test_columns(summary, {})


def build_main_effect_columns(summary: dict[str, Any]) -> tuple[HtmlColumn, ...]:
    """Return the columns of the table of single variants."""
    is_binary = get_phenotype_type(summary) is PhenotypeType.BINARY
    descriptions = {} if is_binary else {"p": "tests all genotypes, given any covariates"}
    return _build_test_columns(summary, descriptions, ("r2", "local"))


def _build_test_columns(
    summary: dict[str, Any], descriptions: dict[str, str], omitted_names: tuple[str, ...] = ()
) -> tuple[HtmlColumn, ...]:
    """Return `_TEST_COLUMNS` without `omitted_names`. `descriptions` override the defaults."""
    beta_text = (
        f"{format_beta_unit(summary)} per copy of each counted allele, and its standard error"
    )
    descriptions = {"beta": beta_text} | descriptions
    if summary.get("transform") == "none":
        omitted_names += ("p_raw",)
    return tuple(
        replace(column, description=descriptions.get(column.name, column.description))
        for column in _TEST_COLUMNS
        if column.name not in omitted_names
    )


def select_displayed_rows(table: pd.DataFrame, highlight_column: str) -> pd.DataFrame:
    """Return up to `MAX_HTML_ROWS` highlighted or scored rows, then each order's next rows."""
    primary_mask = table.filter([highlight_column, "in_score"]).eq(1).any(axis=1)
    primary_rows_per_order = MAX_HTML_ROWS // max(1, table["order"].nunique())
    limits = primary_mask.map({True: primary_rows_per_order, False: NONSIGNIFICANT_ROWS_PER_ORDER})
    displayed_mask = table.groupby([table["order"], primary_mask]).cumcount() < limits
    return pd.concat([table[displayed_mask & primary_mask], table[displayed_mask & ~primary_mask]])


def build_html_table(
    table: pd.DataFrame,
    columns: tuple[HtmlColumn, ...],
    highlight_column: str,
    total_row_count: int | None = None,
) -> HtmlTable:
    """Format the informative `columns` of `table`, highlighting where `highlight_column` is 1."""
    rows = table.to_dict("records")
    for row in rows:
        row["variants"] = format_combination(row)
        for prefix in "gene", "allele":
            # An exposure has no gene or allele column.
            keys = (f"{prefix}_{i}" for i in range(1, row["order"] + 1))
            values = [row[key] for key in keys if key in row]
            names = [value if is_present(value) else None for value in values]
            if any(names):
                row[f"{prefix}s"] = " × ".join(name or MISSING_VALUE_TEXT for name in names)
        if is_present(row.get("flags")):
            row["flags"] = row["flags"].replace(",", ", ")
    displayed_columns = [column for column in columns if _is_informative(column, rows)]
    html_rows = [
        HtmlRow(
            is_highlighted=row[highlight_column] == 1,
            cells=[_format_cell(column, row) for column in displayed_columns],
        )
        for row in rows
    ]
    return HtmlTable(displayed_columns, html_rows, total_row_count or len(rows))


def build_genotype_cell_table(cells: pd.DataFrame) -> HtmlTable:
    """Format the genotype `cells` of one combination, with one column per variant."""
    first_row = cells.iloc[0]
    genotype_columns = (
        HtmlColumn(f"genotype_{i}", _format_text(first_row[f"variant_{i}"]), formatter=_format_text)
        for i in range(1, first_row["order"] + 1)
    )
    return build_html_table(cells, (*genotype_columns, *_CELL_COLUMNS), "high_risk")


def _is_informative(column: HtmlColumn, rows: list[TableRow]) -> bool:
    """Return False if `column` is all missing, all "no", or a signal number that never repeats."""
    values = [row[column.name] for row in rows if is_present(row.get(column.name))]
    if column.name == "signal":
        return len(set(values)) < len(values)
    return any(values) if column.formatter is _format_boolean else bool(values)


def _format_cell(column: HtmlColumn, row: TableRow) -> HtmlCell:
    value: Any = row.get(column.name)
    if not is_present(value):
        return HtmlCell(MISSING_VALUE_TEXT, None)
    text = column.formatter(value)
    if is_present(row.get(f"{column.name}_low")):
        text += f" ({row[f'{column.name}_low']:.2f}–{row[f'{column.name}_high']:.2f})"
    if column.name == "beta" and is_present(row.get("se")):
        text = (
            f"{format_coefficient(value, row['se'])} ({format_coefficient(row['se'], row['se'])})"
        )
    return HtmlCell(text, float(f"{value:.6g}") if column.is_numeric else None)
