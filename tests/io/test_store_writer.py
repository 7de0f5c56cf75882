"""Tests that the stores written by `StoreWriter` are compatible with sgkit and vcztools."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import zarr

from amdr_dask.io.import_job import GenotypeData, ImportTarget
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.settings import InputOptions
from tests.io.store_imports import run_vcz_tool
from tests.io.studies import create_study, load_store, write_bed, write_counts


def test_store_writer__output_loads_in_sgkit(store, study, tmp_path):
    import sgkit

    dataset = sgkit.load_dataset(store.url)
    assert dataset.call_genotype.dtype == np.int8 and dataset.variant_position.dtype.kind == "i"
    assert dataset.call_genotype.values.sum(axis=2).clip(-1).tolist() == study.genotypes.tolist()
    assert (dataset.call_genotype_mask.values == (study.genotypes < 0)[..., None]).all()
    assert dataset.sample_id.values.tolist() == study.sample_ids
    contigs = dataset.contig_id.values[dataset.variant_contig]
    assert contigs.tolist() == study.variants["chrom"].tolist()

    reimported_store = load_store(dataset.isel(samples=slice(10, None)), tmp_path)
    assert reimported_store.variants.equals(store.variants)
    samples = select_samples(reimported_store, InputOptions())
    assert samples.phenotype.case_status.tolist() == study.case_status[10:].tolist()


@pytest.fixture
def region_study():
    """40 variants on two chromosomes. Variant 1 has a REF of 30 bases, and 2 is unsorted."""
    study = create_study(variant_count=40)
    variants = study.variants.assign(chrom=["1"] * 20 + ["2"] * 20, pos=np.arange(10, 410, 10))
    variants.loc[1, "allele_0"], variants.loc[2, "pos"] = "A" * 30, 900
    return replace(study, variants=variants)


@pytest.mark.usefixtures("small_chunks")
def test_store_writer__region_index(region_study, tmp_path):
    group = zarr.open(load_store(write_bed(region_study, tmp_path), tmp_path).url)
    assert group.attrs["vcf_zarr_version"] == "0.5"
    assert group["variant_length"][:3].tolist() == [1, 30, 1]
    assert group["variant_position"].chunks == (48,) and group["sample_id"].chunks == (24,)
    assert group["region_index"][:].tolist() == [
        [0, 0, 10, 900, 900, 16],
        [1, 0, 170, 200, 200, 4],
        [1, 1, 210, 320, 320, 12],
        [2, 1, 330, 400, 400, 8],
    ]


@pytest.mark.usefixtures("small_chunks")
def test_store_writer__vcztools_reads_regions(region_study, tmp_path):
    store = load_store(write_bed(region_study, tmp_path), tmp_path)
    output = run_vcz_tool("vcztools", "view", "-H", "-r", "1:45-50,2:320-330", store.url)
    records, expected_indices = [line.split("\t") for line in output.splitlines()], [1, 4, 31, 32]
    assert [fields[2] for fields in records] == store.variants["id"][expected_indices].tolist()
    expected_calls = np.array(["0/0", "0/1", "1/1", "./."])[region_study.genotypes]
    calls = [[call.replace("1/0", "0/1") for call in fields[9:]] for fields in records]
    assert calls == expected_calls[expected_indices].tolist()


def test_store_writer__missing_strings_round_trip(study, tmp_path):
    store = load_store(write_counts(study, tmp_path), tmp_path)
    assert zarr.open(store.url)["contig_id"][:].tolist() == ["."]
    assert set(store.variants[["chrom", "allele_0", "allele_1"]].to_numpy().ravel()) == {""}


def test_store_writer__source_fields_round_trip(study, tmp_path):
    variants = study.variants.assign(id="rs1", chrom="23", source_chrom="23")
    variants["filter"] = ["", "q10", "q10;LowQual"] * 4
    samples = pd.DataFrame({"fid": "", "iid": study.sample_ids})
    target = ImportTarget(str(tmp_path), "origin", "fingerprint", is_resumed=False)
    target.write_store(GenotypeData(samples, samples[[]], variants, [study.genotypes]))
    stored_variants = GenotypeStore.open(tmp_path).variants
    assert stored_variants["filter"].tolist() == variants["filter"].tolist()
    assert stored_variants["id"].is_unique and set(stored_variants["source_id"]) == {"rs1"}
    assert set(stored_variants["chrom"]) == {"23"}
