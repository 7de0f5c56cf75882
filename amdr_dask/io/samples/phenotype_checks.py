"""Checks that the selected samples and the covariates leave a phenotype that can be analyzed."""

import numpy as np
import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

MIN_SAMPLE_COUNT = 20  # of a quantitative or survival phenotype
MIN_EVENT_COUNT = 10
_MAX_RANK_CORRELATION = 0.999  # above which a covariate is the phenotype in other units


def format_phenotype_counts(phenotype: Phenotype) -> str:
    """Return the numbers of cases and controls, of events and censored times, or of values."""
    if phenotype.type is PhenotypeType.QUANTITATIVE:
        return f"{(~phenotype.missing_mask).sum():,} measurements"
    one_count, zero_count = ((phenotype.values == value).sum() for value in (1, 0))
    if phenotype.is_binary:
        return f"{one_count:,} cases, {zero_count:,} controls"
    return f"{one_count:,} events, {zero_count:,} censored"


def describe_insufficient_data(phenotype: Phenotype) -> str | None:
    """Return the reason why the non-missing values of `phenotype` cannot be analyzed, if any."""
    phenotype = phenotype[~phenotype.missing_mask]
    if phenotype.is_binary:
        return "all cases or all controls are excluded" if _is_constant(phenotype.values) else None
    if phenotype.times is not None and (event_count := phenotype.values.sum()) < MIN_EVENT_COUNT:
        return f"{event_count:,.0f} events remain, and at least {MIN_EVENT_COUNT} are required"
    if len(phenotype) < MIN_SAMPLE_COUNT:
        return f"{len(phenotype):,} samples remain, and at least {MIN_SAMPLE_COUNT} are required"
    label, values = (
        ("value", phenotype.values) if phenotype.times is None else ("time", phenotype.times)
    )
    return f"only the {label} {values[0]:.15g} remains" if _is_constant(values) else None


def check_complete_separation(label: str, values: pd.Series, phenotype: Phenotype) -> None:
    """Raise `InputError` if the covariate or factor `values` determine `phenotype`."""
    if reason := _describe_separation(values, phenotype):
        raise InputError(
            f"{label} determines the phenotype: {reason}. "
            "Exclude it by listing the other columns in --covar-name or --factors."
        )


def check_exposure(source_location: str, values: pd.Series, phenotype: Phenotype) -> None:
    """Raise `InputError` if the exposure `values` are constant or determine `phenotype`."""
    if values.nunique() < 2:
        problem = f"has only the value {values.iloc[0]!r} in the selected samples"
    elif reason := _describe_separation(values, phenotype):
        problem = f"determines the phenotype: {reason}"
    else:
        return
    raise InputError(f"{source_location} {problem}. Specify another column with --interaction.")


def _describe_separation(values: pd.Series, phenotype: Phenotype) -> str | None:
    if phenotype.is_binary:
        responses = {"both cases and controls": phenotype.values}
    elif phenotype.times is None:
        responses = {"different measurements": phenotype.values}
    else:
        responses = {
            "both events and censored samples": phenotype.values,
            "different survival times": phenotype.times,
        }
    if values.nunique() < 2:
        return None
    for description, response in responses.items():
        if _is_constant(response):
            continue
        if values.dtype == "category":
            if pd.Series(response).groupby(values, observed=True).nunique().max() == 1:
                return f"none of its levels has {description}"
        elif abs(values.rank().corr(pd.Series(response).rank())) > _MAX_RANK_CORRELATION:
            return f"their rank correlation exceeds {_MAX_RANK_CORRELATION}"
    return None


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[:1]).all())
