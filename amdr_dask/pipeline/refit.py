"""The distributed phase that tests candidate combinations from their genotypes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import Float64Array, GenotypeMatrix, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, map_rows
from amdr_dask.pipeline.interaction_model import InteractionModel
from amdr_dask.pipeline.scan_passes import TrainingSet
from amdr_dask.pipeline.study import StudyData
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.stats.candidate_table import CandidateTable, Column
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.p_values import round_p_values
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.population.local_pairs import GenomeMap
from amdr_dask.stats.regression import nested_tests
from amdr_dask.stats.regression.fitting import zero_negligible_coefficients
from amdr_dask.stats.regression.nested_tests import NestedTest
from amdr_dask.stats.regression.refit import RefitModel
from amdr_dask.stats.tables import Statistic, build_contingency_tables

MAX_GENOTYPES_PER_TASK = 1 << 26


def refit_rows(
    study: StudyData,
    executor: Executor,
    training_set: TrainingSet,
    model: InteractionModel,
    rows: CandidateTable,
    statistic: Statistic | None,
    name: str,
) -> CandidateTable:
    """Return `rows` with their tables, refitted tests and, for `statistic`, `p_joint`.

    Single variants are refitted under the covariates alone, which gives their `p_joint`.
    """
    refit_model, inflation = model.refit_model, model.inflation
    if rows.order == 1:
        refit_model, inflation = model.base_refit_model, 1.0
    task = _RefitTask(
        study.genotypes,
        training_set.null_model,
        refit_model,
        inflation,
        model.genome_map,
        statistic,
    )
    if len(rows):
        sample_count, (pattern_count, column_count) = (
            study.genotypes.sample_count,
            refit_model.covariates.shape,
        )
        data_row_count = min(sample_count, pattern_count * 3**rows.order)
        arrays = map_rows(
            executor,
            f"refit-{name}",
            training_set.format_title(f"Refitting order {rows.order}"),
            task,
            {"variant_indices": rows.variant_indices},
            3**rows.order * (2e-5 + sample_count * 1e-8 + data_row_count * column_count * 2e-9),
            max_rows_per_task=max(MAX_GENOTYPES_PER_TASK // (rows.order * sample_count), 1),
        )
    else:
        arrays = task(rows.variant_indices)
    rows = replace(rows, tables=arrays.pop("tables"))
    return rows.add_columns({Column(column): values for column, values in arrays.items()})


@dataclass(frozen=True)
class _RefitTask:
    genotypes: PackedGenotypes
    null_model: NullModel
    refit_model: RefitModel
    inflation: float
    genome_map: GenomeMap
    statistic: Statistic | None

    def __call__(self, variant_indices: Int64Array) -> NamedArrays:
        genotypes, rows = PackedGenotypeReader(self.genotypes).read_combinations(variant_indices)
        encoding, mask = self.null_model.get_sample_encoding(), self.null_model.training_mask
        phenotype = self.refit_model.phenotype
        tables = build_contingency_tables(genotypes, rows, encoding.case_status, encoding.strata)
        columns: dict[Column, NDArray[Any]] = {
            **self.null_model.test_combinations(genotypes, rows, tables, self.statistic),
            Column.FAMILY: self.genome_map.classify_combinations(
                variant_indices, genotypes.compress(mask, 1), rows, phenotype.case_status
            ),
        }
        columns |= self._refit_combinations(genotypes, rows)
        return {"tables": tables} | {str(column): values for column, values in columns.items()}

    def _refit_combinations(
        self, genotypes: GenotypeMatrix, rows: Int64Array
    ) -> dict[Column, Float64Array]:
        order = rows.shape[1]
        results = [self.refit_model.refit_combination(genotypes[row]) for row in rows]
        betas = np.array([result.beta for result in results])
        standard_errors = np.array([result.standard_error for result in results])
        columns = {
            Column.P_ADDITIVE: self._compute_p_values([result.additive for result in results]),
            Column.BETA: zero_negligible_coefficients(betas, standard_errors),
            Column.SE: standard_errors * np.sqrt(self.inflation),
            Column.DOMINANT_CELL_SIZE: np.array([result.dominant_cell_size for result in results]),
        }
        tests = [result.genotypic for result in results]
        columns[Column.P_INTERACTION if order > 1 else Column.P_JOINT] = self._compute_p_values(
            tests
        )
        if self.refit_model.phenotype.type is PhenotypeType.QUANTITATIVE:
            raw_tests = [result.raw_tests for result in results if result.raw_tests]
            if order == 1:
                raw_tests = [(genotypic, nested_tests.ABSENT_TEST) for genotypic, _ in raw_tests]
            raw_p_values = nested_tests.combine_nested_tests(raw_tests, self.inflation)
            columns[Column.P_RAW] = round_p_values(raw_p_values)
        if order > 2:
            tests = [test for result in results for test in result.gains]
            columns[Column.P_GAIN] = self._compute_p_values(tests).reshape(-1, order).max(1)
        return columns

    def _compute_p_values(self, tests: list[NestedTest]) -> Float64Array:
        return round_p_values(nested_tests.compute_test_p_values(tests, self.inflation))
