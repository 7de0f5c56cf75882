"""The interface through which searches and the pipeline see a phenotype and its covariates."""

from typing import Protocol

from amdr_dask.array_types import BoolArray, Float64Array, GenotypeMatrix, Int64Array
from amdr_dask.stats.candidate_table import Column
from amdr_dask.stats.sample_encoding import SampleEncoding
from amdr_dask.stats.tables import ContingencyTables, Statistic

PValues = dict[Column, Float64Array]


class NullModel(Protocol):
    """The phenotype's distribution without genetic effects, fitted to one training set."""

    @property
    def training_mask(self) -> BoolArray:
        """The samples to which the model was fitted."""

    def get_sample_encoding(self) -> SampleEncoding:
        """Return the groups of the training samples."""

    def find_high_risk_cells(self, genotypes: GenotypeMatrix, rows: Int64Array) -> BoolArray:
        """Return `[row, cell]` for the combinations `rows`, which index `genotypes`."""

    def test_combinations(
        self,
        genotypes: GenotypeMatrix,
        rows: Int64Array,
        tables: ContingencyTables,
        statistic: Statistic | None,
    ) -> PValues:
        """Return `chi2`, `p_interaction`, `p_gain` and, unless `statistic` is None, `p_joint`.

        `tables` are the counts of `rows` in the groups of `get_sample_encoding`.
        """
