"""Tests of the variant filters --chr, --extract and --exclude."""

import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.variants.selection import select_variants
from amdr_dask.settings import InputOptions
from tests.io.studies import create_study, load_store, write_bed


@pytest.fixture(scope="module")
def genome_store(tmp_path_factory):
    """A store with one variant on each of the chromosomes 1, 2, 3, X, Y and MT."""
    directory = tmp_path_factory.mktemp("genome")
    study = create_study(variant_count=6)
    study.variants["chrom"] = ["1", "chr2", "3", "23", "chrY", "M"]
    return load_store(write_bed(study, directory), directory)


@pytest.mark.parametrize(
    ("chromosomes", "expected"),
    [((), [0, 1, 2]), (("chr1", "x"), [0, 3]), (("2-3", "26"), [1, 2, 5]), (("1,Y",), [0, 4])],
)
def test_select_variants__chromosomes(chromosomes, expected, genome_store):
    assert (
        select_variants(genome_store, InputOptions(chr=chromosomes)).variant_indices.tolist()
        == expected
    )


def test_select_variants__absent_chromosome(genome_store):
    with pytest.raises(InputError, match="only on '1', '2'"):
        select_variants(genome_store, InputOptions(chr=("7",)))


def test_select_variants__extract_and_exclude(genome_store, write_file, info_log):
    input_options = InputOptions(
        extract=write_file("extract", "rs4\nrs2\nrs1\nrs99\n"),
        exclude=write_file("exclude", "rs2\n"),
    )
    assert select_variants(genome_store, input_options).variant_indices.tolist() == [0]
    assert "3 variants excluded: not in --extract" in info_log.messages
    assert "1 variants excluded: in --exclude" in info_log.messages
    assert "1 variants excluded: on X, Y or MT, which require --chr" in info_log.messages
    assert "1 names match no selected variant: 'rs99'" in info_log.text


def test_select_variants__empty_exclude_list(genome_store, write_file):
    input_options = InputOptions(exclude=write_file("exclude", ""))
    assert select_variants(genome_store, input_options).variant_indices.tolist() == [0, 1, 2]


def test_select_variants__all_excluded(genome_store, write_file):
    path = write_file("variants", "rs2\n")
    with pytest.raises(InputError, match="remains: 5 not in --extract; 1 in --exclude"):
        select_variants(genome_store, InputOptions(extract=path, exclude=path))
