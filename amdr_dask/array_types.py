"""Array type aliases that several layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
Int8Array = NDArray[np.int8]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float64Array = NDArray[np.float64]

GenotypeMatrix = NDArray[np.int8]
"""Allele counts by `[variant, sample]`: 0, 1, 2 or `MISSING_GENOTYPE`."""
MISSING_GENOTYPE = -1

NamedArrays = dict[str, NDArray[Any]]
"""The serializable form of a task result or a checkpoint."""
