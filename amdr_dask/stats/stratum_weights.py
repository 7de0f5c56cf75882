"""Fixed-point residuals and variances of case status within strata, as the kernels use them."""

import numpy as np

from amdr_dask.kernels.bound_types import RESIDUAL_SCALE, VARIANCE_SCALE
from amdr_dask.stats.sample_encoding import SampleEncoding, StratumWeights
from amdr_dask.stats.tables import count_group_sizes


def compute_stratum_weights(encoding: SampleEncoding) -> StratumWeights:
    """Return the weights of each stratum of `encoding`. A stratum with one class has zeros."""
    if encoding.residual_weights is not None:
        return encoding.residual_weights
    controls, cases = count_group_sizes(encoding.strata, encoding.case_status).T
    case_fractions = cases / (controls + cases).clip(1)
    risks = np.rint(case_fractions * RESIDUAL_SCALE).clip(1, RESIDUAL_SCALE - 1)
    variances = np.rint(risks * (RESIDUAL_SCALE - risks) * (VARIANCE_SCALE / RESIDUAL_SCALE**2))
    weights = np.column_stack([-risks, RESIDUAL_SCALE - risks, variances, variances])
    return (weights * (np.minimum(controls, cases) > 0)[:, None]).astype(np.int16)
