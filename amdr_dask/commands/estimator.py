"""What the scikit-learn estimators share: parameters, the conversion of `X`, and the score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from amdr_dask.array_types import MISSING_GENOTYPE, Float64Array, GenotypeMatrix
from amdr_dask.commands.searches import run
from amdr_dask.errors import InputError
from amdr_dask.io.allele_counts import convert_counts_to_call_genotype
from amdr_dask.io.samples.stored_phenotypes import add_phenotype_columns
from amdr_dask.settings import Flag, get_command_flags, validate_keywords
from amdr_dask.stats.phenotype import Phenotype

DEFAULT_ORDER = 2
_DEFAULTS = {"order": DEFAULT_ORDER, "top": 20}


def select_run_flags(*names: str) -> list[Flag]:
    """Return the flags `names` of `run`, with the defaults of an estimator."""
    flags = {flag.name: flag for flag in get_command_flags("run")}
    return [
        replace(flags[name], default=_DEFAULTS.get(name, flags[name].default)) for name in names
    ]


class RiskScoreEstimator(BaseEstimator):
    """The base class of `AMDRClassifier` and `AMDRRegressor`."""

    def _store_parameters(self, flags: Sequence[Flag], options: dict[str, Any]) -> None:
        validate_keywords(type(self).__name__, options, flags)
        # scikit-learn requires the values to be stored unchanged; `fit` validates them.
        for flag in flags:
            setattr(self, flag.name, options.get(flag.name, flag.default))

    def _fit_score(self, features: np.ndarray, phenotype: Phenotype, **options: Any) -> None:
        """Call `run` with `options` on the validated `features`, and store its results."""
        variant_ids = self._get_variant_ids()
        call_genotype = convert_counts_to_call_genotype(self._convert_to_genotypes(features))
        # In the form of an imported store, no value is interpreted as a missing-value code.
        columns = add_phenotype_columns(pd.DataFrame(), phenotype, "y", None)
        dataset = xr.Dataset(
            {
                "call_genotype": (("variants", "samples", "ploidy"), call_genotype),
                "variant_id": ("variants", variant_ids.to_numpy(object)),
                **{f"sample_{name}": ("samples", columns[name].to_numpy(str)) for name in columns},
            }
        )
        result = run(dataset, cv=0, **options)
        assert result.model is not None
        self.model_ = result.model
        self.interactions_, self.main_effects_ = result.interactions, result.main_effects
        self.columns_ = np.array(
            [variant_ids.get_loc(variant.id) for variant in self.model_.variants], np.intp
        )

    def risk_score(self, X: ArrayLike) -> Float64Array:
        """Return, for each row of `X`, the number of terms in which it is in a high-risk cell."""
        check_is_fitted(self, "model_")
        features = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        return self.model_.score(self._convert_to_genotypes(features)[self.columns_])

    def _get_variant_ids(self) -> pd.Index:
        """Return the column names of `X` if all are valid variant IDs, or else x0, x1, ..."""
        column_names = pd.Index(getattr(self, "feature_names_in_", [""]))
        if column_names.is_unique and not column_names.isin(["", "."]).any():
            return column_names
        return pd.Index([f"x{i}" for i in range(self.n_features_in_)])

    def _convert_to_genotypes(self, features: np.ndarray) -> GenotypeMatrix:
        """Validate `features[sample, variant]`, and return it as int8[variant, sample]."""
        allele_counts = np.nan_to_num(features, nan=MISSING_GENOTYPE)
        invalid_mask = ~np.isin(allele_counts, (MISSING_GENOTYPE, 0, 1, 2))
        if invalid_mask.any():
            row, column = np.unravel_index(invalid_mask.argmax(), invalid_mask.shape)
            raise InputError(
                f"X has {allele_counts[row, column]} in row {row} of "
                f"{self._get_variant_ids()[int(column)]!r}. Pass unscaled allele counts of 0, 1 "
                "or 2, and NaN or -1 for a missing genotype."
            )
        return allele_counts.T.astype(np.int8, order="C")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags
