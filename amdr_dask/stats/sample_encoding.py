"""The groups in which a backend counts samples, and their residuals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import BoolArray, Int8Array, Int64Array
from amdr_dask.stats.resampling import Resamples, generate_permutations

StratumWeights = NDArray[np.int16]
"""`[..., stratum, 4]`: the residuals of a control and of a case, and then their variances."""


@dataclass(frozen=True)
class SampleEncoding:
    """The group in which a backend counts each sample: the last axes of its tables."""

    case_status: Int8Array
    """For a continuous residual, whether it is positive."""
    strata: Int64Array
    """-1 for a sample that is not counted."""
    residual_weights: StratumWeights | None = None
    """For continuous residuals only. Otherwise each stratum's case fraction gives the weights."""

    @property
    def central_mask(self) -> BoolArray:
        """The samples whose continuous residual is too near 0 for its sign to be informative."""
        has_magnitude_strata = self.residual_weights is not None and self.stratum_count > 2
        return has_magnitude_strata & (self.strata == self.stratum_count - 1)

    def generate_permutations(self, seed: int, permutation_count: int) -> Resamples:
        """Return permutations of `case_status` within the strata."""
        return generate_permutations(self.case_status, self.strata, seed, permutation_count)

    @property
    def stratum_count(self) -> int:
        """The length of the stratum axis of the tables."""
        return int(self.strata.max()) + 1
