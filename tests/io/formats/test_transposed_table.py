"""Tests of tables with one row per variant."""

import gzip

import pytest

from amdr_dask.errors import InputError
from tests.io.studies import (
    assert_same_genotypes,
    load_store,
    read_all_genotypes,
    run_tool,
    write_plink2,
)

TRAW_HEADER = "CHR\tSNP\t(C)M\tPOS\tCOUNTED\tALT\tF1_a\t0_b_1\tc_1_c_1\n"


@pytest.mark.parametrize("file_name", ["study.traw", "study.traw.gz", "study.txt"])
def test_read_traw__plink_export(file_name, study, write_file, tmp_path):
    prefix = write_plink2(study, tmp_path).with_suffix("")
    run_tool("plink2", "--pfile", prefix, "--export", "Av", "--out", prefix)
    content = prefix.with_suffix(".traw").read_bytes()
    content = gzip.compress(content) if file_name.endswith(".gz") else content
    store = load_store(write_file(file_name, content), tmp_path)
    assert_same_genotypes(store, study)
    assert store.variants[["chrom", "pos"]].equals(study.variants[["chrom", "pos"]])


def test_read_traw__dosages_and_sample_ids(write_file, tmp_path):
    path = write_file("a.traw", TRAW_HEADER + "23\trs1\t0\t5\tG\tA\t1.8\tNA\t1\n")
    store = load_store(path, tmp_path)
    assert read_all_genotypes(store).tolist() == [[2, -1, 1]]
    assert store.samples.values.tolist() == [["F1", "a"], ["0", "b_1"], ["c_1", "c_1"]]
    assert store.variants["chrom"].tolist() == ["X"]
    assert "1 dosages have no hard call" in store.provenance["warnings"][0]


def test_read_traw__invalid_cell(write_file, tmp_path):
    path = write_file("a.traw", TRAW_HEADER + "1\trs1\t0\t5\tG\tA\t1\t3\t1\n")
    with pytest.raises(InputError, match="line 2: '3' is not an allele count"):
        load_store(path, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "id,P1,P2,P3\nrs1,0,1,2\nrs2,2,1,0\nrs3,1,2,0\n",
        ",P1,P2,P3\n1:1000,AA,AG,GG\n1:2000,CC,CT,TT\n",
        "marker,P1,P2,P3\nD1Mit1,0,1,2\nD1Mit2,2,1,0\n",
        "name,chr,pos,P1,P2,P3\na,11,100,0,1,2\nb,12,200,2,1,0\n",
        "name,1,1,0,0\nN0,0,1,2,1\nN1,2,1,0,1\nN2,1,2,0,0\n",
    ],
)
def test_check_row_orientation__transposed(text, write_file, tmp_path):
    with pytest.raises(InputError, match="one row per variant"):
        load_store(write_file("table.csv", text), tmp_path)


@pytest.mark.parametrize(
    "text", ["id,APOE,ACE\nRS1,0,1\nRS2,2,0\nRS3,1,2\n", "id,rs7,rs8\nrs1,0,1\nrs2,2,0\nrs3,1,2\n"]
)
def test_check_row_orientation__sample_ids_resemble_rsids(text, write_file, tmp_path):
    store = load_store(write_file("table.csv", text), tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 2, 1], [1, 0, 2]]
