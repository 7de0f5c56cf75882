"""The choice of the sample to retain from each set of duplicates."""

import hashlib
import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amdr_dask.array_types import Int64Array
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor
from amdr_dask.io.samples.phenotype_checks import describe_insufficient_data
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.duplicate_detection import find_duplicates

logger = logging.getLogger(__name__)

DUPLICATE_REASON = "duplicate of another sample"
CONFLICT_REASON = "duplicate of a sample with a different phenotype"
_KEEP_REMEDY = "To analyze identical twins or replicates of inbred strains, use --keep-duplicates."


def exclude_duplicates(
    executor: Executor,
    store: GenotypeStore,
    variant_indices: Int64Array,
    samples: SampleTable,
    missing_counts: NDArray[np.integer],
) -> SampleTable:
    """Return `samples` with one sample per set of duplicates: the lowest in `missing_counts`.

    A hash of the ID breaks ties. It alone selects among duplicates whose phenotypes differ,
    because both the file order and the call rate can depend on the phenotype.
    """
    group_labels = find_duplicates(
        executor, store, variant_indices, samples.store_indices, missing_counts
    )
    if group_labels is None:
        logger.info("The variants do not suffice to distinguish duplicates from distinct samples.")
        return samples
    if group_labels.max() + 1 == len(group_labels):
        return samples
    phenotype = samples.phenotype
    phenotype_table = pd.DataFrame({"value": phenotype.values, "time": phenotype.times})
    has_conflict = (
        (phenotype_table.groupby(group_labels).transform("nunique") > 1).any(axis=1).to_numpy()
    )
    id_hashes = [hashlib.sha256(str(sample_id).encode()).digest() for sample_id in samples.ids]
    order = np.lexsort((np.array(id_hashes), np.where(has_conflict, 0, missing_counts)))
    is_redundant = np.ones(len(order), bool)
    is_redundant[order[np.unique(group_labels[order], return_index=True)[1]]] = False
    if problem := describe_insufficient_data(phenotype[~is_redundant]):
        separator = " as" if phenotype.is_binary else ", without the"
        raise InputError(
            f"{problem.capitalize()}{separator} duplicates of other samples. {_KEEP_REMEDY}"
        )
    conflict_mask = is_redundant & has_conflict
    logger.warning(
        f"{is_redundant.sum():,} samples are excluded as duplicates, {conflict_mask.sum():,} of "
        f"them from sets whose phenotypes differ. One sample of each set is kept. {_KEEP_REMEDY}"
    )
    samples = samples.exclude_samples(conflict_mask, CONFLICT_REASON)
    return samples.exclude_samples(is_redundant[~conflict_mask], DUPLICATE_REASON)
