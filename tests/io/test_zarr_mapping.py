"""Tests of remote stores, and of I/O errors that must not be read as an absent key."""

import errno
import shutil

import fsspec
import pytest
import zarr

from amdr_dask import storage
from amdr_dask.errors import AmdrError, InputError
from amdr_dask.execution.work_directory import create_work_directory
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.store_reader import GenotypeStore
from tests.io.loopback_servers import serve_directory, serve_empty_s3
from tests.io.store_imports import run_import
from tests.io.studies import assert_same_genotypes, read_all_genotypes, write_bed

CHUNK_PATH = "/a.zarr/call_genotype/0.0.0"


@pytest.fixture(autouse=True)
def immediate_retries(monkeypatch):
    monkeypatch.setattr(storage, "REMOTE_RETRY_INTERVAL_SECONDS", 0)


@pytest.fixture
def store_path(store, tmp_path):
    """An unconsolidated store whose `call_genotype` has a fill value, so it may omit chunks."""
    path = shutil.copytree(store.url, tmp_path / "a.zarr")
    zarr.open(path / "call_genotype").fill_value = -1
    (path / ".zmetadata").unlink()
    return path


@pytest.fixture
def server(store_path):
    pytest.importorskip("aiohttp")
    with serve_directory(store_path.parent) as server:
        yield server


def test_read_genotypes__transient_error_is_retried(server, study):
    server.failure_counts.update({CHUNK_PATH: 3, "/a.zarr/variant_id/.zarray": 3})
    assert_same_genotypes(GenotypeStore.open(f"{server.url}/a.zarr"), study)
    assert server.failure_counts.total() == 0


def test_read_genotypes__persistent_error_is_raised(server):
    server.failure_counts[CHUNK_PATH] = 100
    with pytest.raises(AmdrError, match=r"0\.0\.0 is inaccessible after 6 attempts.*503"):
        read_all_genotypes(GenotypeStore.open(f"{server.url}/a.zarr"))


def test_read_genotypes__not_found_is_fill_value(server, store_path):
    (store_path / "call_genotype/0.0.0").unlink()
    assert (read_all_genotypes(GenotypeStore.open(f"{server.url}/a.zarr")) == -1).all()


def test_read_genotypes__local_error_is_raised(store_path):
    chunk_path = store_path / "call_genotype/0.0.0"
    chunk_path.unlink()
    chunk_path.symlink_to(chunk_path)
    with pytest.raises(OSError) as error:
        read_all_genotypes(GenotypeStore.open(store_path))
    assert error.value.errno == errno.ELOOP


@pytest.mark.parametrize("name", ["call_genotype", "sample_column", "variant_position"])
def test_fingerprint__store_without_listing_uses_content(server, store_path, name):
    shutil.copytree(store_path, store_path.with_name("copy.zarr"))
    fingerprint = detect_source(f"{server.url}/a.zarr").fingerprint
    assert fingerprint == detect_source(f"{server.url}/copy.zarr").fingerprint
    array = zarr.open(store_path / name)
    array[:] = array[:][::-1]
    assert fingerprint != detect_source(f"{server.url}/a.zarr").fingerprint


def test_remote_write__missing_bucket_is_not_created(study, tmp_path, monkeypatch):
    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serve_empty_s3() as server:
        options = {"key": "dummy", "secret": "dummy", "endpoint_url": server.url}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        with pytest.raises(InputError, match=r"bucket .* s3://mistyped/work.* does not exist"):
            create_work_directory("s3://mistyped/work")
        with pytest.raises(InputError, match=r"bucket .* does not exist"):
            run_import(write_bed(study, tmp_path), "s3://mistyped/store.zarr")
    assert {method for method, _ in server.requests} <= {"GET", "HEAD"}
