"""Builds the output table of one order: effect sizes, intervals, permutation p-values and LD."""

from functools import partial

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Float64Array, Int8Array, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline import variant_columns
from amdr_dask.pipeline.caution_flags import compute_variant_flags, format_flags
from amdr_dask.pipeline.permutation_tests import PermutationTest, select_permutation_test
from amdr_dask.pipeline.ranking import ScanOutcome
from amdr_dask.pipeline.refit import refit_rows
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search import resampled_statistics
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.adjusted_effects import RESAMPLE_COUNT, SUBSAMPLE_FRACTION
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.phenotype import EFFECT_COLUMN_NAMES
from amdr_dask.stats.population import ld
from amdr_dask.stats.population.local_pairs import Locality
from amdr_dask.stats.resampling import generate_subsamples
from amdr_dask.stats.tables import Statistic, compute_group_indices

ADDITIVE_COLUMNS = Column.P_ADDITIVE, Column.BETA, Column.SE
P_VALUE_COLUMNS = (
    *(Column.P_JOINT, Column.P_INTERACTION, Column.P_GAIN),
    *(Column.P, Column.Q, Column.Q_SCORE),
)


def annotate_rows(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    outcome: ScanOutcome,
    rows: CandidateTable,
    max_order: int,
) -> pd.DataFrame:
    """Return the output table of `rows`. Its `signal` is the row of each index combination."""
    variant_indices, model = rows.variant_indices, outcome.interaction_model
    phenotype = study.samples.phenotype
    if phenotype.is_binary:
        effects = _compute_ratio_columns(study, options, executor, rows)
        interval_ratios = effects["por_high"] / effects["por_low"]
    else:
        effects = {EFFECT_COLUMN_NAMES[phenotype.type]: rows[Column.EFFECT]}
        interval_ratios = np.ones(len(rows))
    diagnostics = _compute_diagnostics(study, executor, rows)
    distance = variant_columns.compute_min_distance(study, variant_indices)
    is_significant = rows[Column.Q] <= options.fdr
    if model is None:
        is_local = study.genome_map.is_within_window(variant_indices)
        rows = rows.add_columns(dict.fromkeys(ADDITIVE_COLUMNS, np.full(len(rows), np.nan)))
    else:
        is_local = rows[Column.FAMILY] != Locality.DISTAL
        is_significant &= ~is_local
        if Column.BETA not in rows.statistics:
            refitted = refit_rows(study, executor, outcome.training_set, model, rows, None, "all-1")
            rows = rows.add_columns({column: refitted[column] for column in ADDITIVE_COLUMNS})
    table = {
        "order": np.full(len(rows), rows.order),
        **variant_columns.build_variant_columns(study, variant_indices, max_order),
        "n": rows.tables.sum((1, 2, 3)),
        "chi2": rows[Column.CHI2],
        **effects,
        **{column.value: rows[column] for column in P_VALUE_COLUMNS},
        "local": is_local.astype(int),
    }
    if Column.IN_SCORE in rows.statistics:
        table["in_score"] = rows[Column.IN_SCORE].astype(int)
    if options.permutations:
        test = select_permutation_test(
            study, options, model.screen_encoding if model else None, rows.order
        )
        table |= _compute_permutation_columns(test, executor, rows)
    signs = variant_columns.compute_coefficient_signs(study, variant_indices)
    flags = format_flags(study, rows, diagnostics, interval_ratios)
    table |= {
        "significant": is_significant.astype(int),
        "signal": diagnostics["index_rows"],
        "r2": diagnostics["max_r_squared"],
        "distance": distance,
        **variant_columns.build_position_columns(study, variant_indices, max_order),
        # These come last, so that the position of each earlier column is stable.
        "p_additive": rows[Column.P_ADDITIVE],
        "beta": rows[Column.BETA] * signs,
        "se": np.where(np.isnan(signs), np.nan, rows[Column.SE]),
        **variant_columns.build_allele_columns(study, variant_indices, max_order),
        "flags": pd.Series(flags, dtype=object),
    }
    if Column.P_RAW in rows.statistics:
        table["p_raw"] = rows[Column.P_RAW]
    return pd.DataFrame(table)


