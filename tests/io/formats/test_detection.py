"""Tests of format detection, and of the behavior that all sources have in common."""

import dataclasses
import os

import numpy as np
import pytest

from amdr_dask import storage
from amdr_dask.errors import InputError
from amdr_dask.io import identifiers
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.io.store_reader import is_complete_store
from amdr_dask.settings import InputOptions
from tests.io import studies
from tests.io.studies import GENOTYPE_WRITERS, assert_same_genotypes, load_store, write_bed

TABLE_FORMATS = "raw", "counts", "letters"


@pytest.mark.parametrize("format_name", GENOTYPE_WRITERS)
def test_detect_source__all_formats_import_same_study(format_name, study, tmp_path):
    store = load_store(GENOTYPE_WRITERS[format_name](study, tmp_path), tmp_path)
    assert_same_genotypes(store, study)
    if format_name not in TABLE_FORMATS:
        fields = ["chrom", "pos"]
        assert store.variants[fields].values.tolist() == study.variants[fields].values.tolist()
    has_phenotype = format_name in ("plink1", "plink2", *TABLE_FORMATS)
    phenotype_path = None if has_phenotype else studies.write_phenotype_file(study, tmp_path)
    samples = select_samples(store, InputOptions(pheno=phenotype_path))
    assert samples.phenotype.case_status.tolist() == study.case_status.tolist()


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("writer", [write_bed, studies.write_plink2, studies.write_vcf])
def test_detect_source__one_file_per_chromosome(writer, tmp_path):
    study = studies.create_study(variant_count=70)
    paths = studies.write_per_chromosome(study, tmp_path, writer)
    pattern = str(tmp_path / "chr*" / paths[0].name)
    assert detect_source(pattern).fingerprint == detect_source(paths).fingerprint
    assert_same_genotypes(load_store(pattern, tmp_path), study)


@pytest.mark.parametrize("name", ["study", "study.bed", "study.bim", "study.fam", "stud*"])
def test_detect_source__fileset_member_or_prefix(name, study, tmp_path):
    write_bed(study, tmp_path)
    assert_same_genotypes(load_store(tmp_path / name, tmp_path), study)


def test_detect_source__invalid_input(study, tmp_path, write_file):
    write_bed(study, tmp_path).with_suffix(".bim").unlink()
    for genotypes, message in [
        (tmp_path / "study.bed", "study.bim is missing"),
        (tmp_path / "nonexistent", "Check the path"),
        (tmp_path / "nonexistent*", "No file matches"),
        (tmp_path, "not a Zarr store"),
        (write_file("legacy.ped", ""), "--make-bed"),
        ([write_file("a.csv", ""), write_file("b.csv", "")], "files of one format"),
        ([write_file("a.vcf", ""), write_file("b.csv", "")], "files of one format"),
        (np.zeros((2, 2)), "got ndarray"),
    ]:
        with pytest.raises(InputError, match=message):
            detect_source(genotypes)


def test_start_import__files_with_different_sample_order(study, tmp_path):
    reversed_study = dataclasses.replace(study, sample_ids=study.sample_ids[::-1])
    paths = [write_bed(study, tmp_path, "a"), write_bed(reversed_study, tmp_path, "b")]
    with pytest.raises(InputError, match="same samples in the same order"):
        load_store(paths, tmp_path)


@pytest.mark.parametrize("writer", [write_bed, studies.write_vcf, studies.write_counts])
@pytest.mark.parametrize("limit_name", ["MAX_SAMPLES", "MAX_VARIANTS"])
def test_start_import__size_limit_exceeded(writer, limit_name, study, tmp_path, monkeypatch):
    monkeypatch.setattr(identifiers, limit_name, 10)
    with pytest.raises(InputError, match="the limit is 10"):
        load_store(writer(study, tmp_path), tmp_path)
    assert not is_complete_store(tmp_path / "store.zarr")


@pytest.mark.parametrize("max_hashed_bytes", [0, 2**28])
def test_fingerprint__changes_with_content(max_hashed_bytes, study, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_HASHED_BYTES", max_hashed_bytes)
    bed_path = write_bed(study, tmp_path)

    def compute_fingerprints():
        os.utime(bed_path, (0, 0))
        store_url = load_store(bed_path, tmp_path).url
        return detect_source(bed_path).fingerprint, detect_source(store_url).fingerprint

    original_fingerprints = compute_fingerprints()
    assert detect_source(bed_path).fingerprint == original_fingerprints[0]
    content = bytearray(bed_path.read_bytes())
    content[20] ^= 3
    bed_path.write_bytes(content)
    assert set(compute_fingerprints()).isdisjoint(original_fingerprints)
