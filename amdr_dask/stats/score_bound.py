"""The description of an upper bound on a score, which a backend evaluates to screen tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.kernels.bound_types import STRATUM_WEIGHT_COUNT, BoundType


@dataclass(frozen=True)
class ScoreBound:
    """A bound type and its parameters, which are common to all training sets or indexed by them."""

    bound_type: BoundType = BoundType.CHI_SQUARE
    constants: Any = (0.0,)
    stratum_weights: NDArray[np.int16] = field(
        default_factory=lambda: np.zeros((1, STRATUM_WEIGHT_COUNT), np.int16)
    )
    """`[stratum, STRATUM_WEIGHT_COUNT]`, for the bounds that weight the strata."""
