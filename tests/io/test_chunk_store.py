"""Tests of stores in which the writer omitted the chunks that contain only zeros."""

import pickle
import shutil
from dataclasses import replace

import pytest
import zarr

from amdr_dask import open_genotypes
from amdr_dask.errors import CorruptStoreError
from amdr_dask.io.store_reader import GenotypeStore
from tests.io.store_imports import run_vcz_tool
from tests.io.studies import (
    assert_same_genotypes,
    read_all_genotypes,
    run_tool,
    write_bgzipped_vcf,
    write_bio2zarr,
)


@pytest.fixture(scope="module")
def sparse_study(study):
    """A study whose first five variants are homozygous for the reference, on one chromosome."""
    genotypes = study.genotypes.copy()
    genotypes[:5], genotypes[5, 0] = 0, -1
    variants = study.variants.assign(chrom="1", pos=range(1, len(genotypes) + 1))
    return replace(study, genotypes=genotypes, variants=variants)


@pytest.fixture(scope="module")
def template_path(sparse_study, tmp_path_factory):
    path = write_bio2zarr(sparse_study, tmp_path_factory.mktemp("sparse"))
    shutil.rmtree(path / "call_genotype/0")
    shutil.rmtree(path / "call_genotype_mask/0")
    (path / "variant_contig/0").unlink()
    zarr.open(path).attrs["source"] = "bio2zarr-0.2.1"
    return path


@pytest.fixture
def store_path(template_path, tmp_path):
    return shutil.copytree(template_path, tmp_path / "study.vcz")


def test_open__current_bio2zarr(sparse_study, tmp_path):
    vcf_path, path = write_bgzipped_vcf(sparse_study, tmp_path), tmp_path / "study.vcz"
    run_tool("bcftools", "index", vcf_path)
    run_vcz_tool("vcf2zarr", "convert", "--no-progress", "-p", 0, "-l", 5, vcf_path, path)
    assert not (path / "variant_contig/0").exists() and not (path / "call_genotype/0.0.0").exists()
    store = GenotypeStore.open(path)
    assert_same_genotypes(store, sparse_study)
    assert set(store.variants["chrom"]) == {"1"}


def test_open__omitted_chunks_are_zeros(store_path, sparse_study):
    store = GenotypeStore.open(store_path)
    assert_same_genotypes(store, sparse_study)
    assert set(store.variants["chrom"]) == {"1"}
    dataset = pickle.loads(pickle.dumps(open_genotypes(store_path)))
    genotypes = dataset["call_genotype"].sum("ploidy").clip(-1)
    assert genotypes.values.tolist() == sparse_study.genotypes.tolist()


@pytest.mark.parametrize("key", ["call_genotype/1/0/0", "sample_id/0", "variant_allele/0/0"])
def test_open__chunk_that_cannot_be_zeros_is_required(store_path, key):
    (store_path / key).unlink()
    with pytest.raises(CorruptStoreError, match=f"is missing {key}"):
        store = GenotypeStore.open(store_path)
        assert len(store.samples) and len(store.variants) and len(read_all_genotypes(store))


def test_open__earlier_bio2zarr_omits_no_chunk(store_path):
    zarr.open(store_path).attrs["source"] = "bio2zarr-0.1.7"
    with pytest.raises(CorruptStoreError, match="is missing call_genotype/0/0/0"):
        read_all_genotypes(GenotypeStore.open(store_path))
