"""Normalization of sample IDs and of the fields of variants."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from amdr_dask.errors import InputError
from amdr_dask.io.chromosomes import decode_chromosomes, map_chromosomes, normalize_chromosome_name
from amdr_dask.settings import MAX_SAMPLES, MAX_VARIANTS

VARIANT_FIELDS = ["id", "chrom", "pos", "allele_0", "allele_1"]
# The ID before renaming, the chromosome before PLINK's codes are decoded, and the names of the
# failed VCF filters ("" for PASS or ".").
SOURCE_FIELDS = ["source_id", "source_chrom", "filter"]
VARIANT_ID_COLUMN_NAMES = (
    *("snp", "rsid", "id", "variant", "variantid", "snpid", "marker", "markername", "markerid"),
    *("snpname", "snps", "rs", "rsids", "rsnumber"),
)
FAM_FIELDS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def format_examples(values: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `values`, quoted, and the number of remaining values."""
    items = values.tolist() if isinstance(values, pd.Series) else list(values)
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(repr(str(item)[:60]) for item in items[:max_count]) + suffix


def fold_name(name: str) -> str:
    """Return `name` in a form that is independent of letter case and Unicode composition."""
    return unicodedata.normalize("NFC", name.casefold())


def check_dimensions(origin: object, *, sample_count: int = 1, variant_count: int = 1) -> None:
    """Raise `InputError` if `sample_count` or `variant_count` is 0 or exceeds its limit."""
    for count, limit, dimension in (
        (sample_count, MAX_SAMPLES, "samples"),
        (variant_count, MAX_VARIANTS, "variants"),
    ):
        if count == 0:
            raise InputError(
                f"{origin} contains no {dimension}. Check the path, and that the file is not "
                "truncated."
            )
        if count > limit:
            raise InputError(
                f"{origin} contains at least {count:,} {dimension}, and the limit is {limit:,}. "
                "Create a subset, for example with plink2 --keep or --extract."
            )


def _normalize_chromosomes(variants: pd.DataFrame, autosome_count: int | None) -> None:
    """Set `chrom` and `source_chrom` in place, as `normalize_variants` describes."""
    is_decoded = "source_chrom" in variants
    source_names = map_chromosomes(
        normalize_chromosome_name, variants["source_chrom" if is_decoded else "chrom"]
    )
    if is_decoded and autosome_count is None:
        variants["chrom"] = map_chromosomes(normalize_chromosome_name, variants["chrom"])
    else:
        variants["chrom"] = decode_chromosomes(source_names, autosome_count)
    variants["source_chrom"] = source_names


def normalize_variants(
    raw_variants: pd.DataFrame, autosome_count: int | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return `raw_variants` with canonical fields and unique IDs, and the notes to log.

    The `SOURCE_FIELDS` are optional in `raw_variants`. If `source_chrom` is present, numbers in
    `chrom` are autosomes; otherwise they may be PLINK's codes. `autosome_count` (--chr-set)
    overrides both. A negative position becomes -1.
    """
    variants = raw_variants.filter(VARIANT_FIELDS + SOURCE_FIELDS).reset_index(drop=True)
    _normalize_chromosomes(variants, autosome_count)
    if "source_id" not in variants:
        variants["source_id"] = variants["id"]
    elif autosome_count is not None:
        # A generated ID contains the chromosome name, so it is generated again.
        is_relabeled = variants["chrom"] != raw_variants["chrom"].to_numpy()
        variants.loc[is_relabeled & (variants["id"] != variants["source_id"]), "id"] = "."
    if "filter" not in variants:
        variants["filter"] = ""
    positions = variants["pos"].astype(np.int64)
    # In VCF Zarr, -1 is the missing value.
    variants["pos"] = 0 if (positions == -1).all() else positions.clip(lower=-1)
    for field in "allele_0", "allele_1":
        variants[field] = variants[field].mask(variants[field].isin(["0", "."]), "")
    notes = []
    multiallelic_mask = variants["allele_1"].str.contains(",", regex=False)
    if multiallelic_mask.any():
        notes.append(
            f"{multiallelic_mask.sum():,} variants have more than two alleles, and are coded as "
            "the major allele versus all other alleles: "
            f"{format_examples(variants['id'][multiallelic_mask])}"
        )
    rename_mask = variants["id"].isin(["", "."]) | variants["id"].duplicated(keep=False)
    if rename_mask.any():
        variants.loc[rename_mask, "id"] = _generate_variant_ids(
            variants[rename_mask], set(variants["id"][~rename_mask])
        )
        notes.append(
            f"{rename_mask.sum():,} variants had a missing or duplicate ID, and were renamed: "
            f"{format_examples(variants['id'][rename_mask])}"
        )
    return variants[VARIANT_FIELDS + SOURCE_FIELDS], notes


def _generate_variant_ids(variants: pd.DataFrame, used_ids: set[str]) -> list[str]:
    """Return a unique ID for each row of `variants`, and add each to `used_ids`."""
    variant_ids = []
    duplicate_counts: dict[str, int] = {}
    columns = (variants[field].tolist() for field in VARIANT_FIELDS)
    for original_id, chromosome, position, *alleles in zip(*columns, strict=True):
        if position > 0:
            base_id = ":".join([chromosome, str(position), *alleles])
        else:
            base_id = original_id.strip(".") or "variant"
        variant_id = base_id
        while variant_id in used_ids:
            duplicate_counts[base_id] = duplicate_counts.get(base_id, 1) + 1
            variant_id = f"{base_id}_{duplicate_counts[base_id]}"
        used_ids.add(variant_id)
        variant_ids.append(variant_id)
    return variant_ids


def build_sample_ids(samples: pd.DataFrame, origin: object) -> np.ndarray:
    """Return a unique ID for each of `samples`: the IID, or FID_IID if IIDs are not unique."""
    sample_ids = samples["iid"]
    if not sample_ids.is_unique and samples["fid"].nunique() > 1:
        sample_ids = samples["fid"] + "_" + sample_ids
    if not sample_ids.is_unique:
        duplicate_ids = sample_ids[sample_ids.duplicated()].unique()
        raise InputError(
            f"{origin} has the same ID for more than one sample: "
            f"{format_examples(duplicate_ids)}. Assign a unique ID to each sample."
        )
    return sample_ids.to_numpy(dtype=object)
