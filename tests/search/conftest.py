"""A small study in a packed block store."""

import numpy as np
import pytest

from amdr_dask.search import packed_genotypes
from amdr_dask.search.packed_genotypes import PackedGenotypes
from tests.random_data import generate_genotypes


class InMemorySubset:
    def __init__(self, genotypes):
        self.genotypes = genotypes

    def __len__(self):
        return len(self.genotypes)

    def read_genotypes(self, variant_indices):
        return self.genotypes[variant_indices]


@pytest.fixture(scope="session")
def genotypes():
    return generate_genotypes(np.random.default_rng(0), 1300, 30, 0.05)


@pytest.fixture
def packed(genotypes, tmp_path, monkeypatch):
    monkeypatch.setattr(packed_genotypes, "MAX_PANEL_BLOCKS", 2)
    counts = np.array([(genotypes == value).sum(1) for value in (0, 1, 2, -1)]).T
    store = PackedGenotypes.create_store(str(tmp_path), counts)
    for panel_index in range(store.panel_count):
        store.write_panel(InMemorySubset(genotypes), panel_index)
    return store
