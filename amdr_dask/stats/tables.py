"""Contingency tables, their high-risk cells, and their association statistics."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int32Array, Int64Array
from amdr_dask.kernels.bound_types import BoundType
from amdr_dask.kernels.genotype_packing import count_table_cells
from amdr_dask.kernels.statistics.association import CASE_COUNT, SAMPLE_COUNT, summarize_tables

ContingencyTables = Int32Array
"""Sample counts by `[row, stratum, cell, case_status]`.

A cell index is a base-3 number whose most significant digit is the first variant's genotype.
"""


class Statistic(StrEnum):
    """The values of `--statistic`."""

    CHI_SQUARE = "chi"
    ODDS_RATIO = "or"
    RELATIVE_RISK = "rr"

    @property
    def bound_type(self) -> BoundType:
        """The kernels' code for this statistic, which is also its row in `TableStatistics`."""
        return BoundType[self.name]

    @property
    def selection_penalty_weight(self) -> float:
        """1 for chi-square, the only statistic that the choice of high-risk cells maximizes."""
        return float(self is Statistic.CHI_SQUARE)


@dataclass(frozen=True)
class TableStatistics:
    """The MDR classification and statistics of a batch of contingency tables."""

    risk_tables: Float64Array
    """`[row, margin, stratum]`: high-risk cases, high-risk samples, cases and samples."""
    high_risk_mask: BoolArray
    """`[row, cell]`."""
    values: Float64Array
    """`[statistic, row]`: each `Statistic`, and then `approximate_neg_log_p` if requested."""

    def get_values(self, statistic: Statistic) -> Float64Array:
        """Return `statistic` for each row."""
        return self.values[statistic.bound_type]

    @property
    def approximate_neg_log_p(self) -> Float64Array:
        """A closed-form estimate of -ln `p_joint`. It requires a `selection_penalty_weight`."""
        return self.values[len(Statistic)]

    @property
    def balanced_accuracy(self) -> Float64Array:
        """The mean of sensitivity and specificity, pooled over strata."""
        high_risk_cases, high_risk_count, case_count, sample_count = self.risk_tables.transpose(
            1, 0, 2
        )
        sample_count = np.maximum(sample_count, 1)
        variance = (case_count * (sample_count - case_count) / sample_count).sum(1)
        excess_cases = (
            high_risk_cases * sample_count - high_risk_count * case_count
        ) / sample_count
        return 0.5 + excess_cases.sum(1) / (2 * np.maximum(variance, 1e-300))

    @property
    def informative_mask(self) -> BoolArray:
        """`[row, stratum]`: whether the stratum has both cases and controls."""
        case_count = self.risk_tables[:, CASE_COUNT]
        return (case_count > 0) & (case_count < self.risk_tables[:, SAMPLE_COUNT])


def compute_group_indices(
    strata: NDArray[np.integer], case_status: NDArray[np.integer]
) -> NDArray[np.integer]:
    """Return each sample's `(stratum, case_status)` group, which is negative in stratum -1."""
    return 2 * strata + case_status


def count_group_sizes(strata: NDArray[np.integer], case_status: NDArray[np.integer]) -> Int64Array:
    """Return sample counts by `[stratum, case_status]`, excluding stratum -1."""
    group_indices = compute_group_indices(strata, case_status)[strata >= 0]
    return np.bincount(group_indices, minlength=2 * strata.max() + 2).reshape(-1, 2)


def compute_association_statistics(
    tables: ContingencyTables, selection_penalty_weight: float | None = None
) -> TableStatistics:
    """Classify the cells of `tables` by risk, and compute each table's statistics.

    With `selection_penalty_weight`, the result includes `approximate_neg_log_p`.
    """
    row_count, stratum_count, cell_count, _ = tables.shape
    risk_tables = np.empty((row_count, 4, stratum_count))
    high_risk_mask = np.empty((row_count, cell_count), bool)
    values = np.empty((len(Statistic) + (selection_penalty_weight is not None), row_count))
    summarize_tables(
        np.ascontiguousarray(tables),
        selection_penalty_weight or 0.0,
        risk_tables,
        high_risk_mask,
        values,
    )
    return TableStatistics(risk_tables, high_risk_mask, values)


