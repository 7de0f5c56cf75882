"""Tests of the join of metadata files to the samples of a store, through `select_samples`."""

import dataclasses

import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.samples.fam_stores import create_fam_store, read_phenotype_by_id
from tests.io.studies import create_study, load_store, write_vcf


@pytest.mark.parametrize(
    "text",
    [
        "FID IID y\ng NA12878 1\nf 007 2\nh NA 2\nf 1e5 1\n",
        "#FID\tIID\tPHENO1\ng\tNA12878\t1\nf\t007\t2\nh\tNA\t2\nf\t1e5\t1\n",
        "FID IID\ty\ng NA12878\t1\nf 007\t2\nh NA\t2\nf 1e5\t1\n",
        "#IID asthma\nNA12878 1\n007 2\nNA 2\n1e5 1\n",
        "FID IID y\n0 NA12878 1\n0 007 2\n0 NA 2\n0 1e5 1\n",
        "g NA12878 1\nf 007 2\nh NA 2\nf 1e5 1\n",
        "z ungenotyped 1\ng NA12878 1\nf 007 2\nh NA 2\nf 1e5 1\n",
        "ungenotyped,case\nNA12878,control\n007,case\nNA,case\n1e5,control\n",
        'asthma,barcode\n0,"NA12878"\n1,"007"\n1,"NA"\n0,"1e5"\n',
        "barcode,age,smoking,Status\nNA12878,31,1,0\n007,32,0,1\nNA,33,1,1\n1e5,34,0,0\n",
    ],
)
def test_read_sample_metadata__joins_by_id(text, family_store, write_file):
    expected = {"007": 1, "1e5": 0, "NA12878": 0, "NA": 1}
    assert read_phenotype_by_id(family_store, pheno=write_file("pheno", text)) == expected


@pytest.mark.parametrize("header", ["", "barcode,group\n"])
def test_read_sample_metadata__data_row_is_not_a_header(header, family_store, write_file):
    path = write_file("pheno", header + "007,patient\nNA,healthy\n1e5,patient\n")
    expected = {"007": 1, "1e5": 1, "NA": 0}
    assert read_phenotype_by_id(family_store, pheno=path, case="patient") == expected


def test_read_sample_metadata__fam_file(family_store, write_file):
    path = write_file("pheno.fam", "f 1e5 0 0 1 2\nf 007 0 0 2 1\n")
    assert read_phenotype_by_id(family_store, pheno=path) == {"007": 0, "1e5": 1}


def test_read_sample_metadata__partial_overlap(family_store, write_file, info_log):
    path = write_file("pheno", "IID y\nx 1\n1e5 0\n007 1\nNA NA\n")
    samples = select_samples(family_store, InputOptions(pheno=path))
    assert samples.store_indices.tolist() == [0, 1]
    assert samples.dropped_samples.values.tolist() == [
        ["NA12878", "not in the --pheno file"],
        ["NA", "status unknown"],
    ]
    assert "3 samples match the genotypes, 1 have no genotypes, and 1 genotyped" in info_log.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("IID y\n007 1\nNA 0\n007 0\n", "lines 2 and 4: the ID '007' is duplicated.*study.bed has"),
        ("IID y\nx 1\nz 0\n", "no ID in common.*'x', 'z'; study.bed has '007', '1e5'"),
        ("FID IID y\nx 007 1\nz NA 0\n", "no ID in common"),
        ("IID y\n7 1\nNA 0\nNA12878 1\n", "line 2: the ID '7' is '007'.*saved as numbers"),
        ("IID y\n007 1\nNA 0\n1.00E+05 1\n", r"line 4: the ID '1.00E\+05' is '1e5'"),
        ("IID y y\n007 1 1\nNA 0 0\n", "more than one column is named 'y'"),
        ("IID y\n", "no data rows below 'IID', 'y'"),
    ],
)
def test_read_sample_metadata__invalid_file(text, message, family_store, write_file):
    with pytest.raises(InputError, match=message):
        read_phenotype_by_id(family_store, pheno=write_file("pheno", text))


