"""The scores for which a backend can compute an upper bound."""

from enum import IntEnum

MAX_BOUND_CONSTANTS = 3
STRATUM_WEIGHT_COUNT = 4
"""A stratum's int16 weights: the residuals of a control and of a case, and then their variances."""
RESIDUAL_SCALE = 1 << 14
VARIANCE_SCALE = 1 << 16
"""The fixed-point scales of the stratum weights, with which no int32 dot product overflows."""


class BoundType(IntEnum):
    """The score that screening bounds. The first four also index the rows of a statistics array.

    Pass `int(bound_type)` to a kernel: numba infers the type of an enum argument in Python on
    every call. Kernels compare with `BoundType.<member>.value`, a compile-time integer constant.
    """

    CHI_SQUARE = 0
    ODDS_RATIO = 1
    RELATIVE_RISK = 2
    APPROXIMATE_NEG_LOG_P = 3
    BALANCED_ACCURACY = 4
    WEIGHTED_RISK = 5
    INTERACTION_GAIN = 6
    JOINT_SCORE = 7
    TWO_GROUP_STATISTIC = 8
