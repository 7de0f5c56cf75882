"""Tests of importing VCF and BCF files."""

import gzip

import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.identifiers import VARIANT_FIELDS
from tests.io import studies
from tests.io.studies import create_study, format_vcf, load_store, read_all_genotypes

RECORDS = [
    "chr1 10 rs1 A G GT 0/0 0|1 1|1 ./.",
    "chr1 20 . A C,T GT 1/1 1/2 0/2 1|1",
    "chrX 30 rs3 G C GT 1 0 . 0/1",
    "chrX 40 rs4 G C GT 1 0 . 1",
    "chr2 50 rs5 G C GT:DP 0/.:3 ./1:4 1/0:5 .",
    "chr2 60 rs6 G . GT 0/0 0/0 0/0 ./.",
]
EXPECTED_GENOTYPES = [
    [0, 1, 2, -1],
    [0, 1, 2, 0],
    [2, 0, -1, 1],
    [2, 0, -1, 2],
    [-1, -1, 1, -1],
    [0, 0, 0, -1],
]


@pytest.mark.parametrize(
    ("file_name", "encode_text"),
    [
        ("a.vcf", str.encode),
        ("a.vcf", lambda text: text.encode() + b"\n\n \n"),
        ("a.vcf", lambda text: text.replace("\n", "\r\n").encode()),
        ("a.vcf.gz", lambda text: gzip.compress(text.encode())),
    ],
    ids=["plain", "trailing blank line", "CRLF", "gzip"],
)
def test_vcf_source__gt_formats(file_name, encode_text, write_file, tmp_path, info_log, capfd):
    store = load_store(write_file(file_name, encode_text(format_vcf("abcd", RECORDS))), tmp_path)
    assert read_all_genotypes(store).tolist() == EXPECTED_GENOTYPES
    assert store.variants[VARIANT_FIELDS].values.tolist()[1] == ["1:20:C:A,T", "1", 20, "C", "A,T"]
    assert store.variants["chrom"].tolist() == list("11XX22")
    assert sorted(path.name for path in tmp_path.iterdir()) == [file_name, "store.zarr"]
    assert capfd.readouterr().err == ""
    store.log_summary()
    assert "1 variants have more than two alleles" in info_log.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 20 b A G DS 0.1 1.9", "1:20: there is no GT, only DS. Hard calls are required"),
        ("1 20 b A G GT 0/0/1 0/1", "1:20: a genotype has 3 alleles"),
        ("1 20 b A G GT 0/2 0/1", "1:20: a genotype has allele 2"),
        ("1 20 b A G GT 0/1", "record 2, after 1:10"),
        ("1 20 b A G GT 0/1 A/G", "record 2, after 1:10"),
        ("1 20 b A", "record 2, after 1:10|1:20: there is no GT"),
    ],
)
def test_vcf_source__invalid_record(record, message, write_file, tmp_path):
    path = write_file("a.vcf", format_vcf("ab", ["1 10 a A G GT 0/0 0/1", record]))
    with pytest.raises(InputError, match=message):
        load_store(path, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,rs1\na,1\n", "no valid VCF"),
        (format_vcf("aa", []), "each sample once"),
        (format_vcf("ab", []), "no variants"),
    ],
    ids=["not VCF", "duplicate sample", "header only"],
)
def test_vcf_source__invalid_header(text, message, write_file, tmp_path):
    with pytest.raises(InputError, match=message):
        load_store(write_file("a.vcf", text), tmp_path)


@pytest.mark.parametrize("writer", [studies.write_bgzipped_vcf, studies.write_bcf])
@pytest.mark.parametrize("offset_in_block", [0, 99])
def test_vcf_source__truncated_bgzf(writer, offset_in_block, tmp_path):
    path = writer(create_study(300, 400), tmp_path)
    content = path.read_bytes()
    # The 28-byte EOF marker starts with the same 16 bytes as every other block.
    last_block_offset = content.rindex(content[:16], 0, len(content) - 28)
    path.write_bytes(content[: last_block_offset + offset_in_block])
    with pytest.raises(InputError, match="is truncated: it has no BGZF EOF marker"):
        load_store(path, tmp_path)


@pytest.mark.parametrize("contigs", [(), ("1",), ("1", "2")])
@pytest.mark.parametrize(
    ("genotypes", "message"),
    [
        ("0/1 NA", r"\(2:20\) has the genotype 'NA' for sample 'b'"),
        ("0/1 0/", r"\(2:20\) has the genotype '0/' for sample 'b'"),
        ("0/1", r"\(2:20\) has 10 tab-separated fields, and the header has 11"),
        ("|0|1 /1/1", r"\(2:20\) has the genotype '\|0\|1'.*leading phase indicator of VCF 4.4"),
        ("0/1 0", "is truncated at 2:20"),
    ],
)
def test_vcf_source__malformed_first_record_of_contig(
    contigs, genotypes, message, write_file, tmp_path
):
    text = format_vcf("ab", ["1 10 a A G GT 0/0 0/1", f"2 20 b A G GT {genotypes}"], contigs)
    with pytest.raises(InputError, match=message):
        load_store(write_file("a.vcf", text.rstrip()), tmp_path)


@pytest.mark.parametrize("contigs", [(), ("chr1",), ("chr1", "chrX")])
def test_vcf_source__undeclared_contigs(contigs, write_file, tmp_path):
    store = load_store(write_file("a.vcf", format_vcf("abcd", RECORDS, contigs)), tmp_path)
    assert read_all_genotypes(store).tolist() == EXPECTED_GENOTYPES
