"""`amdr scan --interaction`: screens each variant against the exposure, and refits candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from scipy.special import chdtri
from threadpoolctl import threadpool_limits

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array, NamedArrays
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.pipeline.cost_estimate import PlannedRows, RowFunction
from amdr_dask.pipeline.interaction_model import MAX_SAMPLED_VARIANTS, MIN_SAMPLED_FREQUENCY
from amdr_dask.pipeline.multiple_testing import adjust_p_values, find_new_signals, sort_by_p_value
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.study import StudyData
from amdr_dask.pipeline.trend_tests import run_trend_tests
from amdr_dask.ranges import split_range
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.exposure.model import ExposureModel
from amdr_dask.stats.exposure.refit import ExposureRefitModel
from amdr_dask.stats.exposure.screen import ExposureScreen
from amdr_dask.stats.fdr import compute_q_values
from amdr_dask.stats.interaction_screen import estimate_inflation
from amdr_dask.stats.p_values import compute_chi_square_p_values, round_p_values
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.regression.fitting import zero_negligible_coefficients
from amdr_dask.stats.regression.nested_tests import compute_test_p_values

SCREEN_MARGIN = 100
"""A variant is refitted if its screening p-value is within this factor of the FDR threshold."""
MIN_STRONG_MAIN_EFFECT_STATISTIC = 30.0
"""A variant with a larger statistic is always refitted: the null fit approximates it poorly."""
TOP_REFIT_FACTOR = 1.5
"""The --top rows are the best by `p` among this many times as many by the screen."""
MIN_INDEPENDENT_VARIANTS = 200
"""Genomic control requires this many of the sampled variants to remain after LD pruning."""
_REFIT_COSTS = {PhenotypeType.QUANTITATIVE: 1, PhenotypeType.BINARY: 2, PhenotypeType.SURVIVAL: 5}


@dataclass(frozen=True)
class ExposureOutcome:
    """The results of the scan."""

    model: ExposureModel
    trend_statistics: Float64Array
    inflation: float
    rows: CandidateTable
    """The refitted variants, as combinations of order 1, sorted by `p`."""
    estimates: Float64Array
    """`[row, contrast, (beta, se)]`, as in `ExposureResult`, with `inflation` applied."""


def fit_exposure_model(study: StudyData) -> ExposureModel:
    """Return the null model of the exposure of `study`."""
    samples = study.samples
    assert samples.exposure_name
    for name, levels in study.variants[study.genome_map.is_factor][["id", "levels"]].to_numpy():
        if len(levels) > 2:
            raise InputError(
                f"--interaction tests a linear effect of each variant, and --factors {name} has "
                f"{len(levels)} unordered levels. Merge levels, or use the column as a covariate."
            )
    with threadpool_limits(1):  # Multithreaded BLAS would change the last digits.
        return ExposureModel.fit_phenotype(
            samples.phenotype, samples.covariates, samples.exposure_name
        )


def plan_exposure_scan(study: StudyData, options: AnalysisOptions) -> list[PlannedRows]:
    """Return the screen, and the refit of the rows that --top and the screen's margin require."""
    model, genotypes = fit_exposure_model(study), study.genotypes
    refit_count = max(ceil(TOP_REFIT_FACTOR * options.top), int(SCREEN_MARGIN * options.fdr), 1)
    return [
        PlannedRows(
            partial(_create_screen_task, genotypes, model),
            genotypes.position_to_variant.astype(np.int64),
            _estimate_screen_seconds(model),
            LANE_COUNT,
        ),
        PlannedRows(
            partial(_create_refit_task, genotypes, model, 1.0),
            np.arange(min(len(study.variants), refit_count)),
            _estimate_refit_seconds(model),
        ),
    ]


def scan_exposure(
    study: StudyData, options: AnalysisOptions, executor: Executor
) -> ExposureOutcome:
    """Screen every variant, refit the candidates, and control the FDR over signals."""
    model, genotypes = fit_exposure_model(study), study.genotypes
    training_set = TrainingSet(0, study.null_model)
    (trend_statistics,) = run_trend_tests(study, executor, [training_set])
    screen_columns = map_rows(
        executor,
        "exposure-screen",
        "Screening against the exposure",
        _create_screen_task(genotypes, model),
        {"variant_indices": genotypes.position_to_variant},  # In the order of the stored blocks.
        _estimate_screen_seconds(model),
        min_rows_per_task=LANE_COUNT,
    )["statistics"]
    statistics, model_statistics, df = screen_columns[genotypes.variant_to_position].T
    mark_signals = partial(find_new_signals, study, executor, training_set)
    inflation = _estimate_inflation(study, statistics, df, partial(mark_signals, "exposure-sample"))
    p_values, model_p_values = (
        compute_chi_square_p_values(values / inflation, df)
        for values in (statistics, model_statistics)
    )
    candidates = _select_candidates(p_values, model_p_values, trend_statistics, options)
    candidates = candidates[np.argsort(genotypes.variant_to_position[candidates])]
    arrays = map_rows(
        executor,
        "exposure-refit",
        "Refitting with the exposure",
        _create_refit_task(genotypes, model, inflation),
        {"variant_indices": candidates},
        _estimate_refit_seconds(model),
    )
    estimates = arrays.pop("estimates")
    columns = {Column(name): values for name, values in arrays.items()}
    columns |= {Column.P_SCORE: columns[Column.P], Column.FAMILY: np.zeros(len(candidates))}
    rows = adjust_p_values(
        sort_by_p_value(CandidateTable.from_variants(candidates).add_columns(columns), Column.P),
        options.fdr,
        len(study.variants),
        (float(len(study.variants)),),
        partial(mark_signals, "exposure"),
    ).rows
    candidate_rows = np.empty(len(study.variants), np.int64)
    candidate_rows[candidates] = np.arange(len(candidates))
    estimates = estimates[candidate_rows[rows.variant_indices[:, 0]]]
    return ExposureOutcome(model, trend_statistics[0], inflation, rows, estimates)