def _compute_ratio_columns(
    study: StudyData, options: AnalysisOptions, executor: Executor, rows: CandidateTable
) -> dict[str, Float64Array]:
    """Return the effect sizes of a binary phenotype."""
    statistics = study.stratified_model.compute_statistics(rows.tables)
    effects = _compute_adjusted_effects(study, options, executor, rows, statistics.values)
    return {
        "odds_ratio": statistics.get_values(Statistic.ODDS_RATIO),
        "relative_risk": statistics.get_values(Statistic.RELATIVE_RISK),
        "balanced_accuracy": statistics.balanced_accuracy,
        **{
            f"p{statistic}{suffix}": effects[:, statistic.bound_type, index]
            for statistic in (Statistic.ODDS_RATIO, Statistic.RELATIVE_RISK, Statistic.CHI_SQUARE)
            for index, suffix in enumerate(("", "_low", "_high"))
        },
    }


def _compute_adjusted_effects(
    study: StudyData,
    options: AnalysisOptions,
    executor: Executor,
    rows: CandidateTable,
    observed: Float64Array,
) -> Float64Array:
    """Return pChi, pOR and pRR by `[row, statistic, (estimate, lower, upper)]`."""
    if not len(rows):
        return np.empty((0, len(Statistic), 3))
    encoding = study.null_model.get_sample_encoding()
    group_indices = compute_group_indices(encoding.strata, encoding.case_status).astype(np.int64)
    task = resampled_statistics.AdjustedEffectTask(
        study.genotypes,
        study.stratified_model,
        encoding.generate_permutations(options.seed, RESAMPLE_COUNT),
        generate_subsamples(group_indices, SUBSAMPLE_FRACTION, options.seed, RESAMPLE_COUNT),
        options.policy.uses_jackknife_intervals,
    )
    return map_rows(
        executor,
        f"intervals-{rows.order}",
        f"Intervals, order {rows.order}",
        task,
        {"variant_indices": rows.variant_indices, "observed": observed.T},
        2 * resampled_statistics.estimate_row_seconds(encoding, rows.order),
        max_rows_per_task=resampled_statistics.MAX_ROWS_PER_TASK,
    )["adjusted_effects"]


def _compute_permutation_columns(
    test: PermutationTest, executor: Executor, rows: CandidateTable
) -> dict[str, Float64Array]:
    p_perm = rows[Column.P_JOINT]
    if test.options.pvalues == "exact":
        p_perm = test.compute_row_p_values(executor, rows, f"reported-{rows.order}")
    columns = {"p_perm": p_perm, "p_fwer": test.compute_family_wise_p_values(executor, rows)}
    return {name: np.where(np.isnan(rows[Column.P]), np.nan, p) for name, p in columns.items()}


def _compute_diagnostics(study: StudyData, executor: Executor, rows: CandidateTable) -> NamedArrays:
    classes = study.null_model.get_sample_encoding().case_status
    control_mask = study.samples.phenotype.case_status == 0
    task = partial(_compute_genotype_diagnostics, study.genotypes, classes, control_mask)
    if not len(rows):
        return task(rows.variant_indices)
    return map_rows(
        executor,
        f"ld-{rows.order}",
        f"Linkage disequilibrium, order {rows.order}",
        task,
        {"variant_indices": rows.variant_indices},
        1e-4,
        min_rows_per_task=len(rows),  # Clumping compares all rows.
    )


def _compute_genotype_diagnostics(
    genotypes: PackedGenotypes,
    classes: Int8Array,
    control_mask: BoolArray,
    variant_indices: Int64Array,
) -> NamedArrays:
    """Return each row's index combination, its maximum r², and the flags of its variants."""
    matrix, combinations = PackedGenotypeReader(genotypes).read_combinations(variant_indices)
    pairs = ld.list_variant_pairs(combinations)
    r_squared = ld.compute_r_squared(matrix, pairs.reshape(-1, 2)).reshape(pairs.shape[:2])
    variant_flags = compute_variant_flags(matrix, classes, control_mask)
    return {
        "max_r_squared": np.fmax.reduce(r_squared, axis=1, initial=np.nan),
        "index_rows": ld.clump_combinations(combinations, ld.find_variants_in_ld(matrix)),
        **{name: is_set[combinations] for name, is_set in variant_flags.items()},
    }
