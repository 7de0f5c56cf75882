"""Conversion of genotypes from allele pairs, to and from bit matrices, and to counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from amdr_dask.array_types import MISSING_GENOTYPE, GenotypeMatrix, Int8Array, Int64Array
from amdr_dask.kernels.bit_counting import LANE_COUNT, ROW_WORD_COUNT
from amdr_dask.kernels.jit import compile_kernel
from amdr_dask.kernels.simd import get_pointer, offset_pointer

BitMatrix = NDArray[np.uint16]
"""Two-bit codes by `[sample, word]`, in the row format that `bit_counting` describes."""

HAPLOID_PADDING = -2
"""sgkit's value for the second allele of a haploid call."""

_SAMPLE_BATCH_SIZE = 256


def pack_block(
    genotypes: GenotypeMatrix, variant_indices: Int64Array, code_to_genotype: Int8Array
) -> BitMatrix:
    """Return up to 512 rows `genotypes[variant_indices]` as a bit matrix with one row per sample.

    `code_to_genotype[lane, code]` is the genotype of each two-bit code; code 3 means missing.
    """
    matrix = np.empty((genotypes.shape[1], ROW_WORD_COUNT), np.uint16)
    _pack_lanes(
        np.ascontiguousarray(genotypes),
        variant_indices,
        np.ascontiguousarray(code_to_genotype),
        matrix,
    )
    return matrix


def pack_phenotypes(phenotypes: Int8Array) -> BitMatrix:
    """Pack up to 1,024 binary `phenotypes[lane, sample]`: 512 in plane A, the remainder in B."""
    codes = phenotypes[:LANE_COUNT].copy()
    codes[: max(len(phenotypes) - LANE_COUNT, 0)] += 2 * phenotypes[LANE_COUNT:]
    identity_mapping = np.tile(np.arange(4, dtype=np.int8), (LANE_COUNT, 1))
    return pack_block(codes, np.arange(len(codes)), identity_mapping)


@compile_kernel
def _pack_lanes(genotypes: Any, variant_indices: Any, code_to_genotype: Any, matrix: Any) -> None:
    """Encode `genotypes[variant_indices[lane]]` with `code_to_genotype[lane]` into `matrix`."""
    sample_count = genotypes.shape[1]
    words = np.empty((ROW_WORD_COUNT, _SAMPLE_BATCH_SIZE), np.uint16)
    for start in range(0, sample_count, _SAMPLE_BATCH_SIZE):
        batch_size = min(_SAMPLE_BATCH_SIZE, sample_count - start)
        words.fill(0)
        for lane in range(len(variant_indices)):
            source = offset_pointer(
                get_pointer(genotypes), variant_indices[lane] * sample_count + start
            )
            a_only, b_only = code_to_genotype[lane, 1], code_to_genotype[lane, 2]
            a_and_b = code_to_genotype[lane, 3]
            plane_a = offset_pointer(get_pointer(words), lane % 32 * _SAMPLE_BATCH_SIZE)
            bit = np.uint16(1 << lane // 32)
            plane_b = offset_pointer(plane_a, 32 * _SAMPLE_BATCH_SIZE)
            for i in range(batch_size):
                plane_a[i] |= (
                    bit if (source[i] == a_only) | (source[i] == a_and_b) else np.uint16(0)
                )
                plane_b[i] |= (
                    bit if (source[i] == b_only) | (source[i] == a_and_b) else np.uint16(0)
                )
        for i in range(batch_size):
            row = offset_pointer(get_pointer(matrix), (start + i) * ROW_WORD_COUNT)
            for word in range(ROW_WORD_COUNT):
                row[word] = words[word, i]


@compile_kernel
def unpack_lanes(
    matrix: Any, lane_indices: Any, output_indices: Any, code_to_genotype: Any, genotypes: Any
) -> None:
    """Decode lane `lane_indices[i]` of `matrix` into `genotypes[output_indices[i]]`.

    The rows of `code_to_genotype` correspond to the rows of `genotypes`.
    """
    for start in range(0, len(matrix), _SAMPLE_BATCH_SIZE):
        for i in range(len(lane_indices)):
            word, bit = lane_indices[i] % 32, lane_indices[i] // 32
            output = offset_pointer(get_pointer(genotypes), output_indices[i] * genotypes.shape[1])
            lookup_table = offset_pointer(get_pointer(code_to_genotype), 4 * output_indices[i])
            for sample in range(start, min(start + _SAMPLE_BATCH_SIZE, len(matrix))):
                row = offset_pointer(get_pointer(matrix), sample * ROW_WORD_COUNT + word)
                output[sample] = lookup_table[(row[0] >> bit & 1) | (row[32] >> bit & 1) << 1]


@compile_kernel
def count_alternate_alleles(allele_pairs: Any, reference_allele: int, genotypes: Any) -> None:
    """Set `genotypes[i]` to the number of alleles in pair `i` that differ from `reference_allele`.

    `allele_pairs` is sgkit's `call_genotype`, viewed as one 16-bit word per call.
    """
    reference = np.int8(reference_allele)
    for i in range(len(genotypes)):
        first, second = np.int8(allele_pairs[i]), np.int8(allele_pairs[i] >> 8)
        second = first if second == HAPLOID_PADDING else second
        allele_count = np.int8(np.int8(first != reference) + np.int8(second != reference))
        genotypes[i] = np.int8(MISSING_GENOTYPE) if min(first, second) < 0 else allele_count


@compile_kernel
def count_genotypes(genotypes: Any, genotype_counts: Any, sample_missing_counts: Any) -> None:
    """Set `genotype_counts[variant]` to its counts of genotypes 0, 1, 2 and missing.

    Add each sample's number of missing genotypes to `sample_missing_counts[sample]`.
    """
    for variant in range(len(genotypes)):
        row = genotypes[variant]
        heterozygous_count, homozygous_count, missing_count = np.int32(0), np.int32(0), np.int32(0)
        for sample in range(len(row)):
            heterozygous_count = np.int32(heterozygous_count + (row[sample] == 1))
            homozygous_count = np.int32(homozygous_count + (row[sample] == 2))
            missing_count = np.int32(missing_count + (row[sample] < 0))
        for sample in range(len(row) if missing_count else 0):
            sample_missing_counts[sample] += row[sample] < 0
        reference_count = len(row) - heterozygous_count - homozygous_count - missing_count
        genotype_counts[variant, 0] = reference_count
        genotype_counts[variant, 1] = heterozygous_count
        genotype_counts[variant, 2] = homozygous_count
        genotype_counts[variant, 3] = missing_count


@compile_kernel
def count_table_cells(genotypes: Any, combinations: Any, group_indices: Any, tables: Any) -> None:
    """Add each sample to `tables[row, group_indices[row, sample], cell]`.

    Skip samples with a negative group index or a missing genotype in `combinations[row]`.
    """
    sample_count, cell_count = genotypes.shape[1], tables.shape[2]
    sample_cells = np.empty(sample_count, np.int32)
    for row in range(len(combinations)):
        sample_cells.fill(0)
        for variant in combinations[row]:
            for sample in range(sample_count):
                genotype = genotypes[variant, sample]
                sample_cells[sample] = 3 * sample_cells[sample] + (
                    genotype if genotype >= 0 else cell_count
                )
        for sample in range(sample_count):
            if sample_cells[sample] < cell_count and group_indices[row, sample] >= 0:
                tables[row, group_indices[row, sample], sample_cells[sample]] += 1
