"""Generation of report.html, which is self-contained, and of its figures as SVG files."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from amdr_dask.report import formatting
from amdr_dask.report.amdr_summary import (
    describe_null_model,
    find_haplotype_rows,
    select_nonsignificant_terms,
)
from amdr_dask.report.figures.cell_grid import draw_cell_grid
from amdr_dask.report.figures.network import draw_network
from amdr_dask.report.figures.phenotype_plots import (
    draw_exposure_effects,
    draw_risk_class_survival,
    draw_score_group_means,
    draw_score_group_survival,
)
from amdr_dask.report.figures.plots import draw_qq_plot, draw_roc_curves, draw_score_distribution
from amdr_dask.report.html_tables import (
    MODEL_COLUMNS,
    HtmlTable,
    build_genotype_cell_table,
    build_html_table,
    build_interaction_columns,
    build_main_effect_columns,
    select_displayed_rows,
)
from amdr_dask.report.phenotype_labels import (
    format_beta_unit,
    format_sample_counts,
    get_phenotype_labels,
    get_phenotype_name,
    get_phenotype_type,
    get_time_name,
)
from amdr_dask.report.record_counts import get_record_counts
from amdr_dask.report.summary import (
    METHOD_NAMES,
    AnalysisType,
    build_warnings,
    describe_record_counts,
    describe_results,
    get_analysis_type,
)
from amdr_dask.results.directory import REPORT_FILE_NAME
from amdr_dask.results.network import build_network
from amdr_dask.results.result import Result
from amdr_dask.results.tables import TableRow, sort_significant_rows
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.settings.options import COMBINATION_FLAG_NAMES
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.storage import write_atomic

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
MAX_NETWORK_SIGNALS = 24
MAX_GRIDS_BY_ORDER = {1: 3, 2: 6, 3: 2, 4: 1, 5: 1}
MAX_NONSIGNIFICANT_GRIDS = 3
MAX_EXPOSURE_PLOTS = 4
MAX_NONSIGNIFICANT_EXPOSURE_PLOTS = 2
TITLES = {
    AnalysisType.AMDR: "Gene–gene interactions by Aggregated MDR",
    AnalysisType.EXPOSURE: "Gene–environment interactions",
    AnalysisType.MDR: "Multifactor dimensionality reduction",
    AnalysisType.WRSMDR: "Weighted-risk-score MDR",
    AnalysisType.PREDICT: "Risk scores from a fitted model",
}


@dataclass(frozen=True)
class CellGrid:
    """The genotype `cells` of one `row` of `Result.interactions` or `Result.models`."""

    row: TableRow
    cells: pd.DataFrame

    def get_figure_name(self, prefix: str) -> str:
        """Return the name of this combination's figure of the type `prefix`."""
        return f"{prefix}_{self.row['order']}_{self.row['rank']}"


def write_report(result: Result, output_directory: Path | str) -> None:
    """Write report.html and figures/*.svg for `result` to `output_directory`."""
    output_directory = Path(output_directory)
    figure_directory = output_directory / "figures"
    grids = _select_cell_grids(result)
    figures = _draw_figures(result)
    for grid in grids:
        figures |= _draw_combination_figures(result, grid)
    page = _render_page(result, figures, grids)
    (figure_directory if figures else output_directory).mkdir(parents=True, exist_ok=True)
    for name, svg in figures.items():
        write_atomic(figure_directory / f"{name}.svg", svg + "\n")
    write_atomic(output_directory / REPORT_FILE_NAME, page)


