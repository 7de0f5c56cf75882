"""The samples and variants that an analysis or import selects, and the files that contain IDs."""

import os

import numpy as np
import pandas as pd
import pytest

import amdr_dask
from amdr_dask import InputError
from tests.io import studies
from tests.random_data import build_dataset

STUDY = studies.create_study(120)


@pytest.fixture
def table_path(tmp_path):
    """A table of allele counts whose phenotype column has a nonstandard name, and pheno.csv."""
    sample_index = pd.Index(STUDY.sample_ids, name="id")
    frame = pd.DataFrame(STUDY.genotypes.T, sample_index, STUDY.variants["id"])
    frame = frame.assign(asthma=STUDY.case_status)
    frame.to_csv(tmp_path / "study.csv")
    frame["asthma"].iloc[10:].to_csv(tmp_path / "pheno.csv")
    return tmp_path / "study.csv"


@pytest.mark.parametrize("options", [{}, {"pheno_name": "asthma"}])
def test_run__phenotype_is_not_variant_and_report_omits_sample_ids(
    client, table_path, tmp_path, options
):
    output_directory = tmp_path / "out"
    result = amdr_dask.run(
        table_path, output_directory, client, pheno=tmp_path / "pheno.csv", top=12, **options
    )
    assert set(result.main_effects["variant_1"]) == set(STUDY.variants["id"])
    files_with_ids = {
        path.name for path in output_directory.glob("*.*") if "P00" in path.read_text()
    }
    assert files_with_ids == {"dropped_samples.tsv"}


def test_open_genotypes__stores_phenotype_and_applies_filters(client, table_path, tmp_path):
    store_path, extract_path = tmp_path / "study.zarr", tmp_path / "extract"
    (tmp_path / "remove").write_text("P020\nP021\n")
    options = {"pheno": tmp_path / "pheno.csv", "remove": tmp_path / "remove"}
    dataset = amdr_dask.open_genotypes(table_path, store_path, client, maf=0.3, **options)

    retained_genotypes = STUDY.genotypes[:, ~np.isin(STUDY.sample_ids, ["P020", "P021"])]
    frequencies = retained_genotypes.mean(1, where=retained_genotypes >= 0) / 2
    expected_ids = STUDY.variants["id"][np.minimum(frequencies, 1 - frequencies) >= 0.3].tolist()
    assert 2 < len(expected_ids) < 12
    assert (dataset.sizes["samples"], dataset["variant_id"].values.tolist()) == (118, expected_ids)
    assert list(tmp_path.glob("study.zarr*")) == [store_path]

    extract_path.write_text("\n".join(expected_ids))
    from_table = amdr_dask.scan(table_path, client=client, extract=extract_path, **options)
    from_store = amdr_dask.scan(store_path, client=client)
    pd.testing.assert_frame_equal(from_store.interactions, from_table.interactions)
    with pytest.raises(InputError, match="into itself"):
        amdr_dask.open_genotypes(store_path, store_path, maf=0.4, force=True)


def test_run__uses_reassigned_sample_ids_of_dataset(client, tmp_path):
    dataset = amdr_dask.open_genotypes(studies.write_bed(STUDY, tmp_path), client=client)
    sample_ids = [f"new{i}" for i in range(120)]
    renamed_dataset = dataset.assign(sample_id=("samples", sample_ids))
    result = amdr_dask.run(renamed_dataset, client=client, top=1, cv=0)
    assert result.risk_scores["sample_id"].tolist() == sample_ids


def test_run__pair_without_called_samples_yields_finite_scores(client, tmp_path):
    genotypes = STUDY.genotypes[:3].copy()
    genotypes[0, :60] = genotypes[1, 60:] = -1
    result = amdr_dask.run(build_dataset(genotypes, STUDY.case_status), tmp_path, client, fdr=1)
    assert np.isfinite(result.risk_scores[["score", "score_cv"]]).all(axis=None)


def test_scan__rejects_pipe_input_url_output_and_overwritten_input(table_path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    combinations_path = tmp_path / "interactions.tsv"
    combinations_path.write_text("rs1 rs2")
    for output_directory, options, message in (
        (None, {"remove": tmp_path / "pipe"}, "not a regular file"),
        ("memory://results", {}, "not a URL"),
        (tmp_path, {"combinations": combinations_path, "force": True}, "would overwrite"),
    ):
        with pytest.raises(InputError, match=message):
            amdr_dask.scan(table_path, output_directory, **options)
