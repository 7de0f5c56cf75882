"""Tests of model scoring and of model.json."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from amdr_dask.errors import InputError
from amdr_dask.results.model import Model, Term, Variant

VERSION_1_PATH = Path(__file__).with_name("model_v1.json")
QUANTITATIVE_PATH = Path(__file__).with_name("model_v2_quantitative.json")
SURVIVAL_PATH = Path(__file__).with_name("model_v2_survival.json")


def generate_model(rng, orders):
    variants = tuple(Variant(f'"é{i}\n', "1", i, "A", "C", rng.random()) for i in range(6))
    terms = tuple(
        Term(tuple(rng.permutation(6)[:order].tolist()), tuple(rng.random(3**order)), rng.random())
        for order in orders
    )
    return Model("wrsmdr", variants, terms, rng.random(), None, 0.01)


@given(st.integers(0, 99), st.lists(st.integers(1, 5), max_size=4))
def test_model_score__matches_reference(seed, orders):
    rng = np.random.default_rng(seed)
    model = generate_model(rng, orders)
    genotypes = rng.choice(np.int8([-1, 0, 1, 2]), (6, 40), p=[0.1, 0.3, 0.3, 0.3])
    expected = np.zeros(40)
    for sample_index in range(40):
        for term in model.terms:
            digits = "".join(str(genotypes[index, sample_index]) for index in term.variants)
            expected[sample_index] += term.missing if "-" in digits else term.values[int(digits, 3)]
    assert model.score(genotypes).tolist() == expected.tolist()


@pytest.mark.parametrize("orders", [[], [1, 2, 5]])
def test_model_save__round_trip(tmp_path, orders):
    model = generate_model(np.random.default_rng(0), orders)
    model.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json") == model


def test_model_save__infinite_cutoff(tmp_path):
    Model("amdr", (), (), math.inf).save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json").cutoff == math.inf


def test_model_load__format_version_1():
    genotypes = np.int8([[0, 2, 1, -1, 2], [1, 0, 1, 1, -1]])
    assert Model.load(VERSION_1_PATH).score(genotypes).tolist() == [1, 2, 0, 0.3125, 1.25]


def test_model_save__reproduces_format_version_1(tmp_path):
    path = tmp_path / "model.json"
    Model.load(VERSION_1_PATH).save(path)
    assert json.loads(path.read_text())["terms"][1]["high_risk"] == [["A/A", "yes"], ["G/G", "no"]]
    assert path.read_bytes() == VERSION_1_PATH.read_bytes()


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('"version": 1', '"version": 3', "version 3.*Upgrade"),
        ('"amdr-dask model"', '"other"', "not an amdr-dask model"),
        ("]\n}", "", "is invalid"),
        ('"cutoff"', '"cut"', "'cutoff' is missing"),
        ('"amdr"', '"other"', "method must be one of amdr, mdr, wrsmdr; got 'other'"),
        ("[0.0, 0.0, 1.0]", "[0.0, 1.0]", "term 1 requires a finite value for each of its 3 cells"),
        ("[0.0, 0.0, 1.0]", "[0.0, NaN, 1.0]", "term 1 requires a finite value"),
        ('["rs1"]', "[]", "term 1 has no variants"),
        ('["rs1"]', '["rs2"]', "'rs2' is missing"),
        ('"id": "smoke"', '"id": "rs1"', "duplicate variant ID 'rs1'"),
    ],
)
def test_model_load__invalid_file(tmp_path, original, replacement, message):
    path = tmp_path / "invalid.json"
    path.write_text(VERSION_1_PATH.read_text().replace(original, replacement))
    with pytest.raises(InputError, match=rf"invalid\.json .*{message}"):
        Model.load(path)


@pytest.mark.parametrize(
    ("path", "phenotype_type"), [(QUANTITATIVE_PATH, "quantitative"), (SURVIVAL_PATH, "survival")]
)
def test_model_save__reproduces_format_version_2(tmp_path, path, phenotype_type):
    model = Model.load(path)
    assert model.phenotype_type == phenotype_type
    assert model.score(np.int8([[0, 2, -1]])).tolist() == [0, 1, 0.0625]
    model.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == path.read_bytes()


def test_model_predict_values__requires_quantitative_model():
    scores = np.array([0.0, 2.0])
    assert Model.load(QUANTITATIVE_PATH).predict_values(scores).tolist() == [3.5, 4]
    with pytest.raises(InputError, match="got a survival one"):
        Model.load(SURVIVAL_PATH).predict_values(scores)


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('"quantitative"', '"ordinal"', "phenotype_type must be one of .*; got 'ordinal'"),
        ('"rank"', '"log"', "transform must be one of rank, none; got 'log'"),
        ('"slope": 0.25', '"slope": NaN', "slope must be finite; got 3.5 and nan"),
        ('"intercept"', '"other"', "'intercept' is missing"),
    ],
)
def test_model_load__invalid_quantitative_model(tmp_path, original, replacement, message):
    path = tmp_path / "invalid.json"
    path.write_text(QUANTITATIVE_PATH.read_text().replace(original, replacement))
    with pytest.raises(InputError, match=message):
        Model.load(path)


def test_model_load__missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        Model.load(tmp_path / "model.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_model_load__source_id_and_encodings(tmp_path, encoding):
    variants = (
        Variant("1:5:A:G", "1", 5, "A", "G", 0.3, source_id="rs1"),
        Variant("é", "1", 9, "A", "G", 0.3, source_id="é"),
    )
    path = tmp_path / "model.json"
    Model("amdr", variants, (), 1.0).save(path)
    path.write_text(path.read_text("utf-8"), encoding)
    loaded_ids = [(variant.id, variant.source_id) for variant in Model.load(path).variants]
    assert loaded_ids == [("1:5:A:G", "rs1"), ("é", "")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("1.5", "NaN", "cutoff must be a number"), ("0.3", "30", "frequency of 'rs1' must be")],
)
def test_model_load__rejects_value_out_of_range(tmp_path, old, new, message):
    path = tmp_path / "model.json"
    Model("amdr", (Variant("rs1", "1", 5, "A", "G", 0.3),), (), 1.5).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Model.load(path)
