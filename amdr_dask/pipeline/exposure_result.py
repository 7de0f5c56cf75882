"""Assembles the tables and the summary of `amdr scan --interaction`."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Float64Array, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline import variant_columns
from amdr_dask.pipeline.caution_flags import (
    MAX_LARGE_EFFECT_P_VALUE,
    compute_variant_flags,
    format_flags,
)
from amdr_dask.pipeline.exposure_scan import ExposureOutcome
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.study_summary import summarize_study
from amdr_dask.results.result import Result
from amdr_dask.search.candidate_reducer import MAX_REPORTED_ROWS
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.settings import AnalysisOptions
from amdr_dask.settings.limits import MIN_DESCRIBED_SAMPLE_COUNT
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.population import ld

logger = logging.getLogger(__name__)


def build_exposure_result(
    study: StudyData, options: AnalysisOptions, executor: Executor, outcome: ExposureOutcome
) -> Result:
    """Return the rows of `outcome` that pass the FDR, and the next best up to --top."""
    model, exposure_name = outcome.model, study.samples.exposure_name
    passing_count = np.count_nonzero(outcome.rows[Column.Q] <= options.fdr)
    row_count = min(max(passing_count, options.top), MAX_REPORTED_ROWS, len(outcome.rows))
    rows = outcome.rows.select_rows(np.arange(row_count))
    variant_indices = rows.variant_indices
    signs = variant_columns.compute_coefficient_signs(study, variant_indices)
    estimates = outcome.estimates[:row_count].copy()
    estimates[..., 0] *= signs[:, None]
    betas, standard_errors = estimates[:, 0].T / model.exposure_scale
    if model.exposure_terms.shape[1] > 1:
        betas = standard_errors = np.full(row_count, np.nan)
    diagnostics = _compute_diagnostics(study, executor, model.groups, variant_indices[:, 0])
    variant_flags = {name: values[:, None] for name, values in diagnostics.items()}
    # The exposure takes the position of a pair's second variant.
    has_exposure_effect = np.full(row_count, model.exposure_p_value < MAX_LARGE_EFFECT_P_VALUE)
    variant_flags["large_effect"] = np.c_[diagnostics["large_effect"], has_exposure_effect]
    flags = format_flags(study, rows, variant_flags, np.ones(row_count))
    interactions = pd.DataFrame(
        {
            "order": np.full(row_count, 2),
            **variant_columns.build_variant_columns(study, variant_indices, 1),
            "variant_2": pd.Series([exposure_name] * row_count, dtype=object),
            "n": diagnostics["group_sizes"].sum(1),
            "p": rows[Column.P],
            "q": rows[Column.Q],
            "local": np.zeros(row_count, int),
            "significant": (rows[Column.Q] <= options.fdr).astype(int),
            "signal": np.unique(diagnostics["index_rows"], return_inverse=True)[1] + 1,
            **variant_columns.build_position_columns(study, variant_indices, 1),
            "beta": betas,
            "se": standard_errors,
            **({"p_raw": rows[Column.P_RAW]} if model.is_linear else {}),
            **variant_columns.build_allele_columns(study, variant_indices, 1),
            "flags": pd.Series(flags, dtype=object),
        }
    )
    significant = interactions[interactions["significant"] == 1]
    result = summarize_study(study, outcome.trend_statistics)
    summary = result.summary | {
        "exposure": exposure_name,
        "exposure_levels": model.levels,
        "exposure_covariates": [
            name
            for name in study.samples.covariates
            if name not in (exposure_name, *model.covariate_terms.collinear)
        ],
        "exposure_confounders": model.confounder_names,
        "significant": len(significant),
        "local": 0,
        "signals": int(significant["signal"].nunique()),
        "truncated": bool(passing_count > MAX_REPORTED_ROWS),
        "interaction_inflation": outcome.inflation,
    }
    _log_model(outcome)
    effects = None
    if model.levels:
        effects = _build_effect_table(
            interactions["variant_1"], model.levels, diagnostics["group_sizes"], estimates[:, 1:]
        )
    return replace(result, summary=summary, interactions=interactions, exposure_effects=effects)


def _log_model(outcome: ExposureOutcome) -> None:
    model, terms = outcome.model, outcome.model.covariate_terms
    if terms.collinear:
        logger.warning(
            "These covariates are constant or collinear with earlier ones, and are excluded from "
            f"the model of the exposure: {', '.join(terms.collinear)}."
        )
    logger.info(
        f"Splines: {terms.nonlinear}. Covariates that correlate with the exposure: "
        f"{model.confounder_names}. Inflation of the interaction statistics: {outcome.inflation:g}"
    )


def _build_effect_table(
    variant_ids: pd.Series, levels: list[str], sizes: Int64Array, estimates: Float64Array
) -> pd.DataFrame:
    """Return exposure_effects.tsv. `sizes` and `estimates` are indexed by `[variant, level]`."""
    estimates = np.where(sizes[..., None] < MIN_DESCRIBED_SAMPLE_COUNT, np.nan, estimates)
    return pd.DataFrame(
        {
            "variant": variant_ids.repeat(len(levels)).reset_index(drop=True),
            "level": pd.Series(levels * len(variant_ids), dtype=object),
            "n": sizes.ravel(),
            "beta": estimates[..., 0].ravel(),
            "se": estimates[..., 1].ravel(),
        }
    )


def _compute_diagnostics(
    study: StudyData, executor: Executor, groups: Int64Array, variant_indices: Int64Array
) -> NamedArrays:
    classes = study.null_model.get_sample_encoding().case_status
    control_mask = study.samples.phenotype.case_status == 0
    task = partial(_examine_variants, study.genotypes, classes, control_mask, groups)
    if not len(variant_indices):
        return task(variant_indices)
    return map_rows(
        executor,
        "exposure-ld",
        "Linkage disequilibrium",
        task,
        {"variant_indices": variant_indices},
        1e-4,
        min_rows_per_task=len(variant_indices),  # Clumping compares all rows.
    )


def _examine_variants(
    genotypes: PackedGenotypes,
    classes: Int8Array,
    control_mask: BoolArray,
    groups: Int64Array,
    variant_indices: Int64Array,
) -> NamedArrays:
    """Return each variant's index variant, its called samples in each group, and its flags."""
    matrix = PackedGenotypeReader(genotypes).read_genotypes(variant_indices)
    sizes = [(matrix[:, groups == group] >= 0).sum(1) for group in range(groups.max() + 1)]
    return {
        "index_rows": ld.clump_combinations(np.c_[: len(matrix)], ld.find_variants_in_ld(matrix)),
        "group_sizes": np.column_stack(sizes),
        **compute_variant_flags(matrix, classes, control_mask),
    }