def build_contingency_tables(
    genotypes: GenotypeMatrix,
    combinations: NDArray[np.integer],
    case_status: NDArray[np.integer],
    strata: NDArray[np.integer],
) -> ContingencyTables:
    """Count a table for each of `combinations`, whose entries are rows of `genotypes`.

    `case_status` and `strata` are indexed by sample, or by combination and sample. Samples in
    stratum -1 are excluded.
    """
    row_count, order = combinations.shape
    group_indices = np.broadcast_to(
        compute_group_indices(strata, case_status).astype(np.int16),
        (row_count, genotypes.shape[1]),
    )
    stratum_count = int(strata.max(initial=0)) + 1
    counts = np.zeros((row_count, stratum_count, 2, 3**order), np.int32)
    count_table_cells(
        genotypes,
        np.ascontiguousarray(combinations, np.int64),
        group_indices,
        counts.reshape(row_count, 2 * stratum_count, 3**order),
    )
    return np.ascontiguousarray(counts.transpose(0, 1, 3, 2))


def compute_cell_indices(genotypes: GenotypeMatrix) -> Int64Array:
    """Return each sample's cell in one combination, or the cell count if a genotype is missing."""
    cells = genotypes[0].astype(np.int64)
    for row in genotypes[1:]:
        cells = 3 * cells + row
    cells[genotypes.min(0) < 0] = 3 ** len(genotypes)
    return cells


def sum_by_cell(
    genotypes: GenotypeMatrix, combinations: NDArray[np.integer], values: Float64Array
) -> Float64Array:
    """Return the sums of `values[index, sample]` by `[index, row, cell]`, over called samples."""
    row_count, order = combinations.shape
    sums = np.empty((len(values), row_count, 3**order))
    for row, combination in enumerate(combinations):
        cells = compute_cell_indices(genotypes[combination])
        for index, summands in enumerate(values):
            sums[index, row] = np.bincount(cells, summands, 3**order + 1)[:-1]
    return sums


def compute_trend_statistics(
    tables: ContingencyTables, cell_genotypes: GenotypeMatrix
) -> Float64Array:
    """Return Mantel's stratified trend statistic for single-variant `tables`.

    `cell_genotypes[row, cell]` is the allele count of each cell. A constant variant gives NaN.
    """
    allele_counts = cell_genotypes[:, None].astype(float)
    cell_sizes, cell_cases = tables.sum(-1), tables[..., 1]
    sample_count = np.maximum(cell_sizes.sum(-1), 1.0)
    case_count = cell_cases.sum(-1, dtype=np.float64)
    mean = (cell_sizes * allele_counts).sum(-1) / sample_count
    score = ((cell_cases * allele_counts).sum(-1) - case_count * mean).sum(1)
    sum_of_squares = (cell_sizes * (allele_counts - mean[..., None]) ** 2).sum(-1)
    variance = (
        sum_of_squares
        * case_count
        * (sample_count - case_count)
        / (sample_count * np.maximum(sample_count - 1, 1))
    ).sum(1)
    return np.divide(score**2, variance, out=np.full(len(tables), np.nan), where=variance > 1e-12)


def sort_variant_axes(
    tables: ContingencyTables, variant_indices: NDArray[np.integer]
) -> tuple[ContingencyTables, Int64Array]:
    """Return `tables` and `variant_indices`, permuted so that each row's variants ascend."""
    row_count, order = variant_indices.shape
    axis_order = np.argsort(variant_indices, axis=1)
    cell_digits = np.indices((3,) * order).reshape(order, -1)
    source_cells = 3 ** (order - 1 - axis_order) @ cell_digits
    tables = tables[np.arange(row_count)[:, None], :, source_cells].transpose(0, 2, 1, 3)
    return np.ascontiguousarray(tables), np.sort(variant_indices, axis=1).astype(np.int64)
