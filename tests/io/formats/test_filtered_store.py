"""Tests of importing selected samples and variants of a store."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.io.formats.filtered_store import FilteredStoreSource
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.pipeline.store_import import import_store
from amdr_dask.settings import InputOptions
from tests.io.studies import create_study, load_store, read_all_genotypes, write_bed


@pytest.mark.usefixtures("small_chunks")
def test_filtered_store_source__imports_selection_and_phenotype(tmp_path, write_file):
    study = create_study(variant_count=40)
    store = load_store(write_bed(study, tmp_path), tmp_path)
    remove_path = write_file("remove.txt", "P000\nP001\n")
    samples = select_samples(store, InputOptions(remove=remove_path))
    variant_indices = np.arange(1, 40, 2)
    source = FilteredStoreSource("study.bed", "digest", store, samples, variant_indices)

    filtered_store = import_store(SerialExecutor(), source, tmp_path / "filtered.zarr")

    assert filtered_store.provenance["fingerprint"] == "digest"
    assert filtered_store.samples["iid"].tolist() == study.sample_ids[2:]
    assert filtered_store.variants["id"].tolist() == study.variants["id"][1::2].tolist()
    assert read_all_genotypes(filtered_store).tolist() == study.genotypes[1::2, 2:].tolist()
    assert list(filtered_store.sample_columns) == ["SEX", "original_PHENOTYPE", "status"]
    phenotype = select_samples(filtered_store, InputOptions()).phenotype.case_status
    assert phenotype.tolist() == study.case_status[2:].tolist()


def import_samples(store, samples, path):
    source = FilteredStoreSource("study.bed", "digest", store, samples, np.arange(2))
    return import_store(SerialExecutor(), source, path)


@pytest.mark.parametrize(
    "flags",
    [
        {"pheno_name": "change"},
        {"pheno_name": "ratio"},
        {"pheno_name": "grade", "pheno_type": "quantitative"},
        {"pheno_name": "censored", "survival_time": "days", "case": "0"},
    ],
)
def test_filtered_store_source__phenotype_round_trip(tmp_path, store, study, flags):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "change": np.r_[np.nan, np.arange(-30, 30)],  # -9.0 is an ordinary value.
            "ratio": np.r_[np.nan, rng.normal(0, 5, 60)],
            "grade": np.arange(61) % 3,
            "censored": np.arange(61) % 2,
            "days": np.r_[0, np.nan, rng.exponential(100, 59)],
        },
        pd.Index(study.sample_ids, name="IID"),
    )
    table.to_csv(tmp_path / "traits.csv")
    input_options = InputOptions(pheno=tmp_path / "traits.csv", **flags)
    samples = select_samples(store, input_options, require_phenotype=False)
    expected = samples.phenotype

    for name in "first.zarr", "second.zarr":
        store = import_samples(store, samples, tmp_path / name)
        samples = select_samples(store, InputOptions(), require_phenotype=False)
        assert samples.phenotype_name == flags["pheno_name"]
        np.testing.assert_equal(vars(samples.phenotype), vars(expected))
