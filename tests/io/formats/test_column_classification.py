"""Tests of the interpretation of table columns: sample variables, indels and centered counts."""

import numpy as np
import pandas as pd
import pytest

from amdr_dask.errors import InputError
from tests.io.studies import build_genotype_frame, create_study, load_store, read_all_genotypes

SAMPLE_COUNT = 400


def import_frame(frame, directory):
    frame.to_csv(directory / "table.csv", index=False)
    return load_store(directory / "table.csv", directory)


@pytest.mark.parametrize(
    ("name", "probabilities", "is_variant"),
    [
        ("smoker", [0.7, 0.3, 0], False),
        ("is_case", [0.5, 0.5, 0], False),
        ("Diabetes", [0.97, 0.03, 0], False),
        ("t2d", [0.97, 0.03, 0], False),
        ("T2D", [0.6, 0.4, 0], False),
        ("batch", [0, 0.5, 0.5], False),
        ("severity", [0.4, 0.2, 0.4], False),
        ("smoker", [0.95, 0.05, 0], False),
        ("is_case", [0.95, 0.05, 0], False),
        ("everSmoked", [0.95, 0.05, 0], False),
        ("unlisted", [0.6, 0.4, 0], False),
        ("FVL", [0.95, 0.05, 0], True),
        ("ACE_ID", [0.9, 0.1, 0], True),
        ("Leiden", [0, 0.05, 0.95], True),
        ("CCR5del32", [0.9, 0.1, 0], True),
        ("rs99", [0.5, 0.5, 0], True),
        ("1:1200:A:G", [0.97, 0.03, 0], True),
        ("kgp546333", [0.97, 0.03, 0], True),
        ("P1", [0.97, 0.03, 0], True),
        ("APOE", [0.49, 0.42, 0.09], True),
    ],
)
def test_find_sample_variables__column_among_rsids(name, probabilities, is_variant, tmp_path):
    study = create_study(SAMPLE_COUNT)
    frame = build_genotype_frame(study)
    frame[name] = np.random.default_rng(1).choice(3, SAMPLE_COUNT, p=probabilities)
    store = import_frame(frame, tmp_path)
    assert store.variants["id"].tolist() == [*study.variants["id"], *[name] * is_variant]
    assert (name in store.sample_columns) != is_variant
    assert any(repr(name) in warning for warning in store.provenance["warnings"]) != is_variant


def test_find_sample_variables__backcross(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (SAMPLE_COUNT, 5))).add_prefix("D1Mit")
    assert import_frame(frame, tmp_path).variant_count == 5


@pytest.mark.parametrize(
    ("tokens", "alleles"),
    [
        ("A/A,A/-,-/-", ["A", "-"]),
        ("AA,-A,--", ["A", "-"]),
        ("-/-,-/ATT,ATT/ATT", ["-", "ATT"]),
        ("+/+,+/-,-/-", ["+", "-"]),
        ("ins/ins,ins/del,del/del", ["I", "D"]),
        ("T/T,T/DEL,DEL/DEL", ["T", "D"]),
    ],
)
def test_table_source__indels(tokens, alleles, tmp_path):
    indel = np.array([*tokens.split(","), "NA"])[[0, 0, 1, 2, 3]]
    frame = pd.DataFrame({"rs1": ["C/C", "C/T", "T/T", "C/C", "NA"], "rs2": indel})
    store = import_frame(frame, tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 1, 2, 0, -1], [0, 0, 1, 2, -1]]
    assert store.variants[["allele_0", "allele_1"]].values.tolist()[1] == alleles


def test_table_source__dash_is_missing_without_indel_heterozygote(tmp_path):
    frame = pd.DataFrame({"rs1": ["C/C", "C/T", "C/-", "-/-"], "rs2": ["A/A", "A/A", "A/A", "-/-"]})
    genotypes = read_all_genotypes(import_frame(frame, tmp_path))
    assert genotypes.tolist() == [[0, 1, -1, -1], [0, 0, 0, -1]]


def test_table_source__ambiguous_deletion(tmp_path):
    frame = pd.DataFrame({"rs1": ["C/C", "C/T", "-/-"], "rs2": ["A/A", "A/-", "-/-"]})
    with pytest.raises(InputError, match=r"'-/-' is a missing genotype in column 'rs1'.*'rs2'"):
        import_frame(frame, tmp_path)


@pytest.mark.parametrize(
    ("probabilities", "is_centered"),
    [
        ([0.49, 0.42, 0.09], True),
        ([0.04, 0.32, 0.64], True),
        ([0.4, 0.02, 0.58], True),  # Inbred lines.
        ([0.03, 0.87, 0.1], False),  # Rare variants, with -1 for missing.
        ([0.02, 0.49, 0.49], False),  # A backcross, with -1 for missing.
    ],
)
def test_table_source__minus_one_without_two(probabilities, is_centered, tmp_path):
    values = np.random.default_rng(0).choice([-1, 0, 1], (SAMPLE_COUNT, 9), p=probabilities)
    store = import_frame(pd.DataFrame(values).add_prefix("rs"), tmp_path)
    np.testing.assert_array_equal(read_all_genotypes(store), values.T + is_centered)


def test_table_source__ambiguous_minus_one(tmp_path):
    values = np.random.default_rng(0).choice([-1, 0, 1], (SAMPLE_COUNT, 9), p=[0.2, 0.7, 0.1])
    with pytest.raises(InputError, match="a homozygote or a missing value"):
        import_frame(pd.DataFrame(values).add_prefix("rs"), tmp_path)


def test_table_source__fid_is_only_id_column(tmp_path):
    frame = pd.DataFrame({"FID": ["a", "b", "c"], "rs1": [0, 1, 2]})
    assert import_frame(frame, tmp_path).samples["iid"].tolist() == ["a", "b", "c"]
