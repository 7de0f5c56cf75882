"""Fixtures for the tests of sample metadata."""

import pytest

from tests.io.samples.fam_stores import create_fam_store


@pytest.fixture(scope="session")
def family_store(tmp_path_factory):
    """A store without phenotypes, whose IIDs resemble numbers or missing-value tokens."""
    directory = tmp_path_factory.mktemp("families")
    return create_fam_store(directory, "f 007 -9", "f 1e5 -9", "g NA12878 -9", "h NA -9")
