"""The null model of `--interaction`, and the columns that multiply a variant's allele count."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from amdr_dask.array_types import BoolArray, Float64Array, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType
from amdr_dask.stats.regression.design import (
    MAX_REFITTED_LEVEL_COUNT,
    CovariateTerms,
    NullDesign,
    encode_covariate,
    fit_covariate_design,
    standardize_values,
)
from amdr_dask.stats.regression.refit import MIN_CONFOUNDING_STATISTIC

MIN_OBSERVATIONS_PER_PRODUCT = 10
MAX_OPTIONAL_PRODUCT_P_VALUE = 0.05
"""With fewer observations per column, a covariate's product enters only below this p-value."""
MAX_CONFOUNDER_COLUMN_COUNT = 8
"""A confounder with more columns is replaced by the exposure's mean in each of its levels."""
VARIANCE_GROUP_COUNT = 5
"""The number of quantile ranges of a continuous exposure that have their own variance."""


@dataclass(frozen=True)
class ExposureModel:
    """The fitted null model. The first axis of each array is the sample."""

    design: NullDesign
    covariate_terms: CovariateTerms
    linear_terms: Float64Array
    """The intercept, the covariates and the exposure, without splines and products."""
    confounders: Float64Array
    """The standardized columns of the covariates that correlate with the exposure."""
    confounder_names: list[str]
    exposure_terms: Float64Array
    """The standardized exposure, or the indicators of all its levels but the first."""
    exposure_scale: float
    """The number of exposure units in one unit of `exposure_terms`."""
    exposure_p_value: float
    """Of the exposure's main effect, given the covariates."""
    levels: list[str] | None
    """None for a continuous exposure."""
    groups: Int64Array
    """The index in `levels`, or the quantile range of a continuous exposure."""

    @classmethod
    def fit_phenotype(cls, phenotype: Phenotype, columns: pd.DataFrame, exposure_name: str) -> Self:
        """Fit the covariates and the exposure, which are `columns`, and then their products."""
        exposure, covariates = columns[exposure_name], columns.drop(columns=exposure_name)
        levels, groups = _assign_groups(exposure)
        # Of two collinear columns the later one is excluded, so the exposure comes last.
        design, terms = fit_covariate_design(covariates.join(exposure), phenotype)
        if exposure_name in terms.collinear:
            raise InputError(
                f"--interaction {exposure_name} is constant or determined by the covariates "
                f"({', '.join(covariates) or 'none'}) in the {len(phenotype):,} analyzed samples. "
                "Remove the covariate that duplicates it, or select another exposure."
            )
        blocks = {
            str(name): encode_covariate(column)
            for name, column in covariates.items()
            if name not in terms.collinear
        }
        exposure_terms, intercept = encode_covariate(exposure), design.blocks[0]
        covariate_design = NullDesign.fit_blocks(phenotype, [intercept, *blocks.values()])
        if levels is None:
            # The product with a variant that correlates with the exposure resembles its square.
            design = design.add_block(standardize_values(exposure_terms**2))
            multipliers = [(exposure_terms, np.ones(len(groups), bool))]
        else:
            masks = np.delete(groups == np.c_[: len(levels)], np.bincount(groups).argmax(), 0)
            multipliers = [(mask[:, None] * 1.0, mask) for mask in masks]
        design = _add_covariate_products(design, list(blocks.values()), multipliers)
        if not (design.fit.has_converged and np.isfinite(design.fit.variances).all()):
            raise InputError(
                f"The model of --interaction {exposure_name} and the covariates does not converge "
                f"in the {len(phenotype):,} analyzed samples. Use fewer covariates, or merge or "
                "transform the values of the exposure."
            )
        confounders = _select_confounders(blocks, exposure_terms)
        return cls(
            design,
            terms,
            np.hstack([intercept, *blocks.values(), exposure_terms]),
            standardize_values(np.hstack([intercept[:, :0], *confounders.values()])),
            list(confounders),
            exposure_terms,
            float(exposure.std(ddof=0)) if levels is None else 1.0,
            covariate_design.compute_block_p_value(exposure_terms),
            levels,
            groups,
        )

    @property
    def is_linear(self) -> bool:
        """Whether the phenotype is quantitative."""
        return self.design.phenotype.type is PhenotypeType.QUANTITATIVE

    def build_multipliers(self) -> Float64Array:
        """Return the columns that multiply the allele count: 1, the confounders, the exposure."""
        return np.hstack([self.linear_terms[:, :1], self.confounders, self.exposure_terms])


def _assign_groups(exposure: pd.Series) -> tuple[list[str] | None, Int64Array]:
    """Return `ExposureModel.levels` and `ExposureModel.groups`."""
    if exposure.dtype != "category":
        values = exposure.to_numpy(float)
        quantiles = np.arange(1, VARIANCE_GROUP_COUNT) / VARIANCE_GROUP_COUNT
        return None, np.searchsorted(np.quantile(values, quantiles), values)
    exposure = exposure.cat.remove_unused_categories()
    levels = list(map(str, exposure.cat.categories))
    if len(levels) > MAX_REFITTED_LEVEL_COUNT:
        raise InputError(
            f"--interaction {exposure.name} has {len(levels):,} levels; the limit is "
            f"{MAX_REFITTED_LEVEL_COUNT}. Merge levels, or use a continuous exposure."
        )
    return levels, exposure.cat.codes.to_numpy(np.int64)


def _add_covariate_products(
    design: NullDesign,
    blocks: list[Float64Array],
    multipliers: list[tuple[Float64Array, BoolArray]],
) -> NullDesign:
    """Add each of `blocks` times each multiplier, a column with the mask of its samples.

    An exposure effect that depends on a covariate imitates an interaction with any variant that
    correlates with that covariate. Too many products would overfit a small level or a rare outcome.
    """
    min_observations = MIN_OBSERVATIONS_PER_PRODUCT * sum(block.shape[1] for block in blocks)
    required_products, optional_products = [], []
    for multiplier, mask in multipliers:
        products = [block * multiplier for block in blocks]
        if design.phenotype[mask].observation_count >= min_observations:
            required_products += products
        else:
            optional_products += products
    if required_products:
        all_blocks = [*design.blocks, *required_products]
        design = design.fit_blocks(design.phenotype, all_blocks, design.fit.predictor)
    for product in optional_products:
        if design.compute_block_p_value(product) < MAX_OPTIONAL_PRODUCT_P_VALUE:
            design = design.add_block(product)
    return design


def _select_confounders(
    blocks: dict[str, Float64Array], exposure_terms: Float64Array
) -> dict[str, Float64Array]:
    """Return the columns of those `blocks` that correlate with the exposure.

    A variant effect that depends on such a covariate imitates an interaction with the exposure.
    """
    confounders = {}
    exposure_basis = np.linalg.qr(standardize_values(exposure_terms))[0]
    sample_count, term_count = exposure_basis.shape
    for name, block in blocks.items():
        centered = standardize_values(block)
        fitted = centered @ np.linalg.lstsq(centered.T @ centered, centered.T @ exposure_basis)[0]
        # For one column on each side, the statistic is n·r².
        p_value = chdtrc(block.shape[1] * term_count, sample_count * np.square(fitted).sum())
        if p_value < chdtrc(1, MIN_CONFOUNDING_STATISTIC):
            is_wide = block.shape[1] > max(MAX_CONFOUNDER_COLUMN_COUNT, term_count)
            confounders[name] = fitted if is_wide else block
    return confounders