def _estimate_inflation(
    study: StudyData,
    statistics: Float64Array,
    df: Float64Array,
    mark_signals: Callable[[CandidateTable, int], BoolArray],
) -> float:
    """Return the inflation of the common variants' `statistics`.

    It is 1 if few of them are independent, because most could then be proxies of a true effect.
    """
    frequencies = study.variants["frequency"].to_numpy()
    is_common = np.abs(frequencies - 0.5) <= 0.5 - MIN_SAMPLED_FREQUENCY
    variants = np.flatnonzero(is_common & ~study.genome_map.is_factor & (df > 0))
    if len(variants) < MIN_INDEPENDENT_VARIANTS:
        return 1.0
    stride = max(len(variants) // MAX_SAMPLED_VARIANTS, 1)
    sampled_rows = CandidateTable.from_variants(variants[::stride])
    if mark_signals(sampled_rows, 0).sum() < MIN_INDEPENDENT_VARIANTS:
        return 1.0
    ratios = statistics[variants] / chdtri(df[variants], 0.5)
    return estimate_inflation(ratios, MIN_INDEPENDENT_VARIANTS)


def _select_candidates(
    p_values: Float64Array,
    model_p_values: Float64Array,
    trend_statistics: Float64Array,
    options: AnalysisOptions,
) -> Int64Array:
    """Return the variants to refit, at least one, from their screening `p_values`."""
    # Twice the FDR allows for discoveries that the screen understates.
    discovery_count = np.count_nonzero(compute_q_values(p_values, len(p_values)) <= 2 * options.fdr)
    threshold = (discovery_count + 1) * options.fdr / len(p_values)
    # A rare variant's main effect remains in the null residuals, and inflates the robust variance.
    is_candidate = (p_values <= SCREEN_MARGIN * threshold) | (model_p_values <= threshold)
    is_candidate |= np.nansum(trend_statistics, 0).round(6) > MIN_STRONG_MAIN_EFFECT_STATISTIC
    top_count = max(ceil(TOP_REFIT_FACTOR * options.top), 1)
    is_candidate[np.argsort(p_values, kind="stable")[:top_count]] = True
    return np.flatnonzero(is_candidate)


def _estimate_screen_seconds(model: ExposureModel) -> float:
    """Return the CPU time for one variant, its trend test included."""
    sample_count, linear_count = model.linear_terms.shape
    multiplier_count = model.build_multipliers().shape[1]
    return sample_count * (1.5e-8 + 1e-10 * (3 * linear_count + multiplier_count**2))


def _estimate_refit_seconds(model: ExposureModel) -> float:
    """Return the CPU time for one variant."""
    column_count = model.design.build_refit_matrix().shape[1] + model.build_multipliers().shape[1]
    sample_seconds = 2e-7 + 5e-8 * column_count + 5e-10 * column_count**2
    return 5e-4 + len(model.groups) * sample_seconds * _REFIT_COSTS[model.design.phenotype.type]


def _create_screen_task(genotypes: PackedGenotypes, model: ExposureModel) -> RowFunction:
    with threadpool_limits(1):
        return partial(_screen_variants, genotypes, ExposureScreen.from_model(model))


def _create_refit_task(
    genotypes: PackedGenotypes, model: ExposureModel, inflation: float
) -> RowFunction:
    with threadpool_limits(1):
        return partial(_refit_variants, genotypes, ExposureRefitModel.from_model(model), inflation)


def _screen_variants(
    genotypes: PackedGenotypes, screen: ExposureScreen, variant_indices: Int64Array
) -> NamedArrays:
    reader = PackedGenotypeReader(genotypes)
    parts = [
        screen.compute_statistics(reader.read_genotypes(variant_indices[rows]))
        for rows in split_range(len(variant_indices), LANE_COUNT)
    ]
    return {"statistics": np.concatenate(parts).round(6)}


def _refit_variants(
    genotypes: PackedGenotypes,
    model: ExposureRefitModel,
    inflation: float,
    variant_indices: Int64Array,
) -> NamedArrays:
    matrix = PackedGenotypeReader(genotypes).read_genotypes(variant_indices)
    tests, raw_tests, estimates, effective_counts = zip(
        *map(model.refit_variant, matrix), strict=True
    )
    betas, standard_errors = np.moveaxis(np.array(estimates), 2, 0)
    betas = zero_negligible_coefficients(betas, standard_errors)
    columns = {
        Column.P: round_p_values(compute_test_p_values(list(tests), inflation)),
        Column.P_RAW: round_p_values(compute_test_p_values(list(raw_tests), inflation)),
        Column.CHI2: np.array([test.statistic for test in tests]).round(6),
        Column.DOMINANT_CELL_SIZE: np.array(effective_counts),
    }
    return {str(column): values for column, values in columns.items()} | {
        "estimates": np.stack([betas, standard_errors * np.sqrt(inflation)], 2)
    }
