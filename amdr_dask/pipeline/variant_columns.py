"""The output columns that identify a row's variants, for every method."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amdr_dask.array_types import Float64Array, Int64Array
from amdr_dask.pipeline.study import StudyData


def build_variant_columns(
    study: StudyData,
    variant_indices: Int64Array,
    max_order: int,
    field: str = "id",
    prefix: str = "variant",
) -> dict[str, Any]:
    """Return columns `<prefix>_1` to `<prefix>_<max_order>` of `field`, with NA where missing."""
    order, columns = variant_indices.shape[1], {}
    for index in range(max_order):
        values = study.variants[field].iloc[variant_indices[:, min(index, order - 1)]]
        if field == "genes":
            values = values.map(",".join).astype("str")
        missing_value, dtype = (0, "Int64") if field == "pos" else ("", object)
        is_present = (values != missing_value) & (index < order)
        values = values.astype(dtype).where(is_present, None)
        columns[f"{prefix}_{index + 1}"] = values.reset_index(drop=True)
    return columns


def build_position_columns(
    study: StudyData, variant_indices: Int64Array, max_order: int
) -> dict[str, Any]:
    """Return the chromosome, position and gene columns, grouped by variant."""
    prefixes = {"chrom": "chrom", "pos": "pos", "genes": "gene"}
    field_columns = [
        build_variant_columns(study, variant_indices, max_order, field, prefix).items()
        for field, prefix in prefixes.items()
        if field in study.variants
    ]
    return dict(column for columns in zip(*field_columns, strict=True) for column in columns)


def _select_coded_alleles(
    study: StudyData, variant_indices: Int64Array
) -> tuple[NDArray[Any], ...]:
    """Return the allele that `beta` counts, and whether it is the store's `allele_0`.

    It is the minor allele, unless the input has no allele names to say which that is.
    """
    allele_0, allele_1, frequencies = (
        study.variants[field].to_numpy()[variant_indices]
        for field in ("allele_0", "allele_1", "frequency")
    )
    is_flipped = (frequencies > 0.5) & (allele_0 != "")
    return np.where(is_flipped, allele_0, allele_1), is_flipped


def compute_coefficient_signs(study: StudyData, variant_indices: Int64Array) -> Float64Array:
    """Return the factor that converts each row's coefficient to the alleles of its output.

    It is NaN if the row has a factor with three levels, which have no order.
    """
    signs = np.where(_select_coded_alleles(study, variant_indices)[1], -1.0, 1.0)
    level_counts = np.vectorize(len, otypes=[int])(
        study.variants["levels"].to_numpy()[variant_indices]
    )
    return np.where(level_counts > 2, np.nan, signs).prod(1)


def build_allele_columns(
    study: StudyData, variant_indices: Int64Array, max_order: int
) -> dict[str, Any]:
    """Return the columns `allele_<i>` and `maf_<i>`, with NA for a factor or an absent variant."""
    padding = (0, 0), (0, max_order - variant_indices.shape[1])
    alleles = _select_coded_alleles(study, variant_indices)[0].astype(object)
    alleles = np.pad(alleles, padding, constant_values="")
    frequencies = study.variants["frequency"].to_numpy()[variant_indices]
    minor_frequencies = np.where(
        study.genome_map.is_factor[variant_indices],
        np.nan,
        np.minimum(frequencies, 1 - frequencies),
    )
    minor_frequencies = np.pad(minor_frequencies, padding, constant_values=np.nan)
    return {
        **{
            f"allele_{i}": pd.Series(column, dtype=object).where(column != "", None)
            for i, column in enumerate(alleles.T, 1)
        },
        **{f"maf_{i}": column for i, column in enumerate(minor_frequencies.T, 1)},
    }


def compute_min_distance(study: StudyData, variant_indices: Int64Array) -> "pd.Series[Any]":
    """Return each row's minimum distance between two variants on one chromosome, or NA."""
    chromosomes = study.variants["chrom"].to_numpy()[variant_indices]
    positions = study.variants["pos"].to_numpy()[variant_indices]
    first, second = np.triu_indices(variant_indices.shape[1], 1)
    is_mapped = (positions > 0) & (chromosomes != "")
    is_comparable = (
        (chromosomes[:, first] == chromosomes[:, second])
        & is_mapped[:, first]
        & is_mapped[:, second]
    )
    distances = np.where(is_comparable, np.abs(positions[:, first] - positions[:, second]), np.inf)
    min_distances = distances.min(1, initial=np.inf)
    return pd.Series(min_distances).where(np.isfinite(min_distances)).astype("Int64")
