"""A-MDR as a scikit-learn classifier."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from amdr_dask.array_types import Float64Array
from amdr_dask.commands.estimator import DEFAULT_ORDER, RiskScoreEstimator, select_run_flags
from amdr_dask.commands.signatures import expose_flags
from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype

_FLAGS = select_run_flags(
    *("order", "statistic", "fdr", "top", "relieff", "turf", "as_published", "seed"),
    *("threads", "scheduler"),
)


@expose_flags(_FLAGS)
class AMDRClassifier(ClassifierMixin, RiskScoreEstimator):
    """The risk score of `run` as a scikit-learn binary classifier.

    `X` has one row per sample and one column per variant, with the allele counts 0, 1 or 2, and
    NaN or -1 for a missing genotype. The class of `y` that sorts last denotes a case.

    Parameters
    ----------
    $flags

    Attributes
    ----------
    classes_ : numpy.ndarray
        The control label and the case label.
    model_ : Model
        The fitted risk score.
    columns_ : numpy.ndarray
        The column index in `X` of each of `model_.variants`.
    interactions_, main_effects_ : pandas.DataFrame
        The tables of the same names in the result of `run`.

    Examples
    --------
    >>> import amdr_dask
    >>> dataset = amdr_dask.simulate(variants=6, heritability=0.3).dataset
    >>> X = dataset["call_genotype"].sum("ploidy").to_numpy().T
    >>> y = dataset["sample_phenotype"].to_numpy()
    >>> classifier = amdr_dask.AMDRClassifier(order=2).fit(X, y)
    >>> classifier.columns_.tolist(), classifier.score(X, y) > 0.7
    ([2, 3], True)
    """

    def __init__(self, order: Any = DEFAULT_ORDER, **options: Any) -> None:
        self._store_parameters(_FLAGS, options | {"order": order})

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Scan the genotypes `X` for association with the labels `y`, and fit the risk score."""
        features, labels = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        classes, case_status = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise InputError(
                f"y has {len(classes)} class(es). Only binary classification is supported."
            )
        self._fit_score(features, Phenotype.from_case_status(case_status), **self.get_params())
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> Float64Array:
        """Return the risk score minus the cutoff, which is positive for a predicted case."""
        scores = self.risk_score(X)
        # A score equal to the cutoff is a case, and an infinite cutoff must yield finite values.
        finite_cutoff = min(self.model_.cutoff, len(self.model_.terms) + 1)
        return scores - np.nextafter(finite_cutoff, -np.inf)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the predicted label of each row of `X`."""
        is_case = self.decision_function(X) > 0
        return self.classes_[is_case.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
