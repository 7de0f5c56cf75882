"""The table of variant combinations that passes between backends, reducers and the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import Int32Array, Int64Array, NamedArrays
from amdr_dask.stats.tables import ContingencyTables


class Column(StrEnum):
    """A per-row value of a `CandidateTable`. A column that is written has its output name."""

    SCORE = auto()
    TREND = auto()
    INFLATION = auto()
    """A pair's genotypic interaction statistic divided by its median under the null."""
    APPROXIMATE_NEG_LOG_P = auto()
    MAX_NEG_LOG_P = auto()
    """The larger of -ln `p_gain` and -ln `p_interaction`."""
    INTERACTION_NEG_LOG_P = auto()
    SCREEN_SCORE = auto()
    """The 1-df chi-square equivalent of a row's screening p-value for an interaction."""
    MAX_SCREEN_SCORE = auto()
    """The larger of `SCREEN_SCORE` and the equivalent for `p_gain`."""
    CHI2 = auto()
    EFFECT = auto()
    """The `mean_difference` or `hazard_ratio` of the high-risk cells against the others."""
    P_JOINT = auto()
    P_INTERACTION = auto()
    P_GAIN = auto()
    P = auto()
    Q = auto()
    P_SCORE = auto()
    Q_SCORE = auto()
    IN_SCORE = auto()
    P_ADDITIVE = auto()
    P_RAW = auto()
    BETA = auto()
    SE = auto()
    DOMINANT_CELL_SIZE = auto()
    FAMILY = auto()
    """The row's `Locality`."""

    @property
    def dtype(self) -> type[np.generic]:
        """The type of the column's values."""
        return {Column.IN_SCORE: np.bool_, Column.FAMILY: np.int8}.get(self, np.float64)


_ARRAY_FIELDS = ("variant_indices", "training_set_indices", "permutation_indices", "tables")


@dataclass(frozen=True)
class CandidateTable:
    """One row for each combination, training set and permutation."""

    variant_indices: Int64Array
    """`[row, order]`, in the order of the digits of the cell index in `tables`."""
    training_set_indices: Int32Array
    permutation_indices: Int32Array
    """0 for the observed phenotype when the search has no permutations."""
    tables: ContingencyTables
    """A backend's cell digits are the codes of `PackedGenotypes`, not allele counts."""
    statistics: Mapping[Column, NDArray[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lengths = {name: len(values) for name, values in self.to_arrays().items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"CandidateTable columns must have equal lengths; got {lengths}.")

    @classmethod
    def create_empty(cls, order: int, stratum_count: int, columns: Sequence[Column] = ()) -> Self:
        """Return a table with no rows and the statistics named in `columns`."""
        return cls(
            np.empty((0, order), np.int64),
            np.empty(0, np.int32),
            np.empty(0, np.int32),
            np.empty((0, stratum_count, 3**order, 2), np.int32),
            {column: np.empty(0, column.dtype) for column in columns},
        )

    @classmethod
    def from_variants(cls, variant_indices: Int64Array) -> Self:
        """Return one row of order 1 for each of `variant_indices`, without contingency tables."""
        zeros = np.zeros(len(variant_indices), np.int32)
        tables = np.empty((len(zeros), 0, 3, 2), np.int32)
        return cls(variant_indices[:, None], zeros, zeros, tables)

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        """Deserialize the result of `to_arrays`."""
        statistics = {Column(name): arrays[name] for name in arrays if name not in _ARRAY_FIELDS}
        return cls(**{name: arrays[name] for name in _ARRAY_FIELDS}, statistics=statistics)

    def to_arrays(self) -> NamedArrays:
        """Serialize the table for a task result or a checkpoint."""
        arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS}
        return arrays | {column.value: values for column, values in self.statistics.items()}

    def __len__(self) -> int:
        return len(self.variant_indices)

    def __getitem__(self, column: Column) -> NDArray[Any]:
        return self.statistics[column]

    @property
    def order(self) -> int:
        """The number of variants in each combination."""
        return self.variant_indices.shape[1]

    def select_rows(self, index: NDArray[Any] | slice) -> Self:
        """Return the rows that `index`, an index array, a mask or a slice, selects."""
        return self.from_arrays({name: values[index] for name, values in self.to_arrays().items()})

    def add_columns(self, columns: Mapping[Column, NDArray[Any]]) -> Self:
        """Return the table with `columns` added or replaced."""
        added = {column: np.asarray(values, column.dtype) for column, values in columns.items()}
        return replace(self, statistics={**self.statistics, **added})

    def drop_counts(self) -> Self:
        """Return the table with zero strata in `tables`, so that they use no memory."""
        return replace(self, tables=self.tables[:, :0].copy())


def concatenate_tables(parts: Sequence[CandidateTable]) -> CandidateTable:
    """Concatenate the rows of `parts`, which must have the same columns."""
    arrays = [part.to_arrays() for part in parts]
    return CandidateTable.from_arrays(
        {name: np.concatenate([part[name] for part in arrays]) for name in arrays[0]}
    )
