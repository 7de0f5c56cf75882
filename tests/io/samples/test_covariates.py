"""Tests of the parsing and classification of covariate columns, through `select_samples`."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from tests.io.samples.fam_stores import create_fam_store

SAMPLE_COUNT = 1200
SAMPLE_IDS = [f"P{index}" for index in range(SAMPLE_COUNT)]


def create_rng():
    return np.random.default_rng(1)


def repeat_values(*values):
    return np.resize(np.array(values, object), SAMPLE_COUNT)


def insert_code(values, code, count=36):
    return [code] * count + list(values[count:])


AGES = create_rng().integers(40, 71, SAMPLE_COUNT)
BMIS = create_rng().normal(26, 4, SAMPLE_COUNT).round(1)
INCOMES = create_rng().integers(0, 200_000, SAMPLE_COUNT)
COUNTS = create_rng().integers(0, 30, SAMPLE_COUNT)
DIFFERENCES = create_rng().normal(0, 2.5, SAMPLE_COUNT).round().astype(int)
Z_SCORES = create_rng().normal(size=SAMPLE_COUNT).round(3)


@pytest.fixture(scope="module")
def read_samples(tmp_path_factory):
    """Return a function that writes `columns` as the --pheno and --covar file, and reads it."""
    directory = tmp_path_factory.mktemp("covariates")
    store = create_fam_store(directory, *(f"0 {sample_id} -9" for sample_id in SAMPLE_IDS), sex=0)

    def read_columns(columns, log_odds=0, id_name="id", **flags):
        status = np.random.default_rng(2).logistic(size=SAMPLE_COUNT) < log_odds
        path = directory / "samples.csv"
        pd.DataFrame({id_name: SAMPLE_IDS, "status": status, **columns}).to_csv(path, index=False)
        return select_samples(store, InputOptions(pheno=path, covar=path, **flags))

    return read_columns


@pytest.mark.parametrize(("first_code", "site_count"), [(1, 60), (11001, 22)])
def test_covariate__site_codes_are_categorical(first_code, site_count, read_samples, info_log):
    sites = np.arange(SAMPLE_COUNT) % site_count
    site_effects = create_rng().normal(size=site_count)
    covariates = read_samples({"site": first_code + sites}, site_effects[sites]).covariates
    assert covariates["site"].tolist() == (first_code + sites).astype(str).tolist()
    assert "column 'site' is read as categorical" in info_log.text


@pytest.mark.parametrize("log_odds", [0, (AGES - 55) / 8, (AGES - 55) ** 2 / 80 - 2, -3])
def test_covariate__smooth_integer_is_continuous(log_odds, read_samples, info_log):
    assert read_samples({"age": AGES}, log_odds).covariates["age"].tolist() == AGES.tolist()
    assert "column 'age' is read as continuous" in info_log.text


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        *((values, code, 36) for values in (AGES, BMIS, INCOMES) for code in (-999, 9999)),
        (AGES, 99, 36),
        (AGES, -1, 36),
        (AGES, -1000, 36),
        (AGES, -1000, 1),
        (AGES, 1000, 36),
        (COUNTS, -3, 36),
        (COUNTS, -1, 200),
        (COUNTS / 10, -1, 36),
        (DIFFERENCES, -50, 36),
        (BMIS, 999.9, 36),
        (BMIS, -1000, 36),
        (Z_SCORES, -99, 1),
    ],
)
def test_covariate__missing_value_code(values, code, count, read_samples):
    with pytest.raises(InputError, match=rf"column 'x': {code} \({count} samples\).*with NA"):
        read_samples({"x": insert_code(values, code, count)})


@pytest.mark.parametrize(
    "values",
    [
        insert_code(AGES, 99, 1),
        insert_code(INCOMES, 9999, 1),
        DIFFERENCES,
        insert_code(DIFFERENCES, "-9.0"),
        create_rng().integers(-9, 10, SAMPLE_COUNT),
        5 * DIFFERENCES,
        insert_code(INCOMES // 100 + 1000, 0, 700),
        create_rng().integers(18, 100, SAMPLE_COUNT),
        create_rng().integers(-20, 21, SAMPLE_COUNT),
        create_rng().poisson(4, SAMPLE_COUNT) - 1,
        create_rng().lognormal(4, 1.5, SAMPLE_COUNT).round(),
        100 - create_rng().geometric(0.35, SAMPLE_COUNT),
        insert_code(10 * Z_SCORES.round(1), "-9.0"),
        insert_code(BMIS.round(2) + 0.125, 26, 5),
    ],
)
def test_covariate__measurements_are_unchanged(values, read_samples):
    assert read_samples({"x": values}).covariates["x"].tolist() == list(map(float, values))


@pytest.mark.parametrize("values", [BMIS, Z_SCORES, repeat_values("a", "b")])
@pytest.mark.parametrize("code", ["-9", "-9.0"])
def test_covariate__minus_nine_outside_range_is_missing(values, code, read_samples):
    assert read_samples({"x": insert_code(values, code)}).ids.tolist() == SAMPLE_IDS[36:]


@pytest.mark.parametrize("values", [10 * Z_SCORES, DIFFERENCES])
def test_covariate__ambiguous_minus_nine(values, read_samples):
    with pytest.raises(InputError, match=r"line 2: '-9' occurs 3\d times"):
        read_samples({"x": insert_code(values, "-9")})


def test_covariate__several_negative_codes(read_samples):
    values = pd.Series([-1, -3, -10] * 12 + list(COUNTS[36:]))
    with pytest.raises(InputError, match=r"-10 \(12 samples\), -3 .*, -1 .* from 0 to 29.*ranks"):
        read_samples({"x": values})
    assert read_samples({"x": values.rank()}).covariates["x"].tolist() == values.rank().tolist()


@pytest.mark.parametrize(
    ("case_range", "control_range"), [((20, 56), (50, 85)), ((45, 60), (20, 85))]
)
def test_covariate__age_with_step_in_risk_is_continuous(case_range, control_range, read_samples):
    rng = create_rng()
    is_case = np.arange(SAMPLE_COUNT) % 2 == 0
    ages = np.where(
        is_case, rng.integers(*case_range, SAMPLE_COUNT), rng.integers(*control_range, SAMPLE_COUNT)
    )
    samples = read_samples({"age": ages}, np.where(is_case, 99, -99))
    assert samples.covariates["age"].tolist() == ages.tolist()


def test_covariate__site_codes_with_trend_are_categorical(read_samples):
    sites = np.arange(SAMPLE_COUNT) % 30
    site_effects = np.linspace(-2, 2, 30) + create_rng().normal(size=30)
    assert read_samples({"site": sites}, site_effects[sites]).covariates["site"].dtype == "category"


@pytest.mark.parametrize("cells", [("1,000", "2,000"), ("1.000", "2.000")])
def test_covariate__ambiguous_thousands_separator(cells, read_samples):
    with pytest.raises(InputError, match=f"line 4: '{cells[0]}' could have a decimal or thousands"):
        read_samples({"dose": repeat_values(500, 750, *cells)})


@pytest.mark.parametrize(
    ("cells", "other_cell", "expected"),
    [
        (("500", "1,000"), "0.5", ["500", "1000"]),
        (("500", "1.000"), "0,5", ["500", "1000"]),
        (("1,250", "2,125"), "0,5", ["1.25", "2.125"]),
        (("1,000", "2,000,000"), "a", ["1000", "2000000"]),
        (("1.000,5", "2.000"), "a", ["1000.5", "2000"]),
        (("500", "1\u00a0000"), "a", ["500", "1000"]),
        (("2", "1.125"), "a", ["2", "1.125"]),
    ],
)
def test_covariate__unambiguous_separator(cells, other_cell, expected, read_samples):
    covariates = read_samples({"dose": repeat_values(*cells), "other": other_cell}).covariates
    assert covariates["dose"][:2].tolist() == expected


def test_covariate__mostly_missing(read_samples):
    with pytest.raises(InputError, match="column 'ldl' is missing for 1,080 of 1,200 samples"):
        read_samples({"age": AGES, "ldl": insert_code(BMIS, "", 1080)})
    assert len(read_samples({"ldl": insert_code(BMIS, "", 600)}).ids) == 600


@pytest.mark.parametrize(
    ("name", "cells", "id_name", "expected"),
    [
        ("SEX", (1, 2, 1, 2, 0), "id", ["1", "2"]),
        ("SEX", (1, 2, 0, 0), "IID", ["1", "2"]),
        ("sex", (0, 1), "IID", ["0", "1"]),
        ("gender", (0, 0, 1, 1, 2), "id", ["0", "1", "2"]),
        ("site", ("CEU", "YRI", "NONE"), "IID", ["CEU", "YRI"]),
        ("site", ("Oslo", "Rome", "NONE"), "id", ["Oslo", "Rome"]),
        ("smoking", ("NONE", "LIGHT", "HEAVY"), "id", ["HEAVY", "LIGHT", "NONE"]),
        ("drug", ("NONE", "statin"), "IID", ["NONE", "statin"]),
        ("site", ("Zu\u0308rich", "Z\u00fcrich", "Oslo", "Ｏｓｌｏ"), "id", ["Oslo", "Zürich"]),
    ],
)
def test_covariate__levels(name, cells, id_name, expected, read_samples):
    covariates = read_samples({name: repeat_values(*cells)}, id_name=id_name).covariates
    assert covariates[name].cat.categories.tolist() == expected


@pytest.mark.parametrize("cells", [(2, 1, "NA"), ("Females", "M", "?"), (0, 1, "")])
def test_select_samples__sex(cells, read_samples):
    columns = {"Gender": repeat_values(*cells), "age": AGES}
    samples = read_samples(columns, covar_name=("age",))
    assert (samples.sex[:3].tolist(), samples.sex_covariate_name) == ([2, 1, 0], None)
    assert read_samples(columns).sex_covariate_name == "Gender"


def test_cat_covar_name__overrides_detection(read_samples):
    columns = {"age": AGES, "site": insert_code(AGES, 999), "plate": insert_code(AGES, "7b")}
    covariates = read_samples(columns, cat_covar_name=("site-plate",)).covariates
    assert covariates.dtypes.astype(str).tolist() == ["float64", "category", "category"]
    assert covariates.iloc[0].tolist() == [AGES[0], "999", "7b"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"covar_name": ("PC1-PC3",)}, ["PC1", "PC2", "PC3"]),
        ({"covar_name": ("pc2-3", "PC2")}, ["PC2", "PC3"]),
        ({"covar_name": ("age-PC10",)}, ["age", "PC1", "PC10"]),
        ({"covar_name": ("age-PC1",)}, ["age-PC1"]),
        ({"covar_name": ("age",), "cat_covar_name": ("PC1-PC2",)}, ["age", "PC1", "PC2"]),
    ],
)
def test_covar_name__ranges(flags, expected, read_samples):
    columns = dict.fromkeys(["age", "PC1", "PC10", "PC2", "PC3", "age-PC1"], AGES)
    assert list(read_samples(columns, **flags).covariates) == expected


def test_covar_name__range_with_absent_column(read_samples):
    with pytest.raises(InputError, match="--covar-name: there is no column 'PC2'"):
        read_samples({"PC1": AGES, "PC3": AGES}, covar_name=("PC1-PC3",))


def test_metadata_columns__expands_ranges():
    options = InputOptions(covar_name=("PC1-PC3",), cat_covar_name=("site-arm",))
    assert {"PC1", "PC2", "PC3", "site", "arm"} <= set(options.metadata_columns)
