"""Tests of reading quantitative and survival phenotypes, and the exposure."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.samples.selection import select_samples
from amdr_dask.settings import InputOptions
from amdr_dask.stats.phenotype import PhenotypeType
from tests.io.samples.fam_stores import create_fam_store
from tests.io.studies import build_genotype_frame, create_study, load_store, write_bed

SAMPLE_COUNT = 61
POSITIVE_VALUES = np.random.default_rng(0).normal(120, 15, SAMPLE_COUNT).round(2)
SIGNED_VALUES = np.linspace(-12.05, 12.05, SAMPLE_COUNT).round(2)
SIGNED_INTEGERS = np.resize(np.arange(-8, 12), SAMPLE_COUNT)
AGES = np.random.default_rng(1).uniform(20, 80, SAMPLE_COUNT).round(1)
EVENTS = np.resize([1, 1, 0], SAMPLE_COUNT)


def replace_first(values, *cells):
    return [*cells, *values[len(cells) :]]


def repeat_values(values):
    return np.resize(values.split("|"), SAMPLE_COUNT)


@pytest.fixture
def write_columns(tmp_path, store):
    """Return a function that writes a table of `columns` for `store`, and returns its path."""

    def write_table(columns, name="traits.tsv", store=store):
        table = pd.DataFrame({"IID": store.samples["iid"], **columns})
        table.to_csv(tmp_path / name, sep="\t", index=False)
        return tmp_path / name

    return write_table


@pytest.fixture
def read_samples(store, write_columns):
    """Return a function that selects the samples, with `columns` as the --pheno file."""
    return lambda columns, **flags: select_samples(
        store, InputOptions(pheno=write_columns(columns), **flags)
    )


@pytest.mark.parametrize(("transform", "expected"), [("rank", True), ("none", False)])
def test_select_samples__quantitative(read_samples, transform, expected):
    samples = read_samples({"bp": replace_first(POSITIVE_VALUES, "NA")}, transform=transform)
    assert samples.phenotype.type is PhenotypeType.QUANTITATIVE
    assert samples.phenotype.values.tolist() == POSITIVE_VALUES[1:].tolist()
    assert samples.phenotype.uses_rank_transform is expected
    assert samples.dropped_samples.values.tolist() == [["P000", "phenotype unknown"]]


def test_select_samples__detects_type_from_distinct_numbers(read_samples):
    ten_values = repeat_values("1|2|3|4|5|6|7|8|9|10|10.0|-9")
    with pytest.raises(InputError, match=r"'y' has 10 values.*--case.*--pheno-type quantitative"):
        read_samples({"y": ten_values})
    assert read_samples({"y": ten_values}, pheno_type="quantitative").phenotype.values.max() == 10
    eleven_values = {"y": np.arange(SAMPLE_COUNT) % 11}
    assert read_samples(eleven_values).phenotype.type is PhenotypeType.QUANTITATIVE
    assert read_samples(eleven_values, case="3", control="4").phenotype.is_binary
    with pytest.raises(InputError, match="11 values"):
        read_samples(eleven_values, pheno_type="binary")


@pytest.mark.parametrize(
    ("values", "cell", "expected"),
    [
        (POSITIVE_VALUES, "-9", np.nan),
        (POSITIVE_VALUES, "-9.0", np.nan),
        (POSITIVE_VALUES, "131,5", 131.5),
        (POSITIVE_VALUES, "1,250.5", 1250.5),
        (POSITIVE_VALUES, "0.00000000000000000012", 1.2e-19),
        (SIGNED_INTEGERS, "-9.0", -9),
        (SIGNED_INTEGERS, "-9.0001", -9.0001),
        (SIGNED_VALUES / 4, "-9.0001", -9.0001),
    ],
)
def test_read_phenotype__measurement_notation(store, write_columns, values, cell, expected):
    input_options = InputOptions(pheno=write_columns({"y": replace_first(values, cell)}))
    phenotype = select_samples(store, input_options, require_phenotype=False).phenotype
    np.testing.assert_equal(phenotype.values, replace_first(values, expected))


def test_read_phenotype__lower_limit_is_not_a_code(read_samples):
    values = np.maximum(SIGNED_VALUES / 4, -1)
    assert read_samples({"y": values}).phenotype.values.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (replace_first(POSITIVE_VALUES, "high"), "line 2: 'high' is not a finite number"),
        (replace_first(POSITIVE_VALUES, "Inf"), "line 2: 'Inf' is not a finite number"),
        (replace_first(POSITIVE_VALUES, "<0.5"), "line 2: '<0.5'.*detection limit"),
        (replace_first(POSITIVE_VALUES, "-99"), r"-99 \(1 samples\) may denote a missing"),
        (replace_first(POSITIVE_VALUES, "9999"), r"9999 \(1 samples\) may denote a missing"),
        (replace_first(POSITIVE_VALUES, *["5000"] * 3), r"5000 \(3 samples\) may denote"),
        (replace_first(POSITIVE_VALUES.round().astype(int), "1,250"), "decimal or thousands"),
        (replace_first(SIGNED_VALUES, "-9.0"), "line 2: '-9.0'.*and -9.0001 if"),
        (replace_first(SIGNED_INTEGERS, *["-9.0"] * 3), r"'-9.0' \(3 samples\)"),
        (replace_first(SIGNED_INTEGERS, "-9"), "line 2: '-9'.*NA if it is missing, and -9.0 if"),
        (replace_first(SIGNED_VALUES / 4, "-9.0"), "line 2: '-9.0'.*and -9.0001 if"),
        (replace_first(SIGNED_VALUES, *["-9.0"] * 9), r"'-9.0' \(9 samples\)"),
        (repeat_values("4.5|NA"), "has only the value 4.5"),
        (repeat_values("NA"), "has no values"),
        (replace_first(POSITIVE_VALUES, *["NA"] * 42), "19 samples remain.*42 phenotype unknown"),
    ],
)
def test_read_phenotype__invalid_measurements(read_samples, values, message):
    with pytest.raises(InputError, match=f"traits.tsv, column 'y'.*{message}"):
        read_samples({"y": values}, pheno_type="quantitative")


def test_read_phenotype__minus_nine_is_missing_in_fam(tmp_path):
    values = replace_first(SIGNED_VALUES, -9, 0)
    store = create_fam_store(tmp_path, *(f"0 P{index} {y}" for index, y in enumerate(values)))
    assert select_samples(store, InputOptions()).phenotype.values.tolist() == values[1:]


@pytest.mark.parametrize(
    ("name", "values", "flags"),
    [
        ("event", "1|1|0", {}),
        ("died", "TRUE|TRUE|FALSE", {}),
        ("status", "Dead|dead|Alive", {}),
        ("OS_STATUS", "1:DECEASED|1:DECEASED|0:LIVING", {}),
        ("censored", "event|event|censored", {}),
        ("status", "2|2|1", {"case": "2"}),
        ("censored", "0|0|1", {"case": "0"}),
        ("outcome", "progressed|progressed|stable", {"control": "stable"}),
    ],
)
def test_select_samples__survival(read_samples, name, values, flags):
    times = replace_first(POSITIVE_VALUES, "-9", "NA", 0)
    columns = {"days": times, name: repeat_values(values)}
    phenotype = read_samples(columns, survival_time="days", **flags).phenotype
    assert phenotype.type is PhenotypeType.SURVIVAL
    assert phenotype.values.tolist() == EVENTS[2:].tolist()
    assert phenotype.times.tolist() == times[2:]


@pytest.mark.parametrize(("values", "flags"), [("1", {}), ("dead", {}), ("2", {"case": "2"})])
def test_select_samples__no_censoring(read_samples, values, flags):
    columns = {"days": POSITIVE_VALUES, "event": repeat_values(values), "arm": EVENTS}
    samples = read_samples(columns, survival_time="days", covar_name=("arm",), **flags)
    assert samples.phenotype.values.tolist() == [1] * SAMPLE_COUNT


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("event", "0|1|1|2", r"'1' \(30\), '0' \(16\), '2' \(15\): 3 values.*must be binary"),
        ("event", "0", r"'0' \(61\), and no event"),
        ("event", "1|0|0|0|0|0|0", "9 events remain, and at least 10"),
        ("status", "1|2", "--case. In R's survival package, it is 2"),
        ("censored", "1|0", "--case. The column name"),
        ("is_alive", "yes|no", "--case. The column name"),
        ("status", "dead|relapsed", "either the event or censoring"),
    ],
)
def test_read_phenotype__invalid_events(read_samples, name, values, message):
    with pytest.raises(InputError, match=f"traits.tsv, column '{name}'.*{message}"):
        read_samples({"days": POSITIVE_VALUES, name: repeat_values(values)}, survival_time="days")


@pytest.mark.parametrize(
    ("name", "times", "message"),
    [
        ("days", replace_first(POSITIVE_VALUES, "-3"), "line 2: '-3' is a negative survival time"),
        ("days", replace_first(POSITIVE_VALUES, "12+"), r"'12\+' is not a finite number"),
        ("days", replace_first(POSITIVE_VALUES, "9999"), "9999.*may denote a missing value"),
        ("days", repeat_values("365"), "has only the value 365"),
        ("end", repeat_values("2021-03-04|2022-01-05"), "'2021-03-04' is a date"),
        ("end", repeat_values("4 Mar 2021|5 Jan 2022"), "'4 Mar 2021' is a date"),
        ("end", repeat_values("20210304|20220105"), "'20210304' is a date"),
        ("end_date", repeat_values("44259|44566"), "'44259' could be the serial number"),
    ],
)
def test_read_phenotype__invalid_times(read_samples, name, times, message):
    with pytest.raises(InputError, match=f"traits.tsv, column '{name}'.*{message}"):
        read_samples({name: times, "event": EVENTS}, survival_time=name)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"survival_time": "days", "pheno_name": "days"}, "both --survival-time and the phenotype"),
        ({"survival_time": "days", "pheno_type": "quantitative"}, "does not apply"),
        ({"case": "1", "pheno_type": "quantitative"}, "--case 1 does not apply"),
        ({"survival_time": "days"}, "ambiguous.*event.*status"),
    ],
)
def test_read_phenotype__conflicting_flags(read_samples, flags, message):
    with pytest.raises(InputError, match=message):
        read_samples({"days": POSITIVE_VALUES, "event": EVENTS, "status": EVENTS[::-1]}, **flags)


@pytest.mark.parametrize("name", ["bp", "age"])
def test_read_phenotype__only_column_of_genotype_table(tmp_path, study, name):
    table = build_genotype_frame(study).drop(columns="status").assign(**{name: POSITIVE_VALUES})
    table.to_csv(tmp_path / "table.csv", index=False)
    store = load_store(tmp_path / "table.csv", tmp_path)
    assert select_samples(store, InputOptions(), require_phenotype=False).phenotype_name is None
    if name == "age":
        with pytest.raises(InputError, match=r"'age' could be .* a covariate.*--pheno-name"):
            select_samples(store, InputOptions())
    else:
        assert select_samples(store, InputOptions()).phenotype_name == "bp"


@pytest.mark.parametrize("covariate_file_name", ["traits.tsv", "copy.tsv"])
def test_select_samples__phenotypes_are_not_default_covariates(
    store, write_columns, covariate_file_name
):
    columns = {"days": POSITIVE_VALUES, "died": EVENTS, "ldl": SIGNED_VALUES, "age": AGES}
    input_options = InputOptions(
        pheno=write_columns(columns),
        covar=write_columns(columns, covariate_file_name),
        survival_time="days",
    )
    samples = select_samples(store, input_options, other_phenotype_names=["LDL"])
    assert list(samples.covariates) == ["age"]


def test_select_samples__exposure(read_samples, write_columns):
    columns = {"smoking": replace_first(repeat_values("never|past|current"), "NA"), "age": AGES}
    path = write_columns(columns, "covariates.tsv")
    samples = read_samples({"bp": POSITIVE_VALUES}, covar=path, interaction="Smoking")
    assert samples.exposure_name == "smoking"
    assert samples.covariates.dtypes.to_dict() == {"age": float, "smoking": "category"}
    assert samples.dropped_samples["sample_id"].tolist() == ["P000"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"interaction": "bp"}, "'bp' is also the phenotype"),
        ({"interaction": "arm", "factors": ("arm",)}, "'arm' is also in --factors"),
        ({"interaction": "site"}, "'site' has only the value 'a'.*--interaction"),
        ({"interaction": "log_bp"}, "'log_bp' determines the phenotype.*--interaction"),
        ({"covar_name": ("log_bp",)}, "'log_bp' determines the phenotype.*--covar-name"),
        ({"survival_time": "bp", "covar_name": ("log_bp",)}, "'log_bp' determines the phenotype"),
        ({"survival_time": "bp", "covar_name": ("arm",)}, "'arm' determines.*both events and"),
    ],
)
def test_select_samples__unusable_exposure_or_covariate(read_samples, flags, message):
    columns = {"bp": POSITIVE_VALUES, "log_bp": np.log(POSITIVE_VALUES), "site": "a"}
    name = "event" if "survival_time" in flags else "bp"
    with pytest.raises(InputError, match=message):
        read_samples(columns | {"event": EVENTS, "arm": EVENTS}, pheno_name=name, **flags)


def test_exclude_samples__retains_sufficient_events(read_samples):
    samples = read_samples({"days": POSITIVE_VALUES, "event": EVENTS}, survival_time="days")
    indices = np.arange(SAMPLE_COUNT)
    phenotype = samples.exclude_samples(indices < 30, "--mind").phenotype
    assert phenotype.times.tolist() == POSITIVE_VALUES[30:].tolist()
    with pytest.raises(InputError, match=r"7 events remain.*--mind.*'event'"):
        samples.exclude_samples(indices < 50, "--mind")


def test_select_samples__distinguishes_center_codes_from_ages(tmp_path, write_columns):
    store = load_store(write_bed(create_study(1500), tmp_path), tmp_path)
    rng = np.random.default_rng(0)
    centers, ages = rng.integers(1, 61, 1500), rng.integers(20, 80, 1500)
    effects, baseline = rng.normal(0, 0.6, 61)[centers] + ages / 20, rng.normal(size=1500)
    columns = {
        "center": centers,
        "age": ages,
        "baseline": baseline,
        "y": 100 + effects + 8 * baseline + rng.normal(size=1500),
        "days": rng.exponential(np.exp(-effects)),
        "event": rng.random(1500) < 0.7,
    }
    common_flags = {"pheno": write_columns(columns, store=store), "covar_name": tuple(columns)[:3]}
    for flags in {"pheno_name": "y"}, {"pheno_name": "event", "survival_time": "days"}:
        covariates = select_samples(store, InputOptions(**common_flags, **flags)).covariates
        assert covariates.dtypes.tolist() == ["category", float, float]


def test_read_phenotype__reports_first_value_with_unit(read_samples):
    with pytest.raises(InputError, match=r"line 2: '[\d.]+%' is not a finite number"):
        read_samples({"fat": [f"{age}%" for age in AGES]})


def test_read_phenotype__rejects_competing_events(read_samples):
    columns = {"days": POSITIVE_VALUES, "event": repeat_values("0|1|1|2")}
    with pytest.raises(InputError, match=r"'2' \(15\) besides --case 1.*as censored.*write NA"):
        read_samples(columns, survival_time="days", case="1", control="0")


@pytest.mark.parametrize("columns", [{"a": AGES, "b": AGES}, {"y": "NA"}, {"y": 1}, {"sex": 1}])
def test_read_phenotype__remedy_omits_given_pheno_flag(read_samples, columns):
    with pytest.raises(InputError, match=r"Select the phenotype column with --pheno-name\.$"):
        read_samples(columns)


@pytest.mark.parametrize(
    ("names", "preferred_type", "expected_name"),
    [
        (("status", "ldl", "age"), PhenotypeType.QUANTITATIVE, "ldl"),
        (("status", "age"), PhenotypeType.QUANTITATIVE, "status"),
        (("trait", "asthma"), PhenotypeType.BINARY, "asthma"),
    ],
)
def test_select_samples__preferred_type(store, write_columns, names, preferred_type, expected_name):
    columns = {name: EVENTS if name in ("status", "asthma") else AGES for name in names}
    input_options = InputOptions(pheno=write_columns(columns))
    samples = select_samples(store, input_options, preferred_type=preferred_type)
    assert samples.phenotype_name == expected_name


def test_read_phenotype__comma_separated_names_suggest_list(read_samples):
    with pytest.raises(InputError, match=r"pheno_name=\['ldl', 'hdl'\]"):
        read_samples({"ldl": AGES, "hdl": AGES}, pheno_name="ldl,hdl")


def test_select_samples__variant_as_exposure_suggests_anchors(store, read_samples):
    with pytest.raises(InputError, match=r"is a variant.*--anchors"):
        read_samples({"bp": POSITIVE_VALUES}, interaction=store.variants["id"].iloc[0])
