"""Tasks that resample listed combinations, for permutation p-values and for pOR, pRR and pChi."""

from dataclasses import dataclass

import numpy as np

from amdr_dask.array_types import Float64Array, Int64Array, NamedArrays
from amdr_dask.search.backends.cpu.listed_combinations import count_resampled_tables
from amdr_dask.search.packed_genotypes import PackedGenotypeReader, PackedGenotypes
from amdr_dask.stats.adjusted_effects import compute_adjusted_effects
from amdr_dask.stats.candidate_table import CandidateTable
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.resampling import Resamples, compute_tie_threshold
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.scorers import Scorer
from amdr_dask.stats.tables import ContingencyTables, Statistic, compute_group_indices

MAX_ROWS_PER_TASK = 256


def estimate_row_seconds(encoding: SampleEncoding, order: int) -> float:
    """Return the approximate time for one combination and one block of resamples."""
    return 5e-5 + 3**order * encoding.stratum_count * 6e-6 + order * len(encoding.strata) * 4e-9


def _compute_resampled_statistics(
    reader: PackedGenotypeReader,
    null_model: StratifiedNullModel,
    variant_indices: Int64Array,
    resamples: Resamples,
    is_subsample: bool = False,
) -> Float64Array:
    """Return `[statistic, row, resample]` for the first block of `resamples`.

    A resample is a phenotype vector or, with `is_subsample`, an indicator of inclusion.
    """
    encoding = null_model.get_sample_encoding()
    strata = encoding.strata
    if is_subsample:
        strata = compute_group_indices(strata, encoding.case_status).astype(np.int64)
    resample_count = len(resamples.get_block_range(0))
    values = np.empty((len(Statistic), len(variant_indices), resample_count))
    for screened in count_resampled_tables(reader, variant_indices, strata, resamples, 0):
        tables = _extract_subsample_tables(screened.tables) if is_subsample else screened.tables
        statistics = null_model.compute_statistics(tables)
        values[:, screened.prefix_indices, screened.lane_indices] = statistics.values
    return values


def _extract_subsample_tables(counts: ContingencyTables) -> ContingencyTables:
    """Convert `counts[row, group, cell, is_included]` to the tables of the included samples."""
    row_count, group_count, cell_count, _ = counts.shape
    tables = np.zeros((row_count, (group_count + 1) // 2, cell_count, 2), np.int32)
    tables[..., 0] = counts[:, 0::2, :, 1]
    tables[:, : group_count // 2, :, 1] = counts[:, 1::2, :, 1]
    return tables


@dataclass(frozen=True)
class ExceedanceTask:
    """Counts the permutations of a block in which a row's score reaches its observed value."""

    genotypes: PackedGenotypes
    permutations: Resamples
    """Of case status, within the strata in which tables are counted."""
    scorer: Scorer

    def __call__(
        self, block_indices: Int64Array, variant_indices: Int64Array, observed: Float64Array
    ) -> NamedArrays:
        reader, strata = PackedGenotypeReader(self.genotypes), self.permutations.group_indices
        thresholds = compute_tie_threshold(observed)
        exceedance_counts = np.zeros(len(block_indices), np.int64)
        for block_index in np.unique(block_indices).tolist():
            block_rows = np.flatnonzero(block_indices == block_index)
            for screened in count_resampled_tables(
                reader, variant_indices[block_rows], strata, self.permutations, block_index
            ):
                rows = block_rows[screened.prefix_indices]
                batch = CandidateTable(
                    variant_indices[rows],
                    screened.training_set_indices,
                    screened.lane_indices,
                    screened.tables,
                )
                exceeds = self.scorer.score_rows(batch) >= thresholds[rows]
                exceedance_counts += np.bincount(rows[exceeds], minlength=len(observed))
        return {"exceedance_counts": exceedance_counts}


@dataclass(frozen=True)
class AdjustedEffectTask:
    """Computes `[row, statistic, 3]`: each adjusted statistic, and its lower and upper limit."""

    genotypes: PackedGenotypes
    null_model: StratifiedNullModel
    permutations: Resamples
    subsamples: Resamples
    uses_jackknife_intervals: bool

    def __call__(self, variant_indices: Int64Array, observed: Float64Array) -> NamedArrays:
        inputs = PackedGenotypeReader(self.genotypes), self.null_model, variant_indices
        effects = compute_adjusted_effects(
            observed.T,
            _compute_resampled_statistics(*inputs, self.permutations),
            _compute_resampled_statistics(*inputs, self.subsamples, is_subsample=True),
            self.uses_jackknife_intervals,
        )
        return {"adjusted_effects": effects.transpose(1, 0, 2)}
