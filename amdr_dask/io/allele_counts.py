"""Conversion between sgkit's `call_genotype` (allele indices) and allele counts."""

from collections.abc import Sequence

import numpy as np

from amdr_dask.array_types import MISSING_GENOTYPE, GenotypeMatrix, Int8Array
from amdr_dask.kernels import genotype_packing


def find_major_allele(call_genotype: np.ndarray) -> int:
    """Return the index of one variant's most frequent allele; the lowest index in a tie."""
    return int(np.bincount(call_genotype[call_genotype >= 0], minlength=1).argmax())


def collapse_alleles(alleles: Sequence[str], baseline_index: int) -> tuple[str, str]:
    """Return `alleles[baseline_index]` and the other alleles joined, such as ("A", "C,T")."""
    alternate_alleles = [
        allele for index, allele in enumerate(alleles) if allele and index != baseline_index
    ]
    return alleles[baseline_index], ",".join(alternate_alleles)


def count_alternate_alleles(
    call_genotype: np.ndarray, baseline_index: int = 0, out: Int8Array | None = None
) -> Int8Array:
    """Count the alleles other than `baseline_index` in `call_genotype[..., ploidy]`.

    A haploid genotype counts as homozygous. The counts are written to `out` if it is provided.
    """
    if call_genotype.dtype != np.int8:  # Allele indices may overflow int8.
        call_genotype = np.where(
            call_genotype < 0,
            call_genotype.clip(genotype_packing.HAPLOID_PADDING),
            call_genotype != baseline_index,
        )
        baseline_index = 0
    diploid = np.broadcast_to(call_genotype, (*call_genotype.shape[:-1], 2))
    out = np.empty(diploid.shape[:-1], np.int8) if out is None else out
    words = np.ascontiguousarray(diploid, np.int8).ravel().view("<i2")
    words.flags.writeable = False  # Numba then compiles one signature for all input formats.
    genotype_packing.count_alternate_alleles(words, int(baseline_index), out.reshape(-1))
    return out


def convert_counts_to_call_genotype(genotypes: GenotypeMatrix) -> Int8Array:
    """Return allele indices `[variant, sample, 2]` for counts of allele 1 (negative if missing)."""
    call_genotype = np.empty((*genotypes.shape, 2), np.int8)
    call_genotype[..., 0] = np.maximum(genotypes >> 1, MISSING_GENOTYPE)
    call_genotype[..., 1] = np.sign(genotypes)
    return call_genotype
