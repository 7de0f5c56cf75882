"""Tests of importing genotype tables: dialects, encodings, column classification and errors."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.studies import (
    assert_same_genotypes,
    build_genotype_frame,
    load_store,
    read_all_genotypes,
)
from tests.io.table_writers import TABLE_WRITERS

VALID_CSV = "id,y,rs1,rs2\n" + "".join(f"p{i},{i % 2},{i % 3},1\n" for i in range(40))


def import_frame(frame, directory, reserved_columns=(), **csv_options):
    frame.to_csv(directory / "table.csv", index=False, **csv_options)
    return load_store(directory / "table.csv", directory, reserved_columns)


@pytest.mark.parametrize("use_letters", [False, True])
@pytest.mark.parametrize("dialect", TABLE_WRITERS)
def test_table_source__dialects(dialect, use_letters, study, tmp_path):
    ages = 20.25 + np.arange(len(study.sample_ids))
    frame = build_genotype_frame(study, use_letters).assign(age=ages).replace("NA", None)
    if not use_letters:
        frame = frame.astype(dict.fromkeys(study.variants["id"], float))
    store = load_store(TABLE_WRITERS[dialect](frame, tmp_path), tmp_path)
    assert_same_genotypes(store, study)
    samples = select_samples(store, InputOptions(covar_name=("age",)))
    assert samples.phenotype.case_status.tolist() == study.case_status.tolist()
    assert samples.covariates["age"].tolist() == ages.tolist()


@pytest.mark.parametrize(
    "genotype_tokens",
    [
        "0,0,1,1,2",
        "0.0,0,1.0,1.00,2.0",
        "AA,AA,AG,GA,GG",
        "A/A,A/A,A/G,G|A,G/G",
        "A A,A A,A G,G A,G G",
        "aa,AA,ag,GA,gg",
        "AA,AA,Aa,aA,aa",
        "A,A,AG,AG,G",
        "0/0,0|0,0/1,1|0,1/1",
    ],
)
@pytest.mark.parametrize("missing_token", ["NA", "", "-9", "-1", "--", "00", "./.", "nan", "-9.0"])
def test_table_source__encodings(genotype_tokens, missing_token, write_file, tmp_path):
    tokens = [*genotype_tokens.split(","), missing_token]
    rows = [f"{token},{row % 2}\n" for row, token in enumerate(tokens)]
    store = load_store(write_file("table.csv", "rs1,Class\n" + "".join(rows)), tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 0, 1, 1, 2, -1]]


def test_table_source__partial_and_multiallelic_genotypes(write_file, tmp_path, info_log):
    text = "y,a,b,c\n0,A0,CC,TT\n1,A/.,CC,TT\n0,AG,CT,TT\n1,AA,AT,NN\n"
    store = load_store(write_file("table.csv", text), tmp_path)
    assert read_all_genotypes(store).tolist() == [[-1, -1, 1, 0], [0, 0, 1, 2], [0, 0, 0, -1]]
    alleles = store.variants[["allele_0", "allele_1"]].values.tolist()
    assert alleles == [["A", "G"], ["C", "A,T"], ["T", ""]]
    store.log_summary()
    assert "1 variants have more than two alleles" in info_log.text


@pytest.mark.parametrize("use_letters", [False, True])
def test_table_source__sample_columns_between_variants(use_letters, study, tmp_path, info_log):
    frame, rows = build_genotype_frame(study, use_letters), np.arange(len(study.sample_ids))
    for name, values in {"age": 20 + rows % 40, "arm": "T", "smoke": rows % 3, "Sex": 1}.items():
        frame.insert(5, name, values)
    store = import_frame(frame, tmp_path, reserved_columns=() if use_letters else ("smoke",))
    assert_same_genotypes(store, study)
    store.log_summary()
    assert "not variants: 'status', 'Sex', 'smoke', 'arm', 'age'" in info_log.text
    assert select_samples(store, InputOptions(factors=("smoke",))).factors["smoke"].nunique() == 3


def test_table_source__factor_imported_as_variant(study, tmp_path):
    store = import_frame(build_genotype_frame(study), tmp_path)
    with pytest.raises(InputError, match="imported with that column as a variant"):
        select_samples(store, InputOptions(factors=("rs3",)))


@pytest.mark.parametrize(
    ("use_letters", "invalid_token"),
    [(False, "3"), (False, "0.97"), (False, "AG"), (True, "AX"), (True, "1")],
)
def test_table_source__invalid_cell(use_letters, invalid_token, study, tmp_path):
    frame = build_genotype_frame(study, use_letters)
    frame.loc[40, "rs5"] = invalid_token
    message = f"line 42, column 'rs5': '{invalid_token}' is not a genotype"
    with pytest.raises(InputError, match=message):
        import_frame(frame, tmp_path)


def test_table_source__warns_if_over_10_percent_invalid(study, tmp_path, info_log):
    frame = build_genotype_frame(study)
    frame.loc[:10, "rs5"] = "3"
    import_frame(frame, tmp_path).log_summary()
    (warning,) = [record.message for record in info_log.records if record.levelname == "WARNING"]
    assert warning.endswith("over 10% of their values are not genotypes: 'rs5'")


@pytest.mark.parametrize("column_name", ["id", "IID", "Sample ID", "barcode", ""])
def test_table_source__sample_ids_remain_strings(column_name, tmp_path):
    sample_ids = ["007", "1e5", "NA12878", "NA", "a,b", "1"]
    frame = pd.DataFrame({column_name: sample_ids, "class": [0, 1] * 3, "rs1": [0, 1, 2] * 2})
    store = import_frame(frame, tmp_path, quoting=csv.QUOTE_NONNUMERIC)
    assert store.samples["iid"].tolist() == sample_ids


def test_table_source__no_id_column(write_file, tmp_path):
    text = ",bmi,y,rs1\n0,20.5,0,1\n1,31.5,1,2\n2,22.5,1,0\n"
    store = load_store(write_file("table.csv", text), tmp_path)
    assert store.samples["iid"].tolist() == ["1", "2", "3"]
    assert list(store.sample_columns) == ["bmi", "y"]


def test_table_source__duplicate_variant_ids(write_file, tmp_path):
    store = load_store(write_file("table.csv", "y,rs1,rs1\n0,0,1\n1,1,2\n1,2,0\n"), tmp_path)
    assert store.variants["id"].tolist() == ["rs1", "rs1_2"]


def test_table_source__mdr_file_without_header(write_file, tmp_path):
    store = load_store(write_file("table.txt", "0\t1\t2\t1\n2\t1\t0\t0\n1\t1\t1\t1\n"), tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 2, 1], [1, 1, 1], [2, 0, 1]]
    assert select_samples(store, InputOptions()).phenotype.case_status.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "id,y,rs1\n", "no samples"),
        ("t.csv", VALID_CSV[:-3], "line 41: 3 values"),
        ("t.csv", VALID_CSV + "p,1,1,1,1\n", "line 42: 5 values"),
        ("t.csv", VALID_CSV + "p1,1,1,1\n", "more than one sample: 'p1'"),
        ("t.csv", VALID_CSV + ",1,1,1\n", "line 42: no ID"),
        ("t.csv", "y,rs1\n0,0.12\n1,1.9\n", "not a table of hard calls"),
        ("t.csv.gz", gzip.compress(VALID_CSV.encode(), mtime=0)[:-20], "cannot be read"),
        ("t.xlsx", VALID_CSV, "cannot be read"),
        ("t.xls", VALID_CSV, "Save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_table_source__invalid_file(file_name, content, message, write_file, tmp_path):
    with pytest.raises(InputError, match=message):
        load_store(write_file(file_name, content), tmp_path)


def test_table_source__100000_columns(write_file, tmp_path):
    genotypes = np.random.default_rng(0).integers(0, 3, (6, 100_000))
    rows = [[f"v{i}" for i in range(100_000)], *genotypes.astype(str).tolist()]
    path = write_file("table.tsv", "".join("\t".join(row) + "\n" for row in rows))
    np.testing.assert_array_equal(read_all_genotypes(load_store(path, tmp_path)), genotypes.T)


@pytest.mark.parametrize(
    ("pattern", "sample_count", "case_count", "variant_count"),
    [
        ("asthma/*.csv", 1578, 340, 51),
        ("chr10/*.bed", 1000, 500, 28501),
        ("mbmdr/*.csv", 400, 200, 10),
        ("mdr_sample/*.txt", 400, 200, 20),
        ("gametes/*missing*", 1600, 800, 20),
        ("gametes/*1000atts*", 1600, 800, 1000),
    ],
)
def test_import_store__public_data_with_default_options(
    pattern, sample_count, case_count, variant_count, public_data, tmp_path
):
    store = load_store(public_data / pattern, tmp_path)
    phenotype = select_samples(store, InputOptions()).phenotype.case_status
    assert (len(phenotype), phenotype.sum()) == (sample_count, case_count)
    assert store.variant_count == variant_count
