"""Reads the variants of --condition as categorical covariates."""

from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants.lists import read_variant_names

MAX_CONDITIONED_VARIANTS = 100


def read_conditioned_genotypes(
    condition: tuple[str, ...] | Path, store: GenotypeStore, sample_indices: Int64Array
) -> pd.DataFrame:
    """Return a column for each variant that `condition` names or lists, by variant ID.

    A variant need not pass the filters. A missing genotype is a category of its own.
    """
    variants = store.variants
    names = read_variant_names(condition, variants) if isinstance(condition, Path) else condition
    id_columns = variants.filter(["id", "source_id"])
    known_names = set(id_columns.to_numpy().ravel().tolist())
    if unknown_names := [name for name in names if name not in known_names]:
        raise InputError(
            f"--condition: {store.origin} has no variant {format_examples(unknown_names)}. Its "
            f"variant IDs include {format_examples(variants['id'].head(3))}. Specify such IDs, "
            "or the path of an existing file that lists them."
        )
    variant_indices = np.flatnonzero(id_columns.isin(names).any(axis=1))
    if not 0 < len(variant_indices) <= MAX_CONDITIONED_VARIANTS:
        raise InputError(
            f"--condition must name between 1 and {MAX_CONDITIONED_VARIANTS} variants; "
            f"got {len(variant_indices):,}."
        )
    genotypes = store.read_genotypes(variant_indices, sample_indices)
    columns = variants["id"].iloc[variant_indices].tolist()
    return pd.DataFrame(genotypes.T, columns=columns).astype("category")
