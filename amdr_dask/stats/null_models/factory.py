"""Selects the null model of a phenotype type, and fits it."""

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.null_models.residual import ResidualNullModel
from amdr_dask.stats.null_models.strata import assign_strata
from amdr_dask.stats.null_models.stratified import StratifiedNullModel
from amdr_dask.stats.phenotype import Phenotype


def fit_null_model(
    phenotype: Phenotype, covariates: pd.DataFrame, training_mask: BoolArray | None = None
) -> NullModel:
    """Fit the null model to the samples in `training_mask`, which defaults to all samples."""
    if training_mask is None:
        training_mask = np.ones(len(phenotype), bool)
    if not phenotype.is_binary:
        return ResidualNullModel.fit_phenotype(phenotype, covariates, training_mask)
    strata = assign_strata(covariates, phenotype.case_status, training_mask)
    return StratifiedNullModel(phenotype.case_status, strata, training_mask)
