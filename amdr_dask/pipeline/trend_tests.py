"""The trend statistic of every variant, given the covariates of each training set."""

from functools import partial

import numpy as np

from amdr_dask.array_types import Float64Array, GenotypeMatrix, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.kernels.bit_counting import LANE_COUNT
from amdr_dask.pipeline.scan_passes import TrainingSet, plan_scan_passes
from amdr_dask.pipeline.study import StudyData
from amdr_dask.ranges import split_range
from amdr_dask.search.combination_search import CombinationSearch
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.search.reducers import RetainAllReducer
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.tables import compute_trend_statistics


def run_trend_tests(
    study: StudyData, executor: Executor, training_sets: list[TrainingSet]
) -> Float64Array:
    """Return 1-df statistics by `[training_set, term, variant]`; NaN for a constant variant.

    The first term is the trend. A regression null model adds the deviation from it.
    """
    if not study.samples.phenotype.is_binary:
        return np.array([_run_score_tests(study, executor, each) for each in training_sets])
    reducer = RetainAllReducer(partial(_compute_trend_column, study.genotypes.code_to_genotype))
    statistics = np.empty((len(training_sets), len(study.variants)))
    for scan_pass in plan_scan_passes(training_sets):
        first = scan_pass.training_sets[0]
        search = CombinationSearch(scan_pass.create_request(study, 1), reducer)
        rows = search.run_phase(executor, f"trend-{first.name}", first.format_title("Trend tests"))
        training_set_indices = first.index + rows.training_set_indices
        statistics[training_set_indices, rows.variant_indices[:, 0]] = rows[Column.TREND]
    return statistics[:, None]


def _compute_trend_column(
    code_to_genotype: GenotypeMatrix, batch: CandidateTable
) -> dict[Column, Float64Array]:
    cell_genotypes = code_to_genotype[batch.variant_indices[:, 0], :3]
    return {Column.TREND: compute_trend_statistics(batch.tables, cell_genotypes)}


def _run_score_tests(
    study: StudyData, executor: Executor, training_set: TrainingSet
) -> Float64Array:
    genotypes, null_model = study.genotypes, training_set.null_model
    assert isinstance(null_model, ResidualNullModel)
    statistics = map_rows(
        executor,
        f"trend-{training_set.name}",
        training_set.format_title("Trend tests"),
        partial(_compute_score_statistics, genotypes, null_model),
        {"variant_indices": genotypes.position_to_variant},  # In the order of the stored blocks.
        genotypes.sample_count * (4e-9 + 1e-10 * null_model.score_test.matrix.shape[1]),
        min_rows_per_task=LANE_COUNT,
    )["statistics"]
    return statistics[genotypes.variant_to_position].T


def _compute_score_statistics(
    genotypes: PackedGenotypes, null_model: ResidualNullModel, variant_indices: Int64Array
) -> NamedArrays:
    reader, mask, parts = PackedGenotypeReader(genotypes), null_model.training_mask, []
    for rows in split_range(len(variant_indices), LANE_COUNT):
        matrix = reader.read_genotypes(variant_indices[rows])
        matrix = matrix if mask.all() else matrix.compress(mask, 1)
        parts.append(null_model.score_test.compute_statistics(matrix).T)
    return {"statistics": np.concatenate(parts)}