def _select_index_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the top-ranked significant row of each signal."""
    return sort_significant_rows(table).drop_duplicates(["order", "signal"])


def _draw_figures(result: Result) -> dict[str, str]:
    """Return the SVG text of each applicable figure except the cell grids, by figure name."""
    summary, figures = result.summary, {}
    if get_analysis_type(result) is AnalysisType.AMDR and summary["significant"]:
        figures["network"] = _draw_top_signals(result)
    for name, row in _select_exposure_rows(result).items():
        assert result.exposure_effects is not None
        effects = result.exposure_effects[result.exposure_effects["variant"] == row["variant_1"]]
        figures[name] = draw_exposure_effects(effects, summary["exposure"])
    model = result.model
    method, cutoff, term_count = (
        (model.method, model.cutoff, len(model.terms))
        if model
        else (summary.get("method"), summary.get("cutoff"), summary.get("terms"))
    )
    if term_count and result.roc is not None:
        figures["roc"] = draw_roc_curves(result.roc, summary)
    if term_count and (groups := result.score_groups) is not None and len(groups):
        figures["score_groups"] = (
            draw_score_group_means(groups, get_phenotype_name(summary))
            if "mean" in groups
            else draw_score_group_survival(groups, _format_time_label(summary))
        )
    # The MDR score is binary, and the cell grid already displays it.
    has_distribution = (
        get_phenotype_type(summary) is PhenotypeType.BINARY and method != AnalysisType.MDR
    )
    if term_count and result.risk_scores is not None and has_distribution:
        score_counts = result.score_counts
        sample_scores = (
            result.risk_scores.dropna(subset="score")
            if score_counts is None
            else score_counts.loc[score_counts.index.repeat(score_counts["n"])]
        )
        axis_label = "Disease probability" if method == AnalysisType.WRSMDR else "Risk score"
        figures["scores"] = draw_score_distribution(sample_scores, cutoff or 0, axis_label)
    if result.qq is not None:
        figures["qq"] = draw_qq_plot(result.qq, summary.get("inflation"))
    return figures


def _draw_combination_figures(result: Result, grid: CellGrid) -> dict[str, str]:
    """Return the cell grid and, if `result` has them, the survival curves, by figure name."""
    figures = {grid.get_figure_name("cells"): draw_cell_grid(grid.cells)}
    if (curves := result.survival_curves) is not None:
        curves = curves[
            (curves["order"] == grid.row["order"]) & (curves["rank"] == grid.row["rank"])
        ]
        if len(curves):
            time_label = _format_time_label(result.summary)
            figures[grid.get_figure_name("survival")] = draw_risk_class_survival(curves, time_label)
    return figures


def _format_time_label(summary: dict[str, Any]) -> str:
    name = get_time_name(summary)
    return "Time" if name.lower() == "time" else f"Time ({name})"


def _select_exposure_rows(result: Result) -> dict[str, TableRow]:
    """Return the top signals, or else the top rows, that have effects by level, by figure name."""
    table, effects = result.interactions, result.exposure_effects
    if table is None or effects is None:
        return {}
    table = table.assign(rank=range(1, len(table) + 1))
    table = table[table["variant_1"].isin(effects["variant"])]
    rows = _select_index_rows(table).head(MAX_EXPOSURE_PLOTS)
    if rows.empty:
        rows = table.head(MAX_NONSIGNIFICANT_EXPOSURE_PLOTS)
    return {f"exposure_{row['rank']}": row for row in rows.to_dict("records")}


def _draw_top_signals(result: Result) -> str:
    assert result.interactions is not None
    rows = _select_index_rows(result.interactions).head(MAX_NETWORK_SIGNALS)
    main_effect_ids = set()
    if (main_effects := result.main_effects) is not None:
        main_effect_ids = set(main_effects["variant_1"][main_effects["significant"] == 1])
    graph = build_network(rows, as_genes="gene_1" in rows)
    return draw_network(graph, get_phenotype_labels(result.summary), main_effect_ids)


def _select_cell_grids(result: Result) -> list[CellGrid]:
    """Return a grid for each order's model, the best model first, or for the top interactions."""
    table = result.interactions if result.models is None else result.models
    if table is None or result.cells is None:
        return []
    table = table.assign(rank=table.groupby("order").cumcount() + 1)
    keys_with_cells = pd.MultiIndex.from_frame(result.cells[["order", "rank"]])
    table = table[pd.MultiIndex.from_frame(table[["order", "rank"]]).isin(keys_with_cells)]
    if result.models is None:
        table = _select_grid_interactions(table[~find_haplotype_rows(table, result.summary)])
    else:
        table = table.sort_values("best", ascending=False, kind="stable")
    cell_groups = result.cells.groupby(["order", "rank"])
    return [
        CellGrid(row, cell_groups.get_group((row["order"], row["rank"])))
        for row in table.to_dict("records")
    ]