def test_read_sample_metadata__duplicate_iids_require_fid(tmp_path, write_file):
    store = create_fam_store(tmp_path, "1 1 -9", "1 2 -9", "2 1 -9", "3 1 -9")
    expected = {"1_1": 1, "1_2": 0, "2_1": 0, "3_1": 1}
    for text in "3 1 2\n2 1 1\n1 2 1\n1 1 2\n", "id,y\n3_1,1\n2_1,0\n1_2,0\n1_1,1\n":
        assert read_phenotype_by_id(store, pheno=write_file("pheno", text)) == expected
    with pytest.raises(InputError, match="both FID and IID"):
        read_phenotype_by_id(store, pheno=write_file("pheno", "IID y\n1 1\n2 0\n"))


def test_read_sample_metadata__vcf_exported_by_plink(tmp_path, write_file):
    study = dataclasses.replace(create_study(2), sample_ids=["f_a", "g_b"])
    store = load_store(write_vcf(study, tmp_path), tmp_path)
    path = write_file("pheno", "g b 2\nf a 1\n")
    assert read_phenotype_by_id(store, pheno=path) == {"f_a": 0, "g_b": 1}


def test_read_sample_metadata__row_numbers_are_not_ids(tmp_path, write_file):
    store = create_fam_store(tmp_path, "0 1 -9", "0 2 -9", "0 3 -9")
    with pytest.raises(InputError, match="no ID column"):
        read_phenotype_by_id(store, pheno=write_file("pheno", ",status\n0,1\n1,0\n2,1\n"))


def test_read_sample_metadata__multiple_ids_on_one_line(store, write_file):
    with pytest.raises(InputError, match="on one line"):
        read_phenotype_by_id(store, remove=write_file("remove", "P001,P002,P003\n"))


@pytest.mark.parametrize(
    "header", ["FID,sex,y\n", "id,sex,y\n", "barcode,sex,y\n", "FID,arm,y\n", ""]
)
def test_read_sample_metadata__ids_in_fid(header, tmp_path, write_file):
    store = create_fam_store(tmp_path, "a 1 -9", "b 1 -9", "c 1 -9", "d 1 -9")
    path = write_file("pheno", header + "d,2,0\nc,2,1\nb,1,0\na,1,1\n")
    phenotype = read_phenotype_by_id(store, pheno=path, pheno_name="y" if header else "COLUMN2")
    assert phenotype == {"a_1": 1, "b_1": 0, "c_1": 1, "d_1": 0}


@pytest.mark.parametrize("records", [("a a -9", "b b -9"), ("0 a -9", "0 b -9")])
def test_read_sample_metadata__only_id_column_is_fid(records, tmp_path, write_file):
    store = create_fam_store(tmp_path, *records)
    path = write_file("pheno", "FID,sick\nb,0\na,1\n")
    assert read_phenotype_by_id(store, pheno=path) == {"a": 1, "b": 0}


def test_read_sample_metadata__id_is_unique_within_family(tmp_path, write_file):
    store = create_fam_store(tmp_path, "f 1 -9", "f 2 -9", "g 1 -9", "g 2 -9")
    path = write_file("pheno", "FID,member,y\nf,2,0\nf,1,1\ng,1,0\ng,2,1\n")
    assert read_phenotype_by_id(store, pheno=path) == {"f_1": 1, "f_2": 0, "g_1": 0, "g_2": 1}


@pytest.mark.parametrize(
    ("id_names", "id_types", "id_format"), [("ID_1 ID_2", "0 0", "{0} {0}"), ("ID", "0", "{0}")]
)
def test_read_sample_metadata__oxford_sample_file(
    id_names, id_types, id_format, study, store, write_file
):
    rows = [
        f"{id_format.format(sample_id)} 0.0{index} {index % 12} {status} {index}.5\n"
        for index, (sample_id, status) in enumerate(
            zip(study.sample_ids, study.case_status, strict=True)
        )
    ]
    header = f"{id_names} missing site asthma bmi\n{id_types} 0 D B P\n"
    path = write_file("study.sample", header + "".join(rows))
    samples = select_samples(store, InputOptions(pheno=path, covar=path))
    assert samples.phenotype.case_status.tolist() == study.case_status.tolist()
    assert samples.covariates.dtypes.astype(str).to_dict() == {"site": "category"}


def test_read_sample_metadata__id_zero_is_not_a_type_row(tmp_path, write_file):
    store = create_fam_store(tmp_path, "0 0 -9", "0 1 -9", "0 2 -9")
    path = write_file("pheno", "ID y ward\n0 0 B\n1 1 A\n2 1 B\n")
    assert read_phenotype_by_id(store, pheno=path) == {"0": 0, "1": 1, "2": 1}
