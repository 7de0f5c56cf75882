"""The phenotype of each sample: a case status, a measurement, or a time to an event."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from amdr_dask.array_types import BoolArray, Float64Array, Int8Array

MISSING_CASE_STATUS = -1


class PhenotypeType(StrEnum):
    """The values of `phenotype_type` in summary.json and model.json."""

    BINARY = auto()
    QUANTITATIVE = auto()
    SURVIVAL = auto()


METRIC_NAMES = {
    PhenotypeType.BINARY: "auc",
    PhenotypeType.QUANTITATIVE: "r2",
    PhenotypeType.SURVIVAL: "c_index",
}
"""The key, or the prefix of the keys, of each type's metric in summary.json."""
EFFECT_COLUMN_NAMES = {
    PhenotypeType.BINARY: "por",
    PhenotypeType.QUANTITATIVE: "mean_difference",
    PhenotypeType.SURVIVAL: "hazard_ratio",
}
"""The column of interactions.tsv that compares high-risk with low-risk cells."""


@dataclass(frozen=True)
class Phenotype:
    """One phenotype. Indexing selects samples."""

    type: PhenotypeType
    values: Float64Array
    """The case status, the measurement or the event indicator; NaN if the phenotype is missing."""
    times: Float64Array | None = None
    """For survival, the time of the event or of censoring."""
    uses_rank_transform: bool = False
    """Whether a measurement is analyzed as its normal scores."""

    @classmethod
    def from_case_status(cls, case_status: NDArray[Any]) -> Self:
        """Return the binary phenotype with 1 for a case, 0 for a control and -1 if missing."""
        return cls(PhenotypeType.BINARY, np.where(case_status < 0, np.nan, case_status))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: NDArray[Any] | slice) -> Self:
        times = None if self.times is None else self.times[index]
        return replace(self, values=self.values[index], times=times)

    @property
    def is_binary(self) -> bool:
        """Whether the phenotype is a case status."""
        return self.type is PhenotypeType.BINARY

    @property
    def observation_count(self) -> int:
        """The number of measurements, of events, or of samples in the smaller class."""
        if self.type is PhenotypeType.QUANTITATIVE:
            return len(self)
        event_count = int(self.values.sum())
        return min(event_count, len(self) - event_count) if self.is_binary else event_count

    @property
    def missing_mask(self) -> BoolArray:
        """The samples without a phenotype."""
        return np.isnan(self.values)

    @cached_property
    def case_status(self) -> Int8Array:
        """1 for a case, `MISSING_CASE_STATUS` if missing, and else 0.

        Only a binary phenotype has cases. The steps that are restricted to controls, or that
        compare the two classes, therefore use all samples of the other types as one class.
        """
        is_case = self.is_binary & (self.values == 1)
        return np.where(self.missing_mask, MISSING_CASE_STATUS, is_case).astype(np.int8)

    @cached_property
    def analyzed_values(self) -> Float64Array:
        """The response of the regressions, for a phenotype without missing values."""
        if self.type is not PhenotypeType.QUANTITATIVE:
            return self.values
        if self.uses_rank_transform:
            return compute_normal_scores(self.values)
        return self.values - self.values.mean()


def compute_normal_scores(values: Float64Array) -> Float64Array:
    """Return the rank-based inverse normal transform of `values`. Ties share their mean rank."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((counts.cumsum() - counts / 2) / len(values))[levels]
