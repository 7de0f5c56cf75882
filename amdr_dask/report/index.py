"""The overview of several phenotypes: index.html, and its equivalent for the terminal."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from amdr_dask.report.formatting import format_combination, format_count, format_p_value
from amdr_dask.report.html import TEMPLATE_DIRECTORY
from amdr_dask.report.phenotype_labels import get_phenotype_labels
from amdr_dask.report.summary import build_warnings, format_summary
from amdr_dask.results.directory import REPORT_FILE_NAME
from amdr_dask.results.network import replace_control_characters
from amdr_dask.results.phenotype_directories import INDEX_FILE_NAME
from amdr_dask.results.result import Result
from amdr_dask.storage import write_atomic


@dataclass(frozen=True)
class PhenotypeOverview:
    """One row of the index."""

    name: str
    phenotype_type: str
    sample_count: int
    significant_count: int | None
    """None for `mdr` and `wrsmdr`, which select a model."""
    best_combination: str
    """Empty if the result has no row."""
    p_value: str
    held_out_metric: str
    """Such as "AUC 0.71". Empty without a cross-validated risk score."""
    warning_count: int


def summarize_result(name: str, result: Result) -> PhenotypeOverview:
    """Return the overview of the phenotype `name`."""
    summary = result.summary
    if result.models is not None:
        table, p_column = result.models[result.models["best"] == 1], "p_overall"
    else:
        assert result.interactions is not None
        # A local row may be a haplotype effect, so it ranks last, as in the report.
        table = result.interactions.sort_values(
            ["significant", "local", "p"], ascending=[False, True, True], kind="stable"
        )
        p_column = "p"
    rows = table.head(1).to_dict("records")
    labels = get_phenotype_labels(summary)
    metric = summary.get(f"{labels.metric_key}_cv")
    return PhenotypeOverview(
        replace_control_characters(name),
        summary["phenotype_type"],
        summary["samples"],
        summary["significant"] if result.models is None else None,
        format_combination(rows[0]) if rows else "",
        format_p_value(rows[0][p_column]) if rows else "",
        "" if metric is None else f"{labels.metric_name} {labels.format_metric(metric)}",
        len(build_warnings(result)) + len(summary["warnings"]),
    )


def write_index(
    results: Mapping[str, Result], directory_names: Mapping[str, str], output_directory: Path
) -> None:
    """Write index.html, which links to the report in each of `directory_names`."""
    summary = next(iter(results.values())).summary
    loader = jinja2.FileSystemLoader(TEMPLATE_DIRECTORY)
    template = jinja2.Environment(loader=loader, autoescape=True).get_template(INDEX_FILE_NAME)
    page = template.render(
        command=summary["command"],
        fdr=summary["settings"].get("fdr"),
        rows=[
            (summarize_result(name, result), f"{quote(directory_names[name])}/{REPORT_FILE_NAME}")
            for name, result in results.items()
        ],
        stylesheet=(TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8"),
    )
    write_atomic(output_directory / INDEX_FILE_NAME, page)


def format_index(results: Mapping[str, Result], output_directory: Path) -> str:
    """Return the terminal summary: one paragraph per phenotype."""
    summaries = [result.summary for result in results.values()]
    if "forecast" in summaries[0]:
        paragraphs = [
            f"Phenotype {name!r}\n{format_summary(result)}" for name, result in results.items()
        ]
        cpu_hours = sum(summary["cpu_hours"] for summary in summaries)
        return "\n\n".join([*paragraphs, f"CPU-hours of all phenotypes: {cpu_hours:.3g}"])
    paragraphs = [_describe_phenotype(name, result) for name, result in results.items()]
    return "\n\n".join(
        [*paragraphs, f"Open {output_directory / INDEX_FILE_NAME} for the report of each one."]
    )


def _describe_phenotype(name: str, result: Result) -> str:
    overview = summarize_result(name, result)
    samples = format_count(overview.sample_count, "sample")
    lines = [f"{overview.name} ({overview.phenotype_type}, {samples})"]
    if overview.significant_count is not None:
        lines.append(f"{format_count(overview.significant_count, 'significant interaction')}.")
    label = "Best model" if overview.significant_count is None else "Top-ranked"
    if overview.best_combination:
        lines.append(f"{label}: {overview.best_combination}, p = {overview.p_value}.")
    elif overview.significant_count is None:
        lines.append("No model was selected.")
    if overview.held_out_metric:
        lines.append(f"Cross-validated risk score: {overview.held_out_metric}.")
    return "\n  ".join(lines + [f"Warning: {text}" for text in build_warnings(result)])
