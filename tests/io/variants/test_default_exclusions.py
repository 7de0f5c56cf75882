"""Tests of the variants that are excluded by default: by chromosome, FILTER and position."""

import pytest

from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.variants import selection
from amdr_dask.io.variants.lists import read_combinations, read_sets
from amdr_dask.io.variants.selection import classify_chromosomes, select_variants
from amdr_dask.settings import InputOptions
from tests.io.studies import (
    create_study,
    format_vcf,
    load_store,
    run_tool,
    write_bed,
    write_plink2,
)


def select_indices(store, **options):
    return select_variants(store, InputOptions(**options)).variant_indices.tolist()


def format_chromosome_vcf(chromosomes):
    return format_vcf("ab", [f"{name} 5 . A G GT 0/0 0/1" for name in chromosomes])


def load_bed_store(chromosomes, directory):
    study = create_study(variant_count=len(chromosomes))
    study.variants["chrom"] = chromosomes
    return load_store(write_bed(study, directory), directory)


def test_classify_chromosomes__names(write_file, tmp_path):
    expected = {
        **{"NC_000001.11": "autosome", "scaffold_9": "autosome", "PAR1": "XY", "0": "unknown"},
        **dict.fromkeys(["NC_000023.11", "0X", "chrX_KI270880v1_alt", "CM000685.2", "Z"], "X"),
        **dict.fromkeys(["NC_000024.10", "0Y"], "Y"),
        **dict.fromkeys(["NC_012920.1", "0M"], "MT"),
    }
    store = load_store(write_file("a.vcf", format_chromosome_vcf(expected)), tmp_path)
    assert classify_chromosomes(store, InputOptions()).tolist() == list(expected.values())
    assert select_indices(store) == [0, 1, 2, 3]
    assert select_indices(store, chr=("1", "Y")) == [0, 9, 10]


@pytest.mark.parametrize(
    ("last_name", "chr_set", "expected"),
    [
        ("26", None, "unknown"),
        ("27", None, "autosome"),
        ("X", None, "autosome"),
        ("26", 26, "autosome"),
        ("26", 22, "X"),
    ],
)
def test_classify_chromosomes__23_in_vcf(last_name, chr_set, expected, write_file, tmp_path):
    text = format_chromosome_vcf(["22", "23", last_name])
    store = load_store(write_file("a.vcf", text), tmp_path)
    classes = classify_chromosomes(store, InputOptions(chr_set=chr_set))
    assert classes[:2].tolist() == ["autosome", expected]


def test_select_variants__positional_ids_in_raw(write_file, tmp_path):
    header = "FID IID PAT MAT SEX PHENOTYPE 1:100_A X:200_A chrX_300_C_T_T rs4_G\n"
    path = write_file("a.raw", header + "a a 0 0 1 1 0 2 0 1\nb b 0 0 2 2 1 1 2 0\n")
    assert select_indices(load_store(path, tmp_path)) == [0, 3]


@pytest.mark.parametrize(
    ("header_line", "expected"),
    [
        ("##source=caller", ["1", "23", "25", "27"]),
        ("##chrSet=<ID=1,autosomePairCt=26,X,Y>", ["1", "23", "25", "X"]),
        ("##source=PLINKv1.90", ["1", "X", "XY"]),
    ],
)
def test_vcf_source__numeric_chromosomes(header_line, expected, write_file, tmp_path):
    text = format_chromosome_vcf(["chr1", "chr23", "chr25", "chr27"][: len(expected)])
    store = load_store(write_file("a.vcf", text.replace("\n", f"\n{header_line}\n", 1)), tmp_path)
    assert store.variants["chrom"].tolist() == expected


def test_pgen_fileset__declared_autosomes(write_file, tmp_path):
    vcf_path = write_file("a.vcf", format_chromosome_vcf(["1", "23", "26"]))
    flags = "--chr-set", 26, "--make-pgen", "vzs"
    run_tool("plink2", "--vcf", vcf_path, *flags, "--out", tmp_path / "study")
    assert load_store(tmp_path / "study", tmp_path).variants["chrom"].tolist() == ["1", "23", "26"]


def test_select_variants__bim_that_names_x(tmp_path):
    assert select_indices(load_bed_store(["1", "23", "24", "X"], tmp_path)) == [0, 1, 2]


def test_select_variants__chr_set(tmp_path, info_log):
    store = load_bed_store(["1", "23", "25", "26"], tmp_path)
    assert select_indices(store) == [0, 2]
    assert "23 as X, 25 as XY, 26 as MT" in info_log.text
    store = GenotypeStore.open(store.url, autosome_count=25)
    assert store.variants["chrom"].tolist() == ["1", "23", "25", "X"]
    assert select_indices(store, chr_set=25) == [0, 1, 2]
    assert select_indices(store, chr_set=25, chr=("26",)) == [3]


@pytest.mark.parametrize("file_format", ["vcf", "bcf", "pgen"])
def test_select_variants__filter_field(file_format, write_file, tmp_path):
    text = format_vcf("ab", [f"1 {pos} . A G GT 0/0 0/1" for pos in (1, 2, 3)], ["1"])
    text = text.replace("\n", '\n##FILTER=<ID=LowQual,Description="Low quality">\n', 1)
    for value in "PASS", "LowQual":
        text = text.replace("G\t.\t.\t", f"G\t.\t{value}\t", 1)
    vcf_path, path = write_file("a.vcf", text), tmp_path / f"a.{file_format}"
    if file_format == "bcf":
        run_tool("bcftools", "view", "-Ob", "-o", path, vcf_path)
    elif file_format == "pgen":
        run_tool("plink2", "--vcf", vcf_path, "--make-pgen", "--out", tmp_path / "a")
    store = load_store(path, tmp_path)
    reasons = select_variants(store, InputOptions()).exclusion_reasons
    assert reasons.tolist() == ["", selection.FILTER_REASON, ""]
    assert select_indices(store, keep_filtered=True) == [0, 1, 2]


@pytest.mark.parametrize(("writer", "suffix"), [(write_bed, ".bim"), (write_plink2, ".pvar")])
def test_select_variants__negative_position(writer, suffix, tmp_path):
    path = writer(create_study(variant_count=3), tmp_path).with_suffix(suffix)
    path.write_text(path.read_text().replace("\t2000\t", "\t-2000\t"))
    reasons = select_variants(load_store(path, tmp_path), InputOptions()).exclusion_reasons
    assert reasons.tolist() == ["", selection.NEGATIVE_POSITION_REASON, ""]


def test_list_readers__repeated_rsid(write_file, tmp_path):
    records = ["1 5 rs1 A G GT 0/0 0/1", "1 5 rs1 A T GT 0/1 0/0", "1 9 rs2 A G GT 1/1 0/1"]
    store = load_store(write_file("a.vcf", format_vcf("ab", records)), tmp_path)
    assert select_indices(store, extract=write_file("list", "rs1\n")) == [0, 1]
    assert select_indices(store, exclude=write_file("list", "rs1\n")) == [2]
    assert select_indices(store, extract=write_file("list", "1:5:A:T\n")) == [1]
    combinations = read_combinations(write_file("pairs", "rs1 rs2\n"), store.variants)
    assert combinations[2].tolist() == [[0, 2], [1, 2]]
    assert read_sets(write_file("sets", "a rs1 END\n"), store.variants)["a"].tolist() == [0, 1]
