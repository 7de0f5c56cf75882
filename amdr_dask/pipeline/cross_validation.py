"""The assignment of a study's samples to cross-validation folds."""

import numpy as np

from amdr_dask.array_types import BoolArray
from amdr_dask.errors import InputError
from amdr_dask.pipeline.study import StudyData
from amdr_dask.settings import AnalysisOptions
from amdr_dask.stats.null_models.factory import fit_null_model
from amdr_dask.stats.null_models.protocol import NullModel
from amdr_dask.stats.phenotype import PhenotypeType
from amdr_dask.stats.resampling import assign_folds

MIN_FOLD_SIZE = 3
"""A correlation in fewer held-out samples is 1 or -1."""


def assign_held_out_masks(study: StudyData, options: AnalysisOptions) -> BoolArray | None:
    """Return the `[fold, sample]` masks of `--cv`, or None if it is 0."""
    if not options.cv:
        return None
    phenotype = study.samples.phenotype
    if phenotype.type is PhenotypeType.QUANTITATIVE:
        classes, available_count = phenotype.case_status, len(phenotype) // MIN_FOLD_SIZE
        requirement = f"{options.cv * MIN_FOLD_SIZE} samples, but there are {len(phenotype)}"
    elif phenotype.type is PhenotypeType.SURVIVAL:
        classes = phenotype.values.astype(np.int8)
        available_count = classes.sum()
        requirement = f"{options.cv} events, but there are {available_count}"
    else:
        classes = phenotype.case_status
        available_count = np.bincount(classes).min()
        requirement = f"{options.cv} cases and {options.cv} controls, but one class has only "
        requirement += str(available_count)
    if options.cv > available_count:
        raise InputError(f"--cv {options.cv} requires {requirement}. Use fewer folds, or --cv 0.")
    return assign_folds(classes, options.cv, options.seed)


def fit_training_null_models(study: StudyData, options: AnalysisOptions) -> list[NullModel]:
    """Return the null model of the full data, and then that of each fold's training set."""
    held_out_masks, samples = assign_held_out_masks(study, options), study.samples
    fold_models = [
        fit_null_model(samples.phenotype, samples.covariates, ~held_out_mask)
        for held_out_mask in (() if held_out_masks is None else held_out_masks)
    ]
    return [study.null_model, *fold_models]
