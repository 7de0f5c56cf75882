"""A-MDR as a scikit-learn regressor."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, validate_data

from amdr_dask.array_types import Float64Array
from amdr_dask.commands.estimator import DEFAULT_ORDER, RiskScoreEstimator, select_run_flags
from amdr_dask.commands.signatures import expose_flags
from amdr_dask.errors import InputError
from amdr_dask.results.model import TRANSFORMS
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

_FLAGS = [
    # scikit-learn treats an estimator with the attribute `transform` as a transformer.
    replace(flag, name="target_transform") if flag.name == "transform" else flag
    for flag in select_run_flags(
        "order", "transform", "fdr", "top", "relieff", "turf", "seed", "threads", "scheduler"
    )
]


@expose_flags(_FLAGS)
class AMDRRegressor(RegressorMixin, RiskScoreEstimator):
    """The risk score of `run` as a scikit-learn regressor.

    `X` has one row per sample and one column per variant, with the allele counts 0, 1 or 2, and
    NaN or -1 for a missing genotype. Every value of `y` is a measurement, including -9. The
    prediction is a linear function of the risk score, in the units of `y`.

    Parameters
    ----------
    $flags

    Attributes
    ----------
    model_ : Model
        The fitted risk score, with the `intercept` and `slope` of the prediction.
    columns_ : numpy.ndarray
        The column index in `X` of each of `model_.variants`.
    interactions_, main_effects_ : pandas.DataFrame
        The tables of the same names in the result of `run`.

    Examples
    --------
    >>> import numpy as np
    >>> import amdr_dask
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.5, (400, 6))
    >>> y = 170 + 10 * ((X[:, 2] + X[:, 3]) % 2) + rng.normal(0, 5, 400)
    >>> regressor = amdr_dask.AMDRRegressor(order=2).fit(X, y)
    >>> regressor.columns_.tolist(), regressor.score(X, y) > 0.4
    ([2, 3], True)
    """

    def __init__(self, order: Any = DEFAULT_ORDER, **options: Any) -> None:
        self._store_parameters(_FLAGS, options | {"order": order})

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Scan the genotypes `X` for association with the measurements `y`, and fit the score."""
        features, targets = validate_data(
            self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        values = check_array(targets, dtype=np.float64, ensure_2d=False, input_name="y")
        if not np.ptp(values):
            raise InputError(
                f"y has only the value {values[0]:.15g}. It must vary between samples."
            )
        options = self.get_params()
        transform = options.pop("target_transform")
        if transform not in TRANSFORMS:
            raise InputError(f"target_transform must be 'rank' or 'none'; got {transform!r}.")
        phenotype = Phenotype(PhenotypeType.QUANTITATIVE, values)
        self._fit_score(features, phenotype, transform=transform, **options)
        return self

    def predict(self, X: ArrayLike) -> Float64Array:
        """Return the predicted measurement of each row of `X`."""
        scores = self.risk_score(X)
        return self.model_.predict_values(scores)
