"""The block store returns the genotypes that were packed."""

import numpy as np
import pytest

from amdr_dask.errors import AmdrError
from amdr_dask.search import packed_genotypes
from amdr_dask.search.packed_genotypes import PackedGenotypeReader


def test_read_genotypes__round_trip(packed, genotypes):
    variant_indices = np.random.default_rng(1).permutation(len(genotypes))
    actual = PackedGenotypeReader(packed).read_genotypes(variant_indices)
    np.testing.assert_array_equal(actual, genotypes[variant_indices])


def test_read_genotypes__missing_block(packed, genotypes, tmp_path):
    (tmp_path / "1.0.0").unlink()
    with pytest.raises(AmdrError, match=r"Block 1 .* is missing or truncated"):
        PackedGenotypeReader(packed).read_genotypes(np.arange(len(genotypes)))


def test_select_subset__repacks_only_blocks_that_lose_variants(packed, genotypes, monkeypatch):
    sample_rows = np.arange(1, 30, 2)
    variant_indices = np.setdiff1d(np.arange(len(genotypes)), packed.position_to_variant[:3])
    view = packed.select_subset(sample_rows, variant_indices)
    expected = genotypes[variant_indices][:, sample_rows]
    reader = PackedGenotypeReader(view)
    np.testing.assert_array_equal(reader.read_genotypes(np.arange(len(expected))), expected)

    pack_block, repacked_counts = packed_genotypes.pack_block, []

    def record_packing(matrix, rows, code_to_genotype):
        repacked_counts.append(len(rows))
        return pack_block(matrix, rows, code_to_genotype)

    monkeypatch.setattr(packed_genotypes, "pack_block", record_packing)
    for block_index, block in enumerate(reader.read_blocks(view.position_to_variant)):
        rows = view.get_block_variants(block_index).astype(np.int64)
        np.testing.assert_array_equal(
            block, pack_block(expected, rows, view.code_to_genotype[rows])
        )
    assert sum(repacked_counts) == len(expected) - 512
