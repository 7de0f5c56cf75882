"""An example study, and a writer for each genotype format that uses the format's reference tool."""

import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.pipeline.store_import import import_store


@dataclass(frozen=True)
class ExampleStudy:
    genotypes: np.ndarray  # int8[variant, sample], counts of allele_1
    case_status: np.ndarray
    sample_ids: list
    variants: pd.DataFrame  # id, chrom, pos, allele_0, allele_1


def create_study(sample_count=61, variant_count=12, seed=0, missing_rate=0.03):
    """Return a study with variants on two chromosomes, of which the first two interact."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.2, 0.8, (variant_count, 1))
    genotypes = rng.binomial(2, frequencies, (variant_count, sample_count)).astype(np.int8)
    penetrance = np.where((genotypes[0] + genotypes[1]) % 2, 0.8, 0.2)
    case_status = (rng.random(sample_count) < penetrance).astype(np.int8)
    genotypes[rng.random(genotypes.shape) < missing_rate] = -1
    alleles = np.array([rng.permutation(list("ACGT"))[:2] for _ in range(variant_count)])
    variants = pd.DataFrame(
        {
            "id": [f"rs{index + 1}" for index in range(variant_count)],
            "chrom": np.where(np.arange(variant_count) < variant_count // 2 + 1, "2", "10"),
            "pos": 1000 * np.arange(1, variant_count + 1),
            "allele_0": alleles[:, 0],
            "allele_1": alleles[:, 1],
        }
    )
    sample_ids = [f"P{index:03}" for index in range(sample_count)]
    return ExampleStudy(genotypes, case_status, sample_ids, variants)


def run_tool(*command):
    """Run `command`, or skip the test if its executable is not installed."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    limit_flags = ["--threads", "1", "--memory", "700"] if command[0].startswith("plink") else []
    subprocess.run([*map(str, command), *limit_flags], check=True, capture_output=True)


def format_vcf(sample_ids, records, contigs=()):
    """Return VCF text. Each record is space-delimited: CHROM POS ID REF ALT FORMAT genotypes."""
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in contigs)]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
    lines.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *sample_ids]))
    for fields in map(str.split, records):
        lines.append("\t".join([*fields[:5], ".", ".", ".", *fields[5:]]))
    return "\n".join(lines) + "\n"


def write_phenotype_file(study, directory):
    """Write a PLINK phenotype file, for the formats that do not store a phenotype."""
    path = Path(directory) / "pheno.txt"
    rows = (
        f"{sample_id} {sample_id} {1 + is_case}\n"
        for sample_id, is_case in zip(study.sample_ids, study.case_status, strict=True)
    )
    path.write_text("FID IID PHENO\n" + "".join(rows))
    return path


def write_vcf(study, directory):
    gt_fields = np.array(["0/0", "0/1", "1/1", "./."])[study.genotypes]
    records = [
        f"{variant.chrom} {variant.pos} {variant.id} {variant.allele_0} {variant.allele_1} "
        f"GT {' '.join(variant_fields)}"
        for variant, variant_fields in zip(study.variants.itertuples(), gt_fields, strict=True)
    ]
    path = Path(directory) / "study.vcf"
    path.write_text(format_vcf(study.sample_ids, records, study.variants["chrom"].unique()))
    return path


def _convert_with_plink(executable, study, output_path, *flags):
    directory = output_path.parent
    inputs = "--vcf", write_vcf(study, directory), "--pheno", write_phenotype_file(study, directory)
    run_tool(executable, *inputs, "--double-id", *flags, "--out", output_path.with_suffix(""))
    return output_path


def write_plink1(study, directory):
    """Write a .bed with PLINK 1.9, which sets A1 to the minor allele and so swaps some alleles."""
    flags = "--allow-no-sex", "--make-bed"
    return _convert_with_plink("plink1.9", study, Path(directory) / "plink1.bed", *flags)


def write_plink2(study, directory):
    return _convert_with_plink("plink2", study, Path(directory) / "plink2.pgen", "--make-pgen")


def write_raw(study, directory):
    flags = "--allow-no-sex", "--recode", "AD"
    return _convert_with_plink("plink1.9", study, Path(directory) / "recoded.raw", *flags)


