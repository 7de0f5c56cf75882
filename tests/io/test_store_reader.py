"""Tests of `GenotypeStore`: reads, format versions and corrupt stores."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import VARIANT_FIELDS
from amdr_dask.io.store_reader import GenotypeStore
from tests.io.studies import assert_same_genotypes, read_all_genotypes, write_bio2zarr


@pytest.fixture
def store_copy_path(store, study, tmp_path):
    path = shutil.copytree(store.url, tmp_path / "copy.zarr")
    assert_same_genotypes(GenotypeStore.open(path), study)
    return path


def test_read_genotypes__indices_across_chunks(study, tmp_path):
    store = GenotypeStore.open(write_bio2zarr(study, tmp_path))
    assert store.chunk_size == 5
    variant_indices = np.array([0, 3, 4, 5, 11])
    for sample_indices in np.array([1, 39, 40, 60]), np.delete(np.arange(61), [0, 17, 18, 40]):
        genotypes = store.read_genotypes(variant_indices, sample_indices)
        assert genotypes.dtype == np.int8 and genotypes.flags.c_contiguous
        assert genotypes.tolist() == study.genotypes[variant_indices][:, sample_indices].tolist()


def test_read_genotypes__no_variants(store):
    assert store.read_genotypes(np.arange(0)).shape == (0, 61)


@pytest.mark.parametrize("variant_indices", [[3, 0], [-1, 0], [11, 12]])
def test_read_genotypes__invalid_indices(variant_indices, store):
    with pytest.raises(IndexError, match="ascending and between 0 and 11"):
        store.read_genotypes(np.array(variant_indices))


def test_read_genotypes__missing_chunk(store_copy_path):
    (store_copy_path / "call_genotype/0.0.0").unlink()
    with pytest.raises(InputError, match=r"is missing call_genotype/0\.0\.0"):
        read_all_genotypes(GenotypeStore.open(store_copy_path))


@pytest.mark.parametrize("stop_offset", [0, 10, 100, -4])
def test_read_genotypes__truncated_chunk(stop_offset, store_copy_path):
    chunk_path = store_copy_path / "call_genotype/0.0.0"
    chunk_path.write_bytes(chunk_path.read_bytes()[:stop_offset])
    with pytest.raises(InputError, match=r"call_genotype/0\.0\.0 is corrupt"):
        read_all_genotypes(GenotypeStore.open(store_copy_path))


def test_genotype_store__pickles_without_caches(store):
    assert len(store.variants) == 12  # Populates the cached properties.
    assert vars(pickle.loads(pickle.dumps(store))) == {"url": store.url, "autosome_count": None}


def test_genotype_store__repr_redacts_credentials():
    store = GenotypeStore("s3://key:secret@bucket/a.zarr?token=secret")
    assert repr(store) == "GenotypeStore('s3://bucket/a.zarr')"


def test_open__format_version_1(tmp_path, info_log):
    with zipfile.ZipFile(Path(__file__).parent / "data" / "store-1.zip") as archive:
        archive.extractall(tmp_path)
    store = GenotypeStore.open(tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 1, 2, -1, 0], [2, 2, 0, 1, 1]]
    assert store.variants[VARIANT_FIELDS].values.tolist() == [
        ["rs1", "1", 100, "A", "G"],
        ["rs2", "X", 200, "C", "T"],
    ]
    assert store.samples.values.tolist() == [[sample_id, sample_id] for sample_id in "abcde"]
    assert store.sample_columns["PHENOTYPE"].tolist() == ["2", "1", "2", "1", "1"]
    store.log_summary()
    assert "5 samples, 2 variants" in info_log.text


def test_open__newer_format_version(store_copy_path):
    (store_copy_path / ".zattrs").write_text(json.dumps({"amdr": {"format_version": 2}}))
    with pytest.raises(InputError, match=r"store format 2.*Upgrade"):
        GenotypeStore.open(store_copy_path)
