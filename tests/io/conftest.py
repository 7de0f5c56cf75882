"""Fixtures for the tests of `amdr_dask.io`."""

import logging

import pytest

from amdr_dask.io import store_writer
from amdr_dask.io.formats import plink
from tests.io.studies import create_study, load_store, write_bed


@pytest.fixture(scope="session")
def study():
    return create_study()


@pytest.fixture(scope="session")
def store(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    return load_store(write_bed(study, directory), directory)


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to `tmp_path / name` and returns that path."""

    def write_content(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def info_log(caplog):
    """Return `caplog`, set to capture the package's records at level INFO and above."""
    caplog.set_level(logging.INFO, "amdr_dask")
    return caplog


@pytest.fixture
def small_chunks(monkeypatch):
    """Import with chunks of 16 variants by 24 samples, and one chunk per PLINK partition."""
    monkeypatch.setattr(store_writer, "GENOTYPES_PER_CHUNK", 1)
    monkeypatch.setattr(store_writer, "MAX_CHUNK_SAMPLES", 24)
    monkeypatch.setattr(plink, "GENOTYPES_PER_PARTITION", 1)
