"""Tests of the readers for variant lists, combination lists and variant sets."""

import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.variants.lists import read_anchors, read_combinations, read_sets
from tests.io.variants.example_variants import VARIANT_GENES, VARIANTS


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("anchors.txt", "\ufeff1:9:A:C,T\r\nrs2\r\n\r\n=rs3\r\nrs2\r\n"),
        ("anchors.txt", "1:9:A:C,T\n1:8:A:C,T\n1:7:A:C,T\nrs2 =rs3\n"),
        ("anchors.txt", "rs2 =rs3 1:9:A:C,T"),
        ("anchors.csv", 'p,SNP,proxy\n0.1,rs2,rs1\n0.2,=rs3,rs1\n0.3,"1:9:A:C,T",rs1\n'),
        ("anchors.tsv", "variant_1\tvariant_2\trs1\nrs2\t'=rs3\t1\n1:9:A:C,T\tNA\t1\n"),
        ("anchors.bim", "1 rs2 0 1 A C\n1 =rs3 0 1 A C\n1 1:9:A:C,T 0 1 A C\n"),
    ],
)
def test_read_anchors__file_formats(file_name, text, write_file):
    assert read_anchors(write_file(file_name, text), VARIANTS).tolist() == [1, 2, 3]


def test_read_anchors__ignores_trailing_comments(write_file):
    path = write_file("anchors", "rs1 # not rs2\nsnp1\t#snp2\n")
    assert read_anchors(path, VARIANTS).tolist() == [0, 4]


@pytest.mark.parametrize(
    "text",
    [
        "order\tvariant_1\tvariant_2\tvariant_3\tp\n2\tsnp1\tsnp2\tNA\t0.1\n"
        "3\trs1\trs2\t'=rs3\t0.2\n2\trs1\trs2\tNA\t0.3\n2\trs1\tabsent\tNA\t0.3\n",
        "snp1 snp2\n=rs3 rs2\trs1\nrs2 rs1\nrs1 rs2\nrs1 absent\n",
        "snp1,snp2\n=rs3,rs2,rs1\nrs2,rs1\nabsent,rs1\n",
        "CHR1 SNP1 CHR2 SNP2 SNP3 P\n1 snp1 1 snp2 NA 0\n1 rs1 1 rs2 =rs3 0\n1 rs1 1 rs2 NA 0\n"
        "1 rs1 1 absent NA 0\n",
    ],
)
def test_read_combinations__file_formats(text, write_file, info_log):
    combinations = read_combinations(write_file("combinations", text), VARIANTS)
    expected = {2: [[0, 1], [4, 5]], 3: [[0, 1, 2]]}
    assert {order: indices.tolist() for order, indices in combinations.items()} == expected
    assert "1 names match no selected variant: 'absent'" in info_log.text


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        (
            "sets.gmt",
            "set1\trs1\tB\tsnp1\t\r\nset2\t\trs2\trs1\tabsent\r\nset3\tempty set\tabsent\r\n",
        ),
        ("sets.set", "set1\nB\nsnp1\nEND\n\nset2 rs2 rs1 absent END\nset3\nEND\n"),
        ("sets.csv", 'set1,"a, b",B,snp1\nset2,,rs2,rs1\n,,,\n'),
    ],
)
def test_read_sets__file_formats(file_name, text, write_file):
    variant_sets = read_sets(write_file(file_name, text), VARIANTS, VARIANT_GENES)
    expected = {"set1": [1, 2, 4], "set2": [0, 1]}
    assert {name: indices.tolist() for name, indices in variant_sets.items()} == expected


@pytest.mark.parametrize(
    ("read_list", "text", "message"),
    [
        (read_anchors, "rs8\nrs9\n", "matches none of the selected variants.*'rs8', 'rs9'.*'rs1'"),
        (read_anchors, "", "It has no IDs"),
        (read_combinations, "rs1 rs2\nrs1 rs1\n", "line 2: 'rs1', 'rs1' is not a combination"),
        (read_combinations, "a b c d e f\n", "up to 5 distinct variants"),
        (read_combinations, "rs1 absent\n", "each combination has a variant that is not selected"),
        (read_sets, "set1\t\tTP53\n", "pass --genes for gene names"),
        (read_sets, "set1 rs1 END set2 rs2", "Terminate it with END"),
        (read_sets, "set1 rs1 END set1 rs2 END", "two sets named 'set1'"),
        (read_sets, "rs1\nrs2\n", "contains no sets"),
    ],
)
def test_list_readers__invalid_file(read_list, text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_list(write_file("list", text), VARIANTS)