def _select_grid_interactions(table: pd.DataFrame) -> pd.DataFrame:
    """Return the top signals and score terms or, if there are none, the first rows of `table`."""
    rows = pd.concat([_select_index_rows(table), select_nonsignificant_terms(table)])
    if rows.empty:
        rows = table.drop_duplicates(["order", "signal"]).head(MAX_NONSIGNIFICANT_GRIDS)
    rows = rows[rows.groupby("order").cumcount() < rows["order"].map(MAX_GRIDS_BY_ORDER)]
    return rows.sort_values("order", kind="stable")


def _build_tables(result: Result, grids: list[CellGrid]) -> dict[str, HtmlTable]:
    summary, interactions, haplotypes = result.summary, result.interactions, None
    if interactions is not None:
        haplotype_mask = find_haplotype_rows(interactions, summary)
        interactions, haplotypes = interactions[~haplotype_mask], interactions[haplotype_mask]
        haplotypes = haplotypes.assign(passes_fdr=haplotypes["q"] <= summary["settings"]["fdr"])
    test_columns = build_interaction_columns(summary)
    tables = {
        name: build_html_table(
            select_displayed_rows(table, highlight_column), columns, highlight_column, len(table)
        )
        for name, table, columns, highlight_column in (
            ("interactions", interactions, test_columns, "significant"),
            ("haplotypes", haplotypes, test_columns, "passes_fdr"),
            (
                "main_effects",
                result.main_effects,
                build_main_effect_columns(summary),
                "significant",
            ),
        )
        if table is not None and len(table)
    }
    if result.models is not None:
        tables["models"] = build_html_table(result.models, MODEL_COLUMNS, "best")
        if grids and grids[0].row["best"]:
            tables["cells"] = build_genotype_cell_table(grids[0].cells)
    return tables


def _select_applicable_settings(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without those that the analysis or the phenotype type ignores."""
    ignored_names = set(COMBINATION_FLAG_NAMES if "exposure" in summary else ())
    if get_phenotype_type(summary) is not PhenotypeType.QUANTITATIVE:
        ignored_names.add("transform")
    settings = summary.get("settings", {})
    return {name: value for name, value in settings.items() if name not in ignored_names}


def _render_page(result: Result, figures: dict[str, str], grids: list[CellGrid]) -> str:
    script = (TEMPLATE_DIRECTORY / "report.js").read_text(encoding="utf-8")
    analysis_type = get_analysis_type(result)
    return _load_template().render(
        analysis_type=analysis_type,
        title=TITLES[analysis_type],
        summary=result.summary,
        settings=result.summary.get("settings", {}),
        applicable_settings=_select_applicable_settings(result.summary),
        model=result.model,
        phenotype_type=get_phenotype_type(result.summary),
        phenotype_name=get_phenotype_name(result.summary),
        labels=get_phenotype_labels(result.summary),
        exposure_rows=_select_exposure_rows(result),
        paragraphs=describe_results(result),
        count_lines=describe_record_counts(result),
        record_counts=get_record_counts(result.summary),
        null_model_text=describe_null_model(result.summary),
        warnings=build_warnings(result) + result.summary.get("warnings", []),
        figures=figures,
        grids=grids,
        tables=_build_tables(result, grids),
        max_network_signals=MAX_NETWORK_SIGNALS,
        min_described_sample_count=MIN_DESCRIBED_SAMPLE_COUNT,
        method_names=METHOD_NAMES,
        stylesheet=(TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8"),
        script=script,
        # The Content-Security-Policy allows only the script with this hash, and no requests.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def _load_template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(TEMPLATE_DIRECTORY)
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters |= {
        "format_beta_unit": format_beta_unit,
        "format_sample_counts": format_sample_counts,
        "format_coefficient": formatting.format_coefficient,
        "format_count": formatting.format_count,
        "format_list": formatting.format_list,
        "format_p_value": formatting.format_p_value,
        "format_combination": formatting.format_combination,
        "format_integer": "{:,}".format,
    }
    environment.tests["present"] = lambda value: (
        not jinja2.is_undefined(value) and formatting.is_present(value)
    )
    return environment.get_template("report.html")
