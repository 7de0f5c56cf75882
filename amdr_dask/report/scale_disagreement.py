"""The summary paragraph on the rows whose significance depends on the rank transform."""

import pandas as pd

from amdr_dask.report.formatting import format_combination, format_count, format_p_value
from amdr_dask.results.result import Result

MIN_P_VALUE_RATIO = 20
"""`p` and `p_raw` agree within this factor, even if the significance threshold is between them."""


def describe_scale_disagreement(result: Result) -> str:
    """Return the paragraph on the rows where `p` and `p_raw` disagree, or "" if there is none."""
    summary, table = result.summary, result.interactions
    if table is None or "p_raw" not in table:
        return ""
    # The Benjamini-Hochberg threshold for one more signal, which approximates a q-value of p_raw.
    test_count = max(1, summary["combinations"])
    threshold = summary["settings"]["fdr"] * (summary["signals"] + 1) / test_count
    table = table[table["local"] == 0]
    is_significant, p_values, raw_p_values = table["significant"] == 1, table["p"], table["p_raw"]
    raw_only_mask = ~is_significant & (raw_p_values <= threshold)
    raw_only_mask &= p_values > MIN_P_VALUE_RATIO * raw_p_values
    # On the original scale, one extreme value in a small cell can produce any p-value.
    raw_only_mask &= ~table["flags"].astype(str).str.contains("sparse")
    transformed_only_mask = is_significant & (raw_p_values > threshold)
    transformed_only_mask &= raw_p_values > MIN_P_VALUE_RATIO * p_values
    text = _describe_rows(
        table[raw_only_mask].sort_values("p_raw", kind="stable"),
        "would be significant on the original scale, but not after the transform",
    ) + _describe_rows(
        table[transformed_only_mask].sort_values("p", kind="stable"),
        "would not be significant on the original scale, unlike after the transform",
    )
    return text and (
        f"{text}p is the larger p-value of two tests: of the normal scores of the phenotype, and "
        "of those of its residuals. A transform can create or remove an interaction, and so can a "
        "few extreme values. With --transform none, p is the test on the original scale."
    )


def _describe_rows(rows: pd.DataFrame, predicate: str) -> str:
    """Return a sentence with a trailing space that names the first of `rows`, or "" if empty."""
    if rows.empty:
        return ""
    row = rows.head(1).to_dict("records")[0]
    return (
        f"{format_count(len(rows), 'row')} {predicate}{':' if len(rows) == 1 else ', such as'} "
        f"{format_combination(row)} (p = {format_p_value(row['p'])}, p_raw = "
        f"{format_p_value(row['p_raw'])}). "
    )
