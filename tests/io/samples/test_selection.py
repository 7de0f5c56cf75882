"""Tests of sample selection with phenotype, covariate, factor and ID list files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.errors import InputError
from amdr_dask.io.samples.covariates import FactorColumnError
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.samples.fam_stores import create_fam_store, read_phenotype_by_id
from tests.io.studies import create_study, load_store
from tests.io.table_writers import TABLE_WRITERS

SAMPLE_COUNT = 61  # of the `study` and `store` fixtures


@pytest.fixture(scope="module")
def metadata(study):
    return pd.DataFrame(
        {
            "id": study.sample_ids,
            "status": study.case_status,
            "bmi": 18.25 + np.arange(SAMPLE_COUNT) / 2,
            "site": np.resize(["New York", "Zürich", "Oslo"], SAMPLE_COUNT),
        }
    )


def test_select_samples__fam_with_zero_one_encoding(tmp_path):
    store = create_fam_store(tmp_path, "0 a 0", "0 b 1", "0 c -9")
    assert read_phenotype_by_id(store) == {"a": 0, "b": 1}


def test_select_samples__encoding_includes_ungenotyped_rows(tmp_path, write_file):
    store = create_fam_store(tmp_path, "0 a 0", "0 b 0")
    with pytest.raises(InputError, match="0 could be a control"):
        read_phenotype_by_id(store, pheno=write_file("pheno", "a 0\nb 1\nungenotyped 2\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("IID asthma eczema\n007 1 0\nNA 0 1\n", "'asthma', 'eczema'.*--pheno-name"),
        ("IID status class\n007 1 0\nNA 0 1\n", "'status', 'class'.*--pheno-name"),
        ("IID sex\n007 1\nNA 2\n", "no phenotype column"),
        ("IID bmi\n007 21.5\nNA 30\n1e5 25\n", "must be binary"),
    ],
)
def test_select_samples__invalid_phenotype_column(text, message, family_store, write_file):
    with pytest.raises(InputError, match=message):
        read_phenotype_by_id(family_store, pheno=write_file("pheno", text))


@pytest.mark.parametrize("table_format", TABLE_WRITERS)
def test_select_samples__table_formats(table_format, metadata, store, tmp_path):
    is_space_delimited = table_format in ("aligned", "tabs and spaces")
    names = ["bmi"] if is_space_delimited else ["bmi", "site"]
    reversed_table = metadata[["id", "status", *names]][::-1].reset_index(drop=True)
    path = TABLE_WRITERS[table_format](reversed_table, tmp_path)
    samples = select_samples(store, InputOptions(pheno=path, covar=path))
    assert samples.phenotype.case_status.tolist() == metadata["status"].tolist()
    assert samples.covariates.to_dict("list") == metadata[names].to_dict("list")


@pytest.mark.parametrize("table_format", TABLE_WRITERS)
def test_select_samples__two_unrecognized_column_names(table_format, metadata, store, tmp_path):
    table = metadata[["id", "status"]].set_axis(["barcode", "asthma"], axis=1)
    samples = select_samples(
        store, InputOptions(pheno=TABLE_WRITERS[table_format](table, tmp_path))
    )
    assert samples.phenotype.case_status.tolist() == metadata["status"].tolist()


@given(row_order=st.permutations(range(SAMPLE_COUNT)))
def test_select_samples__independent_of_row_order(row_order, metadata, store, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "permuted.csv"
    metadata.iloc[row_order].to_csv(path, index=False)
    samples = select_samples(store, InputOptions(pheno=path, covar_name=("bmi",)))
    assert samples.phenotype.case_status.tolist() == metadata["status"].tolist()
    assert samples.covariates["bmi"].tolist() == metadata["bmi"].tolist()


@pytest.mark.parametrize(
    "line_format", ["{0}\n", "{0} {0}\n", "0\t{0}\n", "{0}\n{0}\n", "{0} {0} 0 0 1 x\n"]
)
@pytest.mark.parametrize("leading_ids", [[], ["ungenotyped"]])
def test_select_samples__keep_and_remove(line_format, leading_ids, study, store, write_file):
    def write_id_list(name, sample_ids):
        return write_file(name, "".join(map(line_format.format, leading_ids + sample_ids)))

    input_options = InputOptions(
        keep=write_id_list("keep", study.sample_ids[:20]),
        remove=write_id_list("remove", study.sample_ids[3:4]),
    )
    samples = select_samples(store, input_options)
    assert samples.store_indices.tolist() == [0, 1, 2, *range(4, 20)]
    assert samples.dropped_samples["reason"].value_counts().to_dict() == {
        "not in --keep": 41,
        "in --remove": 1,
    }


@pytest.mark.parametrize("text", ["", "#FID\tIID\n"])
def test_select_samples__empty_remove_list(text, store, write_file):
    samples = select_samples(store, InputOptions(remove=write_file("remove", text)))
    assert samples.store_indices.tolist() == list(range(SAMPLE_COUNT))


def test_select_samples__covariates_and_factors(metadata, store, tmp_path):
    table = metadata.drop(columns="status").assign(
        batch=np.resize([10, 2, 1], SAMPLE_COUNT),
        smoking=np.resize(["None", "heavy", "Heavy", "NA"], SAMPLE_COUNT),
    )
    table.loc[1, "bmi"] = -9
    path = tmp_path / "covariates.csv"
    table[:-1].to_csv(path, index=False)
    samples = select_samples(store, InputOptions(covar=path, factors=("smoking",)))
    assert samples.covariates.dtypes.astype(str).to_dict() == {
        "bmi": "float64",
        "site": "category",
        "batch": "category",
    }
    assert samples.covariates["batch"].cat.categories.tolist() == ["1", "2", "10"]
    assert samples.factors["smoking"].cat.categories.tolist() == ["Heavy", "None"]
    assert samples.factors["smoking"].cat.codes[:4].tolist() == [1, 0, -1, 1]
    assert samples.dropped_samples.values.tolist() == [
        ["P001", "covariate bmi unknown"],
        ["P060", "not in the --covar file"],
    ]


@pytest.mark.parametrize(
    ("values", "flag", "error_type", "message"),
    [
        ([*range(60), "4O"], "covar_name", InputError, "line 62: '4O' is not a finite number"),
        (
            [f"barcode{index}" for index in range(SAMPLE_COUNT)],
            "covar_name",
            InputError,
            "61 distinct non-numeric values",
        ),
        (create_study().case_status, "covar_name", InputError, "determines the phenotype"),
        (np.arange(SAMPLE_COUNT) % 4, "factors", FactorColumnError, "has 4 levels"),
        (1, "factors", FactorColumnError, "has 1 levels"),
    ],
)
def test_select_samples__invalid_column(
    values, flag, error_type, message, metadata, store, tmp_path
):
    path = tmp_path / "metadata.csv"
    metadata.assign(exposure=values).to_csv(path, index=False)
    with pytest.raises(InputError, match=message) as exception_info:
        select_samples(store, InputOptions(pheno=path, **{flag: ("exposure",)}))
    assert exception_info.type is error_type


@pytest.mark.parametrize(
    ("flag", "error_type"), [("covar_name", InputError), ("factors", FactorColumnError)]
)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("age", "no column 'age'.*'SEX', 'PHENOTYPE'"),
        ("rs1", "imported with that column as a variant"),
    ],
)
def test_select_samples__absent_column(name, message, flag, error_type, store):
    with pytest.raises(InputError, match=message) as exception_info:
        select_samples(store, InputOptions(**{flag: (name,)}))
    assert exception_info.type is error_type


def test_select_samples__optional_phenotype(family_store, write_file):
    samples = select_samples(family_store, InputOptions(), require_phenotype=False)
    assert samples.phenotype.case_status.tolist() == [-1] * 4
    assert samples.dropped_samples.empty
    input_options = InputOptions(pheno=write_file("pheno", "007 2\nNA 1\n"))
    samples = select_samples(family_store, input_options, require_phenotype=False)
    assert samples.phenotype.case_status.tolist() == [1, -1, -1, 0]


def test_select_samples__public_covariates(public_data, tmp_path):
    store = load_store(public_data / "chr10/chr10", tmp_path)
    path = public_data / "chr10/subjects.csv"
    for names in ("stratum",), ():
        covariates = select_samples(store, InputOptions(covar=path, covar_name=names)).covariates
        assert list(covariates) == ["stratum"]
        assert covariates["stratum"].value_counts().to_dict() == {"JPT+CHB": 506, "CEU": 494}


@pytest.mark.parametrize("flag", ["keep", "remove"])
def test_select_samples__warns_of_unmatched_ids(flag, store, write_file, caplog):
    path = write_file("ids", "P001\n" + "".join(f"x{index}\n" for index in range(98)))
    select_samples(store, InputOptions(**{flag: path}), require_phenotype=False)
    assert f"--{flag}: 98 of 99 IDs in ids match no sample" in caplog.text


def test_exclude_samples__subsets_every_field(metadata, store, tmp_path):
    path = tmp_path / "covariates.csv"
    metadata.assign(SEX=np.resize([1, 2, 2], SAMPLE_COUNT)).to_csv(path, index=False)
    samples = select_samples(store, InputOptions(covar=path))
    subset = samples.exclude_samples(samples.store_indices < 2, "duplicate")
    assert subset.store_indices.tolist() == list(range(2, SAMPLE_COUNT))
    assert subset.sex.tolist() == samples.sex[2:].tolist()
    assert subset.covariates["SEX"].tolist() == samples.covariates["SEX"][2:].tolist()
    assert subset.dropped_samples.values.tolist() == [["P000", "duplicate"], ["P001", "duplicate"]]
    with pytest.raises(InputError, match="All cases or all controls are excluded: duplicate"):
        samples.exclude_samples(samples.phenotype.case_status == 1, "duplicate")
