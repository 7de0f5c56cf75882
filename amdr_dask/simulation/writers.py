"""Writers of a simulated study: PLINK fileset, genotype table and sample tables."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from amdr_dask.array_types import GenotypeMatrix, Int8Array
from amdr_dask.ranges import split_range
from amdr_dask.simulation.dataset import build_variant_table
from amdr_dask.simulation.study import EVENT_COLUMN_NAME, TIME_COLUMN_NAME, SimulatedStudy
from amdr_dask.stats.phenotype import Phenotype, PhenotypeType

BED_MAGIC = b"\x6c\x1b\x01"
FAM_MISSING_PHENOTYPE = -9
GENOTYPES_PER_TRANSPOSE_BLOCK = 2**26


def write_plink(study: SimulatedStudy, bed_path: Path) -> None:
    """Write `bed_path` and its .bim and .fam files, with the minor allele as allele 1."""
    sample_ids = study.sample_ids
    fam_columns = [sample_ids, sample_ids, 0, 0, *_encode_fam_fields(study.samples.phenotype)]
    fam_table = pd.DataFrame(dict(enumerate(fam_columns)))
    for suffix, table in ((".fam", fam_table), (".bim", build_variant_table(study))):
        table.to_csv(bed_path.with_suffix(suffix), sep="\t", header=False, index=False)
    with bed_path.open("wb") as file:
        file.write(BED_MAGIC)
        for genotypes in study.generate_genotype_chunks():
            file.write(_encode_bed_rows(genotypes))


def write_table(study: SimulatedStudy, path: Path) -> None:
    """Write one row per sample: ID, phenotype and minor allele counts, with NA for missing."""
    # Each field is two bytes: a tab and one character.
    fields = np.full((study.options.variants, 2), ord("\t"), np.int8)
    genotypes_by_sample = _transpose_genotypes(study, path.parent)
    samples = study.build_phenotype_table().astype(str)
    if study.options.is_binary:
        samples = samples.rename(columns={"phenotype": "status"})
    samples.insert(0, "sample_id", study.sample_ids)
    rows = zip(samples.itertuples(index=False), genotypes_by_sample, strict=True)
    with path.open("wb") as file:
        file.write("\t".join([*samples.columns, *study.variant_ids]).encode() + b"\n")
        for sample_fields, genotypes in rows:
            fields[:, 1] = genotypes + ord("0")  # MISSING_GENOTYPE becomes "/".
            file.write("\t".join(sample_fields).encode())
            file.write(fields.tobytes().replace(b"/", b"NA") + b"\n")


def write_covariates(study: SimulatedStudy, path: Path) -> None:
    """Write each sample's ancestry to `path`."""
    table = pd.DataFrame({"IID": study.sample_ids, "ancestry": study.ancestry})
    table.to_csv(path, sep="\t", index=False)


def write_phenotypes(study: SimulatedStudy, path: Path) -> None:
    """Write each sample's phenotype columns to `path`."""
    table = study.build_phenotype_table()
    table.insert(0, "IID", study.sample_ids)
    table.to_csv(path, sep="\t", index=False)


def has_survival_header(path: Path) -> bool:
    """Return whether `path` starts with the header that `write_phenotypes` writes for survival."""
    with path.open(errors="replace") as file:
        return file.readline().split() == ["IID", EVENT_COLUMN_NAME, TIME_COLUMN_NAME]


def _encode_fam_fields(phenotype: Phenotype) -> tuple[np.ndarray | int, np.ndarray | int]:
    """Return the sex and the phenotype of the .fam file."""
    if phenotype.is_binary:
        return 0, phenotype.case_status + 1
    # By default, PLINK 1.9 ignores the phenotype of a sample whose sex is unknown.
    sexes = 1 + np.arange(len(phenotype)) % 2
    if phenotype.type is PhenotypeType.SURVIVAL:
        # An event indicator without its time would be analyzed as a case status.
        return sexes, FAM_MISSING_PHENOTYPE
    return sexes, phenotype.values


def _encode_bed_rows(genotypes: GenotypeMatrix) -> bytes:
    """Return `genotypes` in the variant-major .bed encoding."""
    # The two-bit codes of 0, 1, 2 and missing are 11, 10, 00 and 01; padding is 00.
    padded = np.pad(genotypes, ((0, 0), (0, -genotypes.shape[1] % 4)), constant_values=2)
    words = padded.view("<u4") & 0x03030303
    codes = words ^ (words >> 1 & 0x01010101) ^ 0x03030303
    # The multiplication packs the four codes of a word into its most significant byte.
    return (codes * np.uint32(0x01041040) >> 24).astype(np.uint8).tobytes()


def _transpose_genotypes(study: SimulatedStudy, temporary_directory: Path) -> Iterator[Int8Array]:
    """Yield each sample's genotypes at all variants.

    Genotypes are generated in variant-major order. To bound memory use, they are regrouped into
    blocks of samples through a file in `temporary_directory`.
    """
    variant_count = study.options.variants
    samples_per_block = max(1, GENOTYPES_PER_TRANSPOSE_BLOCK // variant_count)
    sample_slices = list(split_range(study.options.sample_count, samples_per_block))
    with tempfile.TemporaryFile(dir=temporary_directory) as file:
        variant_offset = 0
        for genotypes in study.generate_genotype_chunks():
            for sample_slice in sample_slices:
                tile = genotypes[:, sample_slice]
                file.seek(sample_slice.start * variant_count + variant_offset * tile.shape[1])
                file.write(tile.tobytes())
            variant_offset += len(genotypes)
        file.seek(0)
        for _ in sample_slices:
            block = np.frombuffer(file.read(samples_per_block * variant_count), np.int8)
            yield from block.reshape(variant_count, -1).T
