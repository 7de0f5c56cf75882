"""Selection of the variants of an analysis by ID, by chromosome and by the input's own flags."""

import logging
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from amdr_dask.array_types import BoolArray, Int64Array
from amdr_dask.errors import InputError
from amdr_dask.io.chromosomes import (
    HUMAN_AUTOSOME_COUNT,
    allows_human_codes,
    classify_chromosome,
    decode_chromosomes,
    decode_plink_chromosome,
    map_chromosomes,
    normalize_chromosome_name,
)
from amdr_dask.io.delimited_text import is_empty_list
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants.lists import read_variant_list
from amdr_dask.settings import InputOptions

logger = logging.getLogger(__name__)

NON_AUTOSOMES = ("X", "Y", "MT")
NON_AUTOSOME_REASON = "on X, Y or MT, which require --chr"
FILTER_REASON = "FILTER is not PASS, which requires --keep-filtered"
NEGATIVE_POSITION_REASON = "negative position"


class VariantSelection(NamedTuple):
    """The result of `select_variants`."""

    variant_indices: Int64Array  # Ascending.
    exclusion_reasons: np.ndarray  # One string per store variant; "" if it is selected.


def classify_chromosomes(store: GenotypeStore, input_options: InputOptions) -> np.ndarray:
    """Return "autosome", "X", "Y", "MT", "XY" or "unknown" for each variant of `store`.

    Chromosome 23 is "unknown" if it can be either an autosome or the human X chromosome.
    """
    chromosomes = store.variants["chrom"]
    if input_options.chr_set is not None:
        chromosomes = decode_chromosomes(store.variants["source_chrom"], input_options.chr_set)
    classes = map_chromosomes(classify_chromosome, chromosomes)
    if input_options.chr_set is None and allows_human_codes(chromosomes):
        classes[np.asarray(chromosomes) == str(HUMAN_AUTOSOME_COUNT + 1)] = "unknown"
    return classes


def find_flagged_variants(
    variants: pd.DataFrame, input_options: InputOptions
) -> dict[str, BoolArray]:
    """Return, by reason, the mask of the `variants` that the input itself marks as unusable."""
    masks = {NEGATIVE_POSITION_REASON: variants["pos"].to_numpy() < 0}
    if not input_options.keep_filtered:
        masks[FILTER_REASON] = variants["filter"].to_numpy() != ""
    return masks


def select_variants(
    store: GenotypeStore, input_options: InputOptions, autosomes_only: bool = True
) -> VariantSelection:
    """Apply --extract, --exclude, --chr and `find_flagged_variants` to the variants of `store`.

    With `autosomes_only`, variants on `NON_AUTOSOMES` are selected only if --chr lists them.
    """
    variants = store.variants
    chromosomes = variants["chrom"]
    variant_indices = np.arange(len(variants))
    selection_mask = np.ones(len(variants), bool)
    exclusion_reasons = np.full(len(variants), "", dtype=object)
    exclusion_summaries = []

    def exclude_variants(mask: BoolArray, reason: str) -> None:
        exclusion_mask = selection_mask & mask
        if excluded_count := int(exclusion_mask.sum()):
            exclusion_summaries.append(f"{excluded_count:,} {reason}")
            logger.info(f"{excluded_count:,} variants excluded: {reason}")
        exclusion_reasons[exclusion_mask] = reason
        selection_mask[exclusion_mask] = False

    if input_options.extract:
        extract_indices = read_variant_list(input_options.extract, variants)
        exclude_variants(~np.isin(variant_indices, extract_indices), "not in --extract")
    if input_options.exclude and not is_empty_list(input_options.exclude):
        exclude_indices = read_variant_list(input_options.exclude, variants)
        exclude_variants(np.isin(variant_indices, exclude_indices), "in --exclude")
    if input_options.chr:
        names = _resolve_chromosomes(input_options, list(chromosomes.unique()), store.origin)
        exclude_variants(~chromosomes.isin(names).to_numpy(), "not on --chr")
    elif autosomes_only:
        classes = pd.Series(classify_chromosomes(store, input_options))
        exclude_variants(classes.isin(NON_AUTOSOMES).to_numpy(), NON_AUTOSOME_REASON)
    for reason, mask in find_flagged_variants(variants, input_options).items():
        exclude_variants(mask, reason)
    if input_options.chr_set is None:
        _log_decoded_chromosomes(variants, store.origin)
    if not selection_mask.any():
        raise InputError(
            f"No variant of {store.origin} remains: {'; '.join(exclusion_summaries)}. "
            "Relax those filters."
        )
    return VariantSelection(np.flatnonzero(selection_mask), exclusion_reasons)


def _log_decoded_chromosomes(variants: pd.DataFrame, origin: str) -> None:
    """Log a warning if numeric chromosome names were read as PLINK's human codes."""
    names = variants.loc[variants["chrom"] != variants["source_chrom"], ["source_chrom", "chrom"]]
    descriptions = [
        f"{code} as {name}"
        for code, name in names.drop_duplicates().to_numpy()
        if decode_plink_chromosome(code) == name
    ]
    if descriptions:
        logger.warning(
            f"{origin}: chromosome codes are read as in PLINK: {', '.join(descriptions)}. For a "
            "species other than human, pass the number of autosomes to --chr-set."
        )


def _resolve_chromosomes(
    input_options: InputOptions, store_chromosomes: list[str], origin: str
) -> list[str]:
    """Return the canonical chromosome names for --chr, with ranges expanded."""
    flag_values = input_options.chr
    autosome_count = input_options.chr_set or HUMAN_AUTOSOME_COUNT
    names: list[str] = []
    for token in re.split(r"[,\s]+", " ".join(map(str, flag_values)).strip(", ")):
        if range_match := re.fullmatch(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", token, re.I):
            names += map(str, range(int(range_match[1]), int(range_match[2]) + 1))
        else:
            names.append(token)
    names = [
        name if name in store_chromosomes else decode_plink_chromosome(name, autosome_count)
        for name in map(normalize_chromosome_name, names)
    ]
    absent_names = [name for name in names if name not in store_chromosomes]
    if len(absent_names) == len(names):
        detail = (
            f"only on {format_examples(store_chromosomes, 30)}"
            if any(store_chromosomes)
            else "and has no chromosome names"
        )
        raise InputError(
            f"--chr {','.join(flag_values)}: {origin} has no variant on those chromosomes, "
            f"{detail}. Correct --chr."
        )
    if absent_names:
        logger.warning(f"--chr: {origin} has no variant on {format_examples(absent_names, 30)}")
    return names
