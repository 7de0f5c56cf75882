"""Tests of the assignment of variants to gene intervals."""

import gzip

import pandas as pd
import pytest

from amdr_dask.errors import InputError
from amdr_dask.io.variants.genes import read_genes
from tests.io.variants.example_variants import VARIANT_GENES, VARIANTS

GTF_RECORD = '{}\tsource\t{}\t{}\t{}\t.\t+\t.\tgene_id "E1"; gene_name "{}";\n'


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        (
            "genes.bed",
            "track name=x\nchr1\t199\t300\tB\nchr1\t99\t200\tA\t0\t+\n"
            "chrX\t0\t100\tC\nchr1\t9\t20\tD\n",
        ),
        (
            "genes.bed.gz",
            "chrom start end gene\r\n1 99 200 A\r\n1 150 200 A\r\n1 199 201 B\r\n23 0 100 C\r\n",
        ),
        ("genes.csv", "chrom,start,end,gene\n1,99,200,A\n1,199,201,B\nX,0,100,C\n"),
        ("genes.csv", 'Build 38\n1;99.0;2e+02;A\n1;199;201;"B"\nX;0;1,000;C\n'),
        (
            "genes.gtf",
            "#!genome-build x\n"
            + GTF_RECORD.format(1, "gene", 100, 200, "A")
            + GTF_RECORD.format(1, "exon", 1, 9, "Z")
            + GTF_RECORD.format(1, "gene", 200, 201, "B")
            + GTF_RECORD.format("X", "gene", 1, 100, "C"),
        ),
        (
            "genes.gtf",
            GTF_RECORD.format(1, "exon", 50, 60, "A")
            + GTF_RECORD.format(1, "exon", 190, 200, "A")
            + GTF_RECORD.format(1, "exon", 200, 201, "B")
            + GTF_RECORD.format("X", "exon", 1, 100, "C"),
        ),
        (
            "genes.gff3",
            "##gff-version 3\n1\ts\tchromosome\t1\t999\t.\t.\t.\tID=chromosome:1\n"
            "1\ts\tgene\t100\t200\t.\t+\t.\tID=gene:E;Name=A\n1\ts\tncRNA_gene\t200\t201\t.\t+\t.\tID=B\n"
            "X\ts\tgene\t1\t100\t.\t+\t.\tName=%43\n##FASTA\n>1\nACGT\n",
        ),
    ],
)
def test_read_genes__file_formats(file_name, text, write_file):
    content = gzip.compress(text.encode()) if file_name.endswith(".gz") else text
    assert read_genes(write_file(file_name, content), VARIANTS) == VARIANT_GENES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t5\t300\n", "line 1.*fourth column"),
        ("1\tNA\t300\tA\n1\t5\t300\tB\n", "line 1.*NA"),
        ("contig7\t5\t300\tA\n", "contig7.*same genome build"),
    ],
)
def test_read_genes__invalid_file(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_genes(write_file("genes", text), VARIANTS)


def test_read_genes__requires_positions(write_file):
    with pytest.raises(InputError, match="no positions"):
        read_genes(write_file("genes.bed", "1\t5\t300\tA\n"), VARIANTS.assign(pos=0))


@pytest.mark.parametrize(
    ("transcript_ids", "distance"), [(("T1", "T2"), 10_000), (("T1", "T1"), 10_000_000)]
)
def test_read_genes__distant_copies_of_one_name(transcript_ids, distance, write_file):
    text = "".join(
        f'1\ts\texon\t{start}\t{start + 10}\t.\t+\t.\tgene_id "A"; transcript_id "{name}";\n'
        for name, offset in zip(transcript_ids, (0, distance), strict=True)
        for start in (offset + 100, offset + 300)
    )
    variants = pd.DataFrame({"chrom": "1", "pos": [200, distance // 2, distance + 200]})
    assert read_genes(write_file("genes.gtf", text), variants) == [("A",), (), ("A",)]


@pytest.mark.parametrize(("accession", "name"), [("NC_000001.11", "1"), ("NC_007118.7", "7")])
def test_read_genes__ncbi_gff(accession, name, write_file):
    region = "{}\tRefSeq\tregion\t1\t999\t.\t+\t.\tName={};chromosome={};gbkey=Src;genome={}\n"
    gene = "{}\tGnomon\tgene\t100\t200\t.\t+\t.\tID=gene-1;Name={}\n"
    text = (
        region.format(accession, name, name, "chromosome")
        + gene.format(accession, "A")
        + region.format("NT_187361.1", name, name, "genomic")
        + gene.format("NT_187361.1", "B")
    )
    variants = pd.DataFrame({"chrom": name, "pos": [150, 250]})
    assert read_genes(write_file("genes.gff", text), variants) == [("A",), ()]