def _convert_with_bcftools(study, output_path, output_type_flag):
    vcf_path = write_vcf(study, output_path.parent)
    run_tool("bcftools", "view", output_type_flag, "-o", output_path, vcf_path)
    return output_path


def write_bgzipped_vcf(study, directory):
    return _convert_with_bcftools(study, Path(directory) / "study.vcf.gz", "-Oz")


def write_bcf(study, directory):
    return _convert_with_bcftools(study, Path(directory) / "study.bcf", "-Ob")


def write_bio2zarr(study, directory):
    from bio2zarr import vcf

    vcf_path = write_bgzipped_vcf(study, directory)
    run_tool("bcftools", "index", vcf_path)
    path = Path(directory) / "study.vcz"
    vcf.convert([vcf_path], path, variants_chunk_size=5, samples_chunk_size=40, worker_processes=0)
    return path


def build_genotype_frame(study, use_letters=False):
    """Return one row of strings per sample: id, status and one column per variant."""
    columns = {"id": study.sample_ids, "status": study.case_status.astype(str)}
    for variant, genotypes in zip(study.variants.itertuples(), study.genotypes, strict=True):
        allele_0, allele_1 = variant.allele_0, variant.allele_1
        letter_pairs = [allele_0 * 2, allele_0 + allele_1, allele_1 * 2]
        tokens = letter_pairs if use_letters else ["0", "1", "2"]
        columns[variant.id] = np.array([*tokens, "NA"])[genotypes]
    return pd.DataFrame(columns)


def write_counts(study, directory):
    path = Path(directory) / "counts.csv"
    build_genotype_frame(study).to_csv(path, index=False)
    return path


def write_letters(study, directory):
    path = Path(directory) / "letters.tsv"
    build_genotype_frame(study, use_letters=True).to_csv(path, sep="\t", index=False)
    return path


def write_bed(study, directory, name="study"):
    """Write a PLINK 1 fileset whose A1 is allele_1, without running PLINK."""
    from bed_reader import to_bed

    path = Path(directory) / f"{name}.bed"
    fields = {
        "fid": study.sample_ids,
        "iid": study.sample_ids,
        "pheno": (1 + study.case_status).astype(str),
        "chromosome": study.variants["chrom"],
        "sid": study.variants["id"],
        "bp_position": study.variants["pos"],
        "allele_1": study.variants["allele_1"],
        "allele_2": study.variants["allele_0"],
    }
    genotypes = np.where(study.genotypes < 0, -127, study.genotypes).astype(np.int8).T
    to_bed(path, genotypes, {key: list(values) for key, values in fields.items()}, num_threads=1)
    return path


def write_per_chromosome(study, directory, writer):
    """Call `writer` for each chromosome, in a subdirectory `chr<name>`, and return the paths."""
    paths = []
    for chromosome, variants in study.variants.groupby("chrom"):
        subdirectory = directory / f"chr{chromosome}"
        subdirectory.mkdir()
        subset = replace(study, genotypes=study.genotypes[variants.index], variants=variants)
        paths.append(writer(subset, subdirectory))
    return paths


GENOTYPE_WRITERS = {
    "plink1": write_plink1,
    "plink2": write_plink2,
    "raw": write_raw,
    "vcf": write_vcf,
    "vcf.gz": write_bgzipped_vcf,
    "bcf": write_bcf,
    "bio2zarr": write_bio2zarr,
    "counts": write_counts,
    "letters": write_letters,
}


def load_store(genotypes, directory, reserved_columns=()):
    """Open `genotypes` if it is a store; otherwise import it into `directory`."""
    source = detect_source(genotypes, reserved_columns)
    url = source.store_url or Path(directory) / "store.zarr"
    return import_store(SerialExecutor(), source, url, overwrite=True)


def read_all_genotypes(store):
    return store.read_genotypes(np.arange(store.variant_count))


def assert_same_genotypes(store, study):
    """Assert that `store` has the ids and genotypes of `study`, allowing for swapped alleles."""
    assert store.samples["iid"].tolist() == study.sample_ids
    assert store.variants["id"].tolist() == study.variants["id"].tolist()
    is_swapped = (store.variants["allele_1"] == study.variants["allele_0"]).to_numpy()[:, None]
    expected = np.where(is_swapped & (study.genotypes >= 0), 2 - study.genotypes, study.genotypes)
    np.testing.assert_array_equal(read_all_genotypes(store), expected)
