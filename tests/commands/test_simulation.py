"""`simulate` writes the same study in every format, atomically, and overwrites only with force."""

import json
import logging
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bed_reader import open_bed

from amdr_dask import InputError, scan, simulate
from amdr_dask.simulation import study, writers
from tests.io.studies import run_tool

OPTIONS = {"cases": 31, "controls": 40, "variants": 53, "missing": 0.1, "ancestries": (43, 57)}


@pytest.fixture
def dataset(monkeypatch):
    """The study in memory. The chunk sizes stay reduced, so that each writer uses several."""
    monkeypatch.setattr(study, "GENOTYPES_PER_CHUNK", 1000)
    monkeypatch.setattr(writers, "GENOTYPES_PER_TRANSPOSE_BLOCK", 1000)
    return simulate(**OPTIONS).dataset


def count_alleles(dataset):
    """Return float[sample, variant], with NaN for a missing genotype."""
    allele_counts = dataset.call_genotype.values.sum(-1).T
    return np.where(allele_counts == -2, np.nan, allele_counts)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_simulate__plink_matches_dataset(dataset, tmp_path):
    result = simulate(tmp_path, **OPTIONS)
    with open_bed(result.path) as bed:
        np.testing.assert_array_equal(bed.read(), count_alleles(dataset))
        assert list(bed.iid) == list(dataset.sample_id.values)
        assert list(bed.sid) == list(dataset.variant_id.values)
        assert list(bed.allele_1) == list(dataset.variant_allele.values[:, 1])
        assert list(bed.bp_position) == list(dataset.variant_position.values)
        assert list(bed.pheno.astype(int) - 1) == list(dataset.sample_phenotype.values)
    assert json.loads((tmp_path / "truth.json").read_text()) == result.truth
    assert list(pd.read_table(result.covariates).ancestry) == list(dataset.sample_ancestry.values)


def test_simulate__table_matches_dataset(dataset, tmp_path):
    table = pd.read_table(simulate(tmp_path, format="table", **OPTIONS).path, index_col=0)
    assert list(table.pop("status")) == list(dataset.sample_phenotype.values)
    assert list(table.columns) == list(dataset.variant_id.values)
    np.testing.assert_array_equal(table, count_alleles(dataset))


def test_simulate__zarr_matches_dataset(dataset, tmp_path):
    simulate(tmp_path, format="zarr", seed=1)
    store_path = simulate(tmp_path, format="zarr", force=True, **OPTIONS).path
    store = xr.open_zarr(store_path, concat_characters=False)
    for name in set(dataset) - {"sample_phenotype", "sample_ancestry"}:
        np.testing.assert_array_equal(store[name], dataset[name])
    assert list(store.sample_column.values[:, 0].astype(int)) == list(dataset.sample_phenotype)


def test_simulate__overwrites_only_with_force(tmp_path):
    bed_path = simulate(tmp_path).path
    original_content = bed_path.read_bytes()
    with pytest.raises(InputError, match="--force"):
        simulate(tmp_path, seed=1)
    assert bed_path.read_bytes() == original_content
    assert simulate(tmp_path, seed=1, force=True).path.read_bytes() != original_content
    assert simulate(tmp_path, force=True).path.read_bytes() == original_content


def test_simulate__write_error_leaves_directory_unchanged(tmp_path, monkeypatch):
    simulate(tmp_path)
    original_files = read_files(tmp_path)

    def raise_disk_full(genotypes):
        raise OSError("No space left on device")

    monkeypatch.setattr(writers, "_encode_bed_rows", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        simulate(tmp_path, seed=1, force=True)
    assert read_files(tmp_path) == original_files


@pytest.mark.parametrize("name", ["study.zarr/notes.txt", "study.bed"])
def test_simulate__force_retains_unrelated_files(tmp_path, name):
    format_name = "plink" if name == "study.bed" else "zarr"
    if format_name == "zarr":
        simulate(tmp_path, format="zarr", **OPTIONS)
    (tmp_path / name).write_text("unrelated")
    with pytest.raises(InputError, match="did not write it"):
        simulate(tmp_path, format=format_name, force=True, **OPTIONS)
    assert (tmp_path / name).read_text() == "unrelated"


def test_simulate__force_replaces_only_simulated_phenotype_table(tmp_path):
    simulate(tmp_path, trait="survival")
    table_path = simulate(tmp_path, trait="survival", seed=1, force=True).input_options["pheno"]
    table_path.write_text("IID\tldl\n")
    with pytest.raises(InputError, match="did not write it"):
        simulate(tmp_path, trait="survival", force=True)


@pytest.mark.parametrize("trait", ["quantitative", "survival"])
def test_simulate__scan_finds_causal_pair_in_every_format(tmp_path, client, trait):
    options = {"trait": trait, "samples": 501, "variants": 8, "missing": 0.01, "admixture": True}
    in_memory = simulate(**options)
    expected = scan(in_memory.dataset, client=client, **in_memory.input_options)
    assert expected.summary["phenotype_type"] == trait
    significant_pairs = expected.interactions.query("significant == 1")[["variant_1", "variant_2"]]
    assert significant_pairs.to_numpy().tolist() == in_memory.truth["interactions"]
    for format_name in ("plink", "table", "zarr"):
        on_disk = simulate(tmp_path / format_name, format=format_name, **options)
        result = scan(on_disk.path, client=client, **on_disk.input_options)
        np.testing.assert_allclose(result.interactions.p, expected.interactions.p)


def test_simulate__logs_command_for_survival(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with caplog.at_level(logging.INFO, "amdr_dask"):
        simulate("my study", trait="survival")
    assert shlex.split(caplog.messages[-1].partition(": ")[2]) == [
        *("amdr", "run", "my study/study.bed", "--pheno", "my study/phenotypes.tsv"),
        *("--pheno-name", "event", "--survival-time", "time", "--out", "results"),
    ]


def test_simulate__plink_epistasis_reads_quantitative_trait(tmp_path):
    truth = simulate(tmp_path, trait="quantitative", model=2).truth
    run_tool("plink1.9", "--bfile", tmp_path / "study", "--epistasis", "--out", tmp_path / "plink")
    pairs = pd.read_table(tmp_path / "plink.epi.qt", sep=r"\s+")
    assert pairs[["SNP1", "SNP2"]].to_numpy().tolist() == truth["interactions"]


def test_simulate__force_removes_only_stale_files_of_earlier_simulation(tmp_path):
    simulate(tmp_path, trait="survival")
    for name in ("covariates.tsv", "study.tsv"):
        (tmp_path / name).write_text("unrelated")
    simulate(tmp_path, format="zarr", force=True)
    expected_names = {"covariates.tsv", "study.tsv", "study.zarr", "truth.json"}
    assert {path.name for path in tmp_path.iterdir()} == expected_names


def test_simulate__force_retains_replaced_phenotype_table(tmp_path):
    table_path = simulate(tmp_path, trait="survival").input_options["pheno"]
    table_path.write_text("IID\tldl\n")
    simulate(tmp_path, force=True)
    assert table_path.exists()
