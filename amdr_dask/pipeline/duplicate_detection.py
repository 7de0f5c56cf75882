"""The phases that find duplicate samples, in time linear in the sample count."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from amdr_dask.array_types import GenotypeMatrix, Int64Array, NamedArrays
from amdr_dask.execution.phase import Executor, Phase, concatenate_arrays, map_rows
from amdr_dask.io.genotype_subset import count_row_genotypes
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.variant_phase import map_variants
from amdr_dask.ranges import select_evenly_spaced, split_by_chunk, split_range
from amdr_dask.stats.population import duplicates
from amdr_dask.stats.population import fingerprints as fingerprinting
from amdr_dask.stats.population.fingerprints import WORD_SIZE, Fingerprints

MIN_VARIANT_COUNT = 16
MAX_REFERENCE_COUNT = 256
MIN_CHUNK_COUNT = 16
CANDIDATE_VARIANT_COUNT = 8192
_BIN_COUNT = 1024
_PAIRS_PER_TASK = 1 << 18
_RELATIVE_PAIR_COUNT = 1 << 22
_MAX_MATCHING_RELATIVE_FRACTION = 0.2
_MIN_REGION_PANEL_SIZE = 200
_MAX_REGION_SPAN = 30_000_000
_MAX_REGION_VARIANT_COUNT = 10_000
_TITLE = "Finding duplicate samples"


def find_duplicates(
    executor: Executor,
    store: GenotypeStore,
    variant_indices: Int64Array,
    sample_indices: Int64Array,
    missing_counts: NDArray[np.integer],
) -> Int64Array | None:
    """Return consecutive labels that duplicates share, or None if the variants do not suffice."""
    sample_count = len(sample_indices)
    if len(variant_indices) < MIN_VARIANT_COUNT:
        return None
    # The references are a fixed random subset of the samples with the higher call rates.
    eligible_indices = np.flatnonzero(missing_counts <= np.quantile(missing_counts, 0.75))
    references = np.sort(
        np.random.default_rng(0).permutation(eligible_indices)[:MAX_REFERENCE_COUNT]
    )
    panel, reference_genotypes = _select_panel(
        executor, store, variant_indices, sample_indices, references
    )
    if len(panel) < MIN_VARIANT_COUNT:
        return None
    fingerprints = _read_fingerprints(executor, store, panel, sample_indices)
    if not duplicates.can_identify_samples(fingerprints, references):
        return None

    pairs = _find_matching_pairs(executor, fingerprints, len(panel))
    if not len(pairs):
        return np.arange(sample_count)
    evaluation = map_rows(
        executor,
        "duplicates-test",
        _TITLE,
        partial(duplicates.evaluate_pairs, fingerprints, references),
        {"pairs": pairs},
        seconds_per_row=3e-5,
        max_rows_per_task=_PAIRS_PER_TASK // MAX_REFERENCE_COUNT,
    )
    is_accepted = duplicates.accept_pairs(evaluation["chance_counts"])
    if not is_accepted.any():
        return np.arange(sample_count)
    variants = store.variants.iloc[variant_indices]
    is_short_span = _is_short_span(variants)
    # The background count is not subtracted where that would underestimate the matching relatives:
    # with LD, where it includes haplotype matches with genotyping errors, and in one region with
    # few variants, where the distances of siblings overlap those of unrelated samples.
    is_single_region = variants["chrom"].nunique() == 1 and variants["pos"].nunique() > 1
    is_minority = 2 * len(np.unique(pairs[is_accepted])) < sample_count
    may_underestimate_siblings = (
        is_single_region and is_minority and len(panel) < _MIN_REGION_PANEL_SIZE
    )
    subtract_background = not (
        may_underestimate_siblings or duplicates.detect_ld(reference_genotypes)
    )
    duplicate_pairs = duplicates.match_doubled_cohort(
        pairs, evaluation["distances"], is_accepted, sample_count
    )
    if not _may_be_relatives(
        executor, fingerprints, pairs[is_accepted], is_short_span, subtract_background
    ):
        duplicate_pairs = np.vstack([duplicate_pairs, pairs[is_accepted]])
    return duplicates.group_samples(duplicate_pairs, sample_count) if len(duplicate_pairs) else None


def _is_short_span(variants: pd.DataFrame) -> bool:
    """Return whether `variants` may be so close that siblings inherit them without a crossover."""
    positions = variants.groupby("chrom", observed=True)["pos"]
    span = (positions.max() - positions.min()).sum()
    return bool(span <= _MAX_REGION_SPAN if span else len(variants) <= _MAX_REGION_VARIANT_COUNT)


def _select_panel(
    executor: Executor,
    store: GenotypeStore,
    variant_indices: Int64Array,
    sample_indices: Int64Array,
    references: Int64Array,
) -> tuple[Int64Array, GenotypeMatrix]:
    """Return informative variants from a few evenly spaced chunks, and the references' calls."""
    chunk_indices = variant_indices // store.chunk_size
    chunk_count = max(CANDIDATE_VARIANT_COUNT // store.chunk_size, MIN_CHUNK_COUNT)
    selected_chunks = select_evenly_spaced(np.unique(chunk_indices), chunk_count)
    candidates = variant_indices[np.isin(chunk_indices, selected_chunks)]
    read_references = partial(_read_references, store, sample_indices, references)
    result = map_variants(
        executor, "duplicates-panel", _TITLE, read_references, candidates, len(sample_indices)
    )
    discordances = result["discordances"]
    bins = split_range(len(candidates), -(-len(candidates) // _BIN_COUNT))
    rows = np.array([rows.start + discordances[rows].argmax() for rows in bins])
    rows = rows[duplicates.select_panel(result["genotypes"][rows], discordances[rows])]
    return candidates[rows], result["genotypes"][rows]


def _read_references(
    store: GenotypeStore,
    sample_indices: Int64Array,
    references: Int64Array,
    variant_indices: Int64Array,
) -> NamedArrays:
    parts: list[NamedArrays] = []
    for chunk_indices in split_by_chunk(variant_indices, store.chunk_size):
        genotypes = store.read_genotypes(chunk_indices, sample_indices)
        discordances = fingerprinting.compute_chance_discordance(count_row_genotypes(genotypes))
        parts.append({"genotypes": genotypes[:, references], "discordances": discordances})
    return concatenate_arrays(parts)


def _read_fingerprints(
    executor: Executor, store: GenotypeStore, panel: Int64Array, sample_indices: Int64Array
) -> Fingerprints:
    result = map_rows(
        executor,
        "duplicates-fingerprints",
        _TITLE,
        partial(_read_words, store, panel, sample_indices),
        {"starts": np.arange(0, len(panel), WORD_SIZE)},
        seconds_per_row=2e-6 * len(sample_indices),
    )
    return np.ascontiguousarray(result["words"].swapaxes(0, 1))


def _read_words(
    store: GenotypeStore, panel: Int64Array, sample_indices: Int64Array, starts: Int64Array
) -> NamedArrays:
    batches = (
        store.read_genotypes(panel[start : start + WORD_SIZE], sample_indices) for start in starts
    )
    return {"words": np.array([fingerprinting.pack_word(batch) for batch in batches])}


def _find_matching_pairs(
    executor: Executor, fingerprints: Fingerprints, variant_count: int
) -> Int64Array:
    sort_count = fingerprinting.compute_sort_count(fingerprints, variant_count)
    tasks = list(split_range(sort_count, _PAIRS_PER_TASK // fingerprints.shape[2]))
    phase = Phase(
        "duplicates-search",
        _TITLE,
        partial(_search_sort_orders, fingerprints, variant_count),
        lambda: ((seeds, 1) for seeds in tasks),
        len(tasks),
        _merge_pairs,
    )
    return np.column_stack(
        np.divmod(executor.run_phase(phase)["pair_codes"], fingerprints.shape[2])
    )


def _search_sort_orders(
    fingerprints: Fingerprints, variant_count: int, seeds: slice
) -> NamedArrays:
    pairs = [
        fingerprinting.find_matching_pairs(fingerprints, variant_count, seed)
        for seed in range(seeds.start, seeds.stop)
    ]
    return {"pair_codes": np.unique(np.vstack(pairs) @ [fingerprints.shape[2], 1])}


def _merge_pairs(parts: list[NamedArrays]) -> NamedArrays:
    return {"pair_codes": np.unique(concatenate_arrays(parts)["pair_codes"])}


def _may_be_relatives(
    executor: Executor,
    fingerprints: Fingerprints,
    pairs: Int64Array,
    is_short_span: bool,
    subtract_background: bool,
) -> bool:
    """Return whether the distances between other samples predict matches such as `pairs`."""
    sample_count = fingerprints.shape[2]
    group_labels = duplicates.group_samples(pairs, sample_count)
    mismatch_counts, shared_counts = fingerprinting.count_mismatches(
        *(fingerprints.take(column, 2) for column in pairs.T)
    )
    error_rate = mismatch_counts.sum() / shared_counts.sum()
    row_count = max(_RELATIVE_PAIR_COUNT // sample_count, 64)
    counts = map_rows(
        executor,
        "duplicates-relatives",
        _TITLE,
        partial(duplicates.count_relatives, fingerprints, group_labels, error_rate),
        {"sample_indices": select_evenly_spaced(np.arange(sample_count), row_count)},
        seconds_per_row=1e-7 * sample_count,
        max_rows_per_task=_PAIRS_PER_TASK // sample_count,
    )["counts"]
    relative_count = duplicates.estimate_matching_relatives(
        counts, sample_count, is_short_span, subtract_background
    )
    return relative_count > _MAX_MATCHING_RELATIVE_FRACTION * len(pairs)
