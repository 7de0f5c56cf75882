"""Tests of `import --force`: the old store and unrelated files survive."""

import pytest
import zarr

from amdr_dask.errors import InputError
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.zarr_mapping import LocalMapping, open_mapping
from tests.io.store_imports import run_import
from tests.io.studies import assert_same_genotypes, create_study, write_bed, write_vcf


@pytest.fixture
def store_path(study, tmp_path, small_chunks):
    run_import(write_bed(study, tmp_path), tmp_path / "store.zarr")
    return tmp_path / "store.zarr"


@pytest.fixture
def new_study():
    return create_study(sample_count=20, seed=1)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_import_store__refused_input_retains_old_store(study, new_study, tmp_path, scheme):
    url = f"{scheme}{tmp_path}/store.zarr"
    run_import(write_bed(study, tmp_path), url)
    initial_files = dict(open_mapping(url))
    vcf_path = write_vcf(new_study, tmp_path)
    vcf_path.write_text(vcf_path.read_text().rpartition("\t")[0] + "\t0/7\n")
    with pytest.raises(InputError, match="allele 7"):
        run_import(vcf_path, url, overwrite=True)
    assert dict(open_mapping(url)) == initial_files
    assert_same_genotypes(run_import(write_vcf(new_study, tmp_path), url, True), new_study)


def test_import_store__retains_unrelated_files_and_input(store_path, new_study, tmp_path):
    for name in "notes.txt", "call_genotype/notes.txt":
        (store_path / name).write_text("notes")
    vcf_path = write_vcf(new_study, store_path)
    expected_files = dict(open_mapping(run_import(vcf_path, tmp_path / "fresh.zarr").url))
    expected_files[vcf_path.name] = vcf_path.read_bytes()
    expected_files |= {"notes.txt": b"notes", "call_genotype/notes.txt": b"notes"}
    assert_same_genotypes(run_import(vcf_path, store_path, overwrite=True), new_study)
    assert dict(open_mapping(str(store_path))) == expected_files


def test_import_store__added_array_is_refused(store_path, study, new_study, tmp_path):
    zarr.open(store_path)["sample_status"] = study.case_status
    with pytest.raises(InputError, match="contains the array sample_status"):
        run_import(write_vcf(new_study, tmp_path), store_path, overwrite=True)
    assert_same_genotypes(GenotypeStore.open(store_path), study)


def test_import_store__completes_interrupted_replacement(
    store_path, new_study, tmp_path, monkeypatch
):
    vcf_path, move_key = write_vcf(new_study, tmp_path), LocalMapping.move_key

    def move_key_and_interrupt(*arguments):
        move_key(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalMapping, "move_key", move_key_and_interrupt)
        run_import(vcf_path, store_path, overwrite=True)
    with pytest.raises(InputError, match="incomplete import"):
        GenotypeStore.open(store_path)
    assert_same_genotypes(run_import(vcf_path, store_path), new_study)
    assert not (store_path / ".replacement").exists()


def test_import_store__overwrite_repairs_store_of_same_input(store_path, study, tmp_path):
    (store_path / "call_genotype/0.0.0").unlink()
    assert_same_genotypes(run_import(tmp_path / "study.bed", store_path, overwrite=True), study)
