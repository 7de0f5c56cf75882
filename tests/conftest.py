"""Fixtures and configuration that all tests share."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# A shell's background job ignores SIGINT, and so would the subprocesses that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The directory of the public case/control datasets with known results."""
    if "AMDR_TEST_DATA" not in os.environ:
        pytest.skip("AMDR_TEST_DATA is not set")
    return Path(os.environ["AMDR_TEST_DATA"])


@pytest.fixture(scope="module")
def client():
    """A local Dask client with two threads, shared by the tests of one module."""
    from amdr_dask.execution.clusters.providers.local import open_local_client

    with open_local_client(2, {}) as local_client:
        yield local_client
