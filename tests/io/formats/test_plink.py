"""Tests of importing PLINK 1 and PLINK 2 filesets."""

import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import VARIANT_FIELDS
from tests.io.studies import (
    assert_same_genotypes,
    create_study,
    format_vcf,
    load_store,
    read_all_genotypes,
    run_tool,
    write_bed,
    write_plink2,
)


def remove_last_line(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


@pytest.mark.parametrize("sample_count", [1, 2, 3, 4, 5, 8, 9])
def test_bed_fileset__row_padding(sample_count, tmp_path):
    study = create_study(sample_count, variant_count=7, missing_rate=0.2)
    store = load_store(write_bed(study, tmp_path), tmp_path)
    assert read_all_genotypes(store).tolist() == study.genotypes.tolist()


@pytest.mark.parametrize(
    "format_line",
    [
        lambda fields: "\t".join(fields) + "\n",
        lambda fields: " " + "   ".join(fields) + " \r\n",
        lambda fields: " ".join(fields) + "\textra" * (1 + int(fields[1][-1]) % 3) + "\n\n",
    ],
    ids=["tabs", "spaces and CRLF", "extra fields and blank lines"],
)
def test_bed_fileset__line_formats(format_line, study, store, tmp_path):
    bed_path = write_bed(study, tmp_path)
    for path in bed_path.with_suffix(".fam"), bed_path.with_suffix(".bim"):
        lines = [format_line(line.split()) for line in path.read_text().splitlines()]
        path.write_bytes("".join(lines).encode())
    reformatted_store = load_store(bed_path, tmp_path)
    assert_same_genotypes(reformatted_store, study)
    assert reformatted_store.sample_columns.equals(store.sample_columns)
    assert reformatted_store.variants.equals(store.variants)


def test_bed_fileset__normalizes_variant_fields(tmp_path, write_file, info_log):
    bed_path = write_bed(create_study(variant_count=7), tmp_path)
    write_file(
        "study.bim",
        "chr1 . 0 100 G A\n1 duplicate 0 1e+05 0 C\n23 duplicate 0 300 T C\n1 . 0 100 G A\n"
        "0 . 0 0 G A\nchrM NA 0 -1 G A\n1 007 0 NA G A\n",
    )
    store = load_store(bed_path, tmp_path)
    assert store.variants[VARIANT_FIELDS].values.tolist() == [
        ["1:100:A:G", "1", 100, "A", "G"],
        ["1:100000:C:", "1", 100000, "C", ""],
        ["X:300:C:T", "X", 300, "C", "T"],
        ["1:100:A:G_2", "1", 100, "A", "G"],
        ["variant", "", 0, "A", "G"],
        ["NA", "MT", -1, "A", "G"],
        ["007", "1", 0, "A", "G"],
    ]
    store.log_summary()
    assert "5 variants had a missing or duplicate ID" in info_log.text


def test_bed_fileset__chromosome_23_is_autosome_in_cattle(tmp_path, write_file):
    bed_path = write_bed(create_study(variant_count=2), tmp_path)
    write_file("study.bim", "23 a 0 1 G A\n29 b 0 1 G A\n")
    assert load_store(bed_path, tmp_path).variants["chrom"].tolist() == ["23", "29"]


@pytest.mark.parametrize(
    ("suffix", "corrupt_content", "message"),
    [
        (".bed", lambda data: data[:-1], "194 bytes, .* 63 samples .* 12 variants .* require 195"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "6c 1b 00, but a variant-major"),
        (".bed", lambda data: b"", "empty file"),
        (".bim", remove_last_line, "195 bytes.* 11 variants"),
        (".bim", lambda data: data.replace(b"3000", b"3k"), "row 3: the position '3k'"),
        (".bim", lambda data: b"", "no variants"),
        (".fam", remove_last_line, "more than the 62 samples"),
        (".fam", lambda data: data.replace(b"P002 P002", b"P002"), "row 3: fewer than the 6"),
        (".fam", lambda data: data.replace(b"P002", b"P001"), "more than one sample: '.*P001'"),
        (".fam", lambda data: b"", "no samples"),
    ],
)
def test_bed_fileset__inconsistent_files(suffix, corrupt_content, message, tmp_path):
    path = write_bed(create_study(63), tmp_path).with_suffix(suffix)
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_store(path, tmp_path)
    assert not (tmp_path / "store.zarr").exists()


def test_pgen_fileset__multiallelic_with_compressed_pvar(tmp_path, write_file):
    records = ["1 5 a A C,T GT 1/1 1/2 0/2 1/1 ./.", "1 6 b A G GT 0/0 0/1 1/1 ./. 0/0"]
    vcf_path = write_file("input.vcf", format_vcf("abcde", records))
    run_tool("plink2", "--vcf", vcf_path, "--make-pgen", "vzs", "--out", tmp_path / "study")
    store = load_store(tmp_path / "study", tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 1, 2, 0, -1], [0, 1, 2, -1, 0]]
    assert store.variants[VARIANT_FIELDS].values.tolist() == [
        ["a", "1", 5, "C", "A,T"],
        ["b", "1", 6, "A", "G"],
    ]


@pytest.mark.parametrize(
    ("suffix", "corrupt_content"),
    [(".pgen", lambda data: data[:-9]), (".pvar", remove_last_line), (".psam", remove_last_line)],
)
def test_pgen_fileset__inconsistent_files(suffix, corrupt_content, study, tmp_path):
    path = write_plink2(study, tmp_path).with_suffix(suffix)
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(InputError, match="from one fileset"):
        load_store(path, tmp_path)


def test_bed_fileset__five_column_bim(tmp_path, write_file):
    bed_path = write_bed(create_study(variant_count=2), tmp_path)
    write_file("study.bim", "1 a 100 G A\n2 b 200 T C\n")
    variants = load_store(bed_path, tmp_path).variants[VARIANT_FIELDS]
    assert variants.values.tolist() == [["a", "1", 100, "A", "G"], ["b", "2", 200, "C", "T"]]


def test_pgen_fileset__psam_with_sid(tmp_path, write_file):
    pgen_path = write_plink2(create_study(sample_count=3), tmp_path)
    write_file("plink2.psam", "#IID\tSID\tSEX\na\tblood\t1\na\tsaliva\t1\nb\tblood\t2\n")
    assert load_store(pgen_path, tmp_path).samples["iid"].tolist() == ["a", "a_saliva", "b"]


def test_pgen_fileset__dosages_without_hard_calls(tmp_path, write_file):
    text = format_vcf("abcde", ["1 5 a A G DS 0.3 0.7 1.6 1 .", "1 6 b A G DS 0 1 2 1.4 0"])
    text = text.replace("ID=GT,Number=1,Type=String", "ID=DS,Number=1,Type=Float")
    vcf_path = write_file("input.vcf", text)
    run_tool("plink2", "--vcf", vcf_path, "dosage=DS", "--make-pgen", "--out", tmp_path / "study")
    store = load_store(tmp_path / "study", tmp_path)
    assert read_all_genotypes(store).tolist() == [[0, 1, 2, 1, -1], [0, 1, 2, 1, 0]]
    assert "4 dosages have no hard call" in store.provenance["warnings"][0]
