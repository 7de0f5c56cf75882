"""Tests of reading the Datasets and stores that sgkit creates."""

import numpy as np
import pytest

from amdr_dask.io.formats.detection import detect_source
from amdr_dask.io.identifiers import VARIANT_FIELDS
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.studies import load_store, read_all_genotypes


@pytest.fixture
def dataset():
    import sgkit

    dataset = sgkit.create_genotype_call_dataset(
        variant_contig_names=["chr1", "chrX"],
        variant_contig=np.array([0, 0, 1]),
        variant_position=np.array([5, 6, 7]),
        variant_allele=np.array([["A", "G", ""], ["A", "C", "T"], ["G", "C", ""]], "S"),
        sample_id=np.array(["a", "b", "c", "d"]),
        call_genotype=np.array(
            [
                [[0, 0], [1, 0], [1, 1], [1, -1]],
                [[1, 1], [1, 2], [0, 2], [1, 1]],
                [[1, -2], [0, -2], [-1, -2], [0, 1]],
            ],
            "i1",
        ),
    )
    dataset["sample_status"] = "samples", [True, False, True, False]
    dataset["sample_age"] = "samples", [30.5, np.nan, 41, 52]
    return dataset


@pytest.mark.parametrize("array_backend", ["numpy", "dask", "zarr"])
def test_sgkit_sources__genotypes_and_metadata(array_backend, dataset, tmp_path):
    import sgkit

    genotypes = dataset.chunk(variants=2) if array_backend == "dask" else dataset
    if array_backend == "zarr":
        genotypes = tmp_path / "sgkit.zarr"
        sgkit.save_dataset(dataset, genotypes)
    store = load_store(genotypes, tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 1, 2, -1], [0, 1, 2, 0], [2, 0, -1, 1]]
    assert store.variants[VARIANT_FIELDS].values.tolist() == [
        ["1:5:A:G", "1", 5, "A", "G"],
        ["1:6:C:A,T", "1", 6, "C", "A,T"],
        ["X:7:G:C", "X", 7, "G", "C"],
    ]
    assert store.read_genotypes(np.array([1]), np.array([1, 2])).tolist() == [[1, 2]]
    assert store.sample_columns["age"].tolist() == ["30.5", "", "41.0", "52.0"]
    samples = select_samples(store, InputOptions(pheno_name="sample_status"))
    assert samples.phenotype.case_status.tolist() == [1, 0, 1, 0]


def test_dataset_source__fingerprint_depends_only_on_content(dataset):
    original_fingerprint = detect_source(dataset).fingerprint
    assert detect_source(dataset.chunk(variants=1)).fingerprint == original_fingerprint
    dataset.call_genotype.values[0, 0] = 1
    second_fingerprint = detect_source(dataset).fingerprint
    dataset.sample_status.values[0] = False
    assert len({original_fingerprint, second_fingerprint, detect_source(dataset).fingerprint}) == 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 2, -1, 2], ["1", "2", "", "2"]), ([5, 2, -1, -3], ["5", "2", "-1", "-3"])],
)
def test_sgkit_sources__minus_one_is_missing_only_in_a_status(dataset, tmp_path, values, expected):
    dataset["sample_member_id"] = dataset["sample_id"]
    dataset["sample_phenotype"] = "samples", values
    assert load_store(dataset, tmp_path).sample_columns["phenotype"].tolist() == expected
