"""Tests of importing into a store: interruption, resumption and overwrite protection."""

import pickle
import stat

import pytest

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.import_job import ImportTarget
from amdr_dask.io.store_reader import GenotypeStore, is_complete_store
from tests.io.store_imports import run_import
from tests.io.studies import (
    assert_same_genotypes,
    create_study,
    write_bed,
    write_per_chromosome,
    write_vcf,
)


def start_job(genotypes, store_path):
    source = detect_source(genotypes)
    target = ImportTarget(str(store_path), source.origin, source.fingerprint, is_resumed=False)
    return source.start_import(target)


@pytest.fixture(params=[write_bed, write_vcf])
def multi_file_input(request, tmp_path, small_chunks):
    study = create_study(variant_count=70)
    return study, write_per_chromosome(study, tmp_path, request.param)


def test_import_job__incomplete_store_is_unreadable(multi_file_input, tmp_path):
    store_path = tmp_path / "store.zarr"
    job = start_job(multi_file_input[1], store_path)
    assert job.partition_count > 1 and len(pickle.dumps(job)) < 2000
    pickle.loads(pickle.dumps(job)).write_partition(job.partition_count - 1)
    assert not is_complete_store(store_path)
    assert not (store_path / "call_genotype/.zarray").exists()
    with pytest.raises(InputError, match="is an incomplete import"):
        GenotypeStore.open(store_path)
    with pytest.raises(AmdrError, match=f"is missing {job.partition_count - 1} of its"):
        job.commit_store()


def test_import_job__partitions_are_idempotent_and_unordered(multi_file_input, tmp_path):
    (study, paths), store_path = multi_file_input, tmp_path / "store.zarr"
    job = start_job(paths, store_path)
    for partition_index in [*reversed(range(job.partition_count)), 0]:
        job.write_partition(partition_index)
    job.commit_store()
    job.write_partition(0)
    assert_same_genotypes(GenotypeStore.open(store_path), study)
    assert not list(store_path.glob(".parts/*"))


def test_import_store__skips_completed_partitions(multi_file_input, tmp_path, monkeypatch):
    (study, paths), store_path = multi_file_input, tmp_path / "store.zarr"
    job = start_job(paths, store_path)
    job.write_partition(job.partition_count - 1)
    converted_indices = []
    convert_partition = type(job.converter).convert_partition

    def record_conversion(converter, writer, partition_index):
        converted_indices.append(partition_index)
        return convert_partition(converter, writer, partition_index)

    monkeypatch.setattr(type(job.converter), "convert_partition", record_conversion)
    for _ in range(2):  # The second import finds a complete store, and converts no partition.
        assert_same_genotypes(run_import(paths, store_path), study)
        assert sorted(converted_indices) == list(range(job.partition_count - 1))


@pytest.mark.usefixtures("small_chunks")
def test_import_store__discards_partitions_of_different_source(tmp_path):
    store_path = tmp_path / "store.zarr"
    start_job(write_bed(create_study(variant_count=40), tmp_path), store_path).write_partition(0)
    other_study = create_study(variant_count=40, seed=1)
    assert_same_genotypes(run_import(write_bed(other_study, tmp_path), store_path), other_study)


def test_import_store__different_source_requires_overwrite(study, tmp_path):
    store_path = tmp_path / "store.zarr"
    run_import(write_bed(create_study(seed=1), tmp_path), store_path)
    bed_path = write_bed(study, tmp_path)
    with pytest.raises(InputError, match="--force"):
        run_import(bed_path, store_path)
    assert_same_genotypes(run_import(bed_path, store_path, overwrite=True), study)
    assert stat.S_IMODE(store_path.stat().st_mode) == 0o700


def test_import_store__never_overwrites_unrelated_files(study, tmp_path):
    bed_path = write_bed(study, tmp_path)
    for existing_path in tmp_path, bed_path:
        with pytest.raises(InputError, match="did not write it"):
            run_import(bed_path, existing_path, overwrite=True)


def test_import_store__fsspec_url(study, tmp_path):
    url = f"memory://{tmp_path.name}/store.zarr"
    store = run_import(write_vcf(study, tmp_path), url)
    assert_same_genotypes(pickle.loads(pickle.dumps(store)), study)
    source = detect_source(url)
    assert source.store_url == url and source.fingerprint == detect_source(url).fingerprint
    assert_same_genotypes(run_import(url, tmp_path / "copy.zarr"), study)
