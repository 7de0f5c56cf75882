"""Times `amdr import` for each format, at a base variant count and at ten times that count.

Each import runs in a separate process. Start-up time is measured on a minimal file of the same
format, and subtracted before computing the rate and the growth, which is 10 for linear scaling.
PLINK 2 files require plink2, and bgzipped VCF and BCF files require bcftools.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

UNIQUE_ROW_COUNT = 211  # random rows, repeated with a period that exceeds the LZ4 window
MISSING_RATE = 0.01
MISSING_CODE = 3

FileWriter = Callable[[Path, int, int], Path]
"""A function of (directory, sample_count, variant_count) that returns the genotype file's path."""


def generate_genotypes(row_count: int, column_count: int, variant_axis: int) -> np.ndarray:
    """Return random allele counts of 0, 1 and 2, with `MISSING_CODE` at `MISSING_RATE`."""
    rng = np.random.default_rng(0)
    shape = row_count, column_count
    variant_frequencies = rng.uniform(0.05, 0.5, shape[variant_axis])
    frequencies = np.broadcast_to(np.expand_dims(variant_frequencies, 1 - variant_axis), shape)
    genotypes = np.empty(shape, np.uint8)
    for row, row_frequencies in zip(genotypes, frequencies, strict=True):
        missing_mask = rng.random(column_count) < MISSING_RATE
        row[:] = np.where(missing_mask, MISSING_CODE, rng.binomial(2, row_frequencies))
    return genotypes


def format_rows(genotypes: np.ndarray, tokens: list[str]) -> list[str]:
    """Return each row of `genotypes` as tab-delimited `tokens`, indexed by genotype code."""
    return ["\t".join(np.array(tokens)[row].tolist()) for row in genotypes]


def write_bed(directory: Path, sample_count: int, variant_count: int) -> Path:
    codes = np.array([3, 2, 0, 1], np.uint8)[generate_genotypes(UNIQUE_ROW_COUNT, sample_count, 0)]
    codes = np.pad(codes, [(0, 0), (0, -sample_count % 4)])
    rows = codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    with open(directory / "study.bed", "wb") as file:
        file.write(b"\x6c\x1b\x01")
        file.writelines(islice(cycle(map(bytes, rows)), variant_count))
    with open(directory / "study.bim", "w") as file:
        file.writelines(f"1 rs{i} 0 {i + 1} G A\n" for i in range(variant_count))
    with open(directory / "study.fam", "w") as file:
        file.writelines(f"p{i} p{i} 0 0 0 {1 + i % 2}\n" for i in range(sample_count))
    return directory / "study.bed"


def write_pgen(directory: Path, sample_count: int, variant_count: int) -> Path:
    prefix = write_bed(directory, sample_count, variant_count).with_suffix("")
    flags = ["--bfile", prefix, "--make-pgen", "--memory", "1000", "--out", directory / "plink2"]
    subprocess.run(["plink2", *map(str, flags)], check=True, capture_output=True)
    return directory / "plink2.pgen"


def write_vcf(directory: Path, sample_count: int, variant_count: int) -> Path:
    genotypes = generate_genotypes(UNIQUE_ROW_COUNT, sample_count, 0)
    rows = format_rows(genotypes, ["0/0", "0/1", "1/1", "./."])
    with open(directory / "study.vcf", "w") as file:
        file.write("##fileformat=VCFv4.2\n##contig=<ID=1>\n")
        file.write('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n')
        file.write("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT")
        file.write("".join(f"\tp{i}" for i in range(sample_count)) + "\n")
        for i, row in enumerate(islice(cycle(rows), variant_count)):
            file.write(f"1\t{i + 1}\trs{i}\tA\tG\t.\t.\t.\tGT\t{row}\n")
    return directory / "study.vcf"


def write_compressed_vcf(
    file_name: str, output_type_flag: str, directory: Path, sample_count: int, variant_count: int
) -> Path:
    """Write a VCF file and convert it to `file_name` with bcftools' `output_type_flag`."""
    vcf_path = write_vcf(directory, sample_count, variant_count)
    output_path = directory / file_name
    subprocess.run(["bcftools", "view", output_type_flag, "-o", output_path, vcf_path], check=True)
    return output_path


def write_table(tokens: list[str], directory: Path, sample_count: int, variant_count: int) -> Path:
    genotypes = generate_genotypes(min(UNIQUE_ROW_COUNT, sample_count), variant_count, 1)
    rows = format_rows(genotypes, tokens)
    with open(directory / "study.tsv", "w") as file:
        file.write("id\tstatus" + "".join(f"\trs{i}" for i in range(variant_count)) + "\n")
        for i, row in enumerate(islice(cycle(rows), sample_count)):
            file.write(f"p{i}\t{i % 2}\t{row}\n")
    return directory / "study.tsv"


class InputFormat(NamedTuple):
    write_file: FileWriter
    required_executable: str | None
    base_variant_count: int


INPUT_FORMATS = {
    "bed": InputFormat(write_bed, None, 50_000),
    "pgen": InputFormat(write_pgen, "plink2", 50_000),
    "vcf": InputFormat(write_vcf, None, 5_000),
    "vcf.gz": InputFormat(partial(write_compressed_vcf, "study.vcf.gz", "-Oz1"), "bcftools", 5_000),
    "bcf": InputFormat(partial(write_compressed_vcf, "study.bcf", "-Ob1"), "bcftools", 5_000),
    "counts": InputFormat(partial(write_table, ["0", "1", "2", "NA"]), None, 3_000),
    "letters": InputFormat(partial(write_table, ["AA", "AG", "GG", "NA"]), None, 3_000),
}


def measure_import(
    format_name: str, sample_count: int, variant_count: int, scratch_directory: Path | None
) -> tuple[float, float]:
    """Return the CPU-seconds and the peak MiB of one import."""
    with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
        path = INPUT_FORMATS[format_name].write_file(Path(directory), sample_count, variant_count)
        executable = Path(sys.executable).with_name("amdr")
        command = [str(executable), "import", str(path), f"{directory}/store.zarr"]
        with open(Path(directory, "output.txt"), "w+") as output_file:
            process = subprocess.Popen(command, stdout=output_file, stderr=output_file)
            _, wait_status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(wait_status)
            if process.returncode:
                output_file.seek(0)
                sys.exit(f"amdr import failed on {path.name}:\n{output_file.read()}")
    bytes_per_rss_unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_rss_unit / 2**20


def print_format_rows(
    format_name: str, sample_count: int, variant_counts: list[int], scratch_directory: Path | None
) -> None:
    """Measure an import for each of `variant_counts`, and print its table row."""
    startup_seconds = min(
        measure_import(format_name, 20, 5, scratch_directory)[0] for _ in range(2)
    )
    previous_net_seconds = 0.0
    for variant_count in variant_counts:
        cpu_seconds, peak_mebibytes = measure_import(
            format_name, sample_count, variant_count, scratch_directory
        )
        net_seconds = cpu_seconds - startup_seconds
        cells = [
            format_name,
            f"{sample_count:,}",
            f"{variant_count:,}",
            f"{cpu_seconds:.1f}",
            f"{peak_mebibytes:.0f}",
            f"{sample_count * variant_count / net_seconds / 1e6:.0f}" if net_seconds > 0 else "",
            f"{net_seconds / previous_net_seconds:.1f}" if previous_net_seconds > 0 else "",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        previous_net_seconds = net_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="*", choices=INPUT_FORMATS, default=list(INPUT_FORMATS))
    parser.add_argument("--samples", type=int, default=2_000, help="sample count")
    parser.add_argument("--scale", type=float, default=1, help="multiplier of the variant counts")
    parser.add_argument(
        "--scratch", type=Path, help="directory for temporary files; --large requires 4 GB"
    )
    parser.add_argument(
        "--large",
        action="store_true",
        help="add a .bed of 10,000 samples x 500,000 variants and a table of 100,000 columns",
    )
    arguments = parser.parse_args()
    benchmarks = []
    for format_name in arguments.formats:
        _, executable, base_variant_count = INPUT_FORMATS[format_name]
        if executable and not shutil.which(executable):
            print(f"Skipping {format_name}: {executable} is not installed", file=sys.stderr)
        else:
            variant_count = max(1, round(base_variant_count * arguments.scale))
            benchmarks.append((format_name, arguments.samples, [variant_count, 10 * variant_count]))
    if arguments.large:
        benchmarks += [("bed", 10_000, [500_000]), ("counts", 500, [100_000])]

    print("| Format | Samples | Variants | CPU-seconds | Peak MiB | Million genotypes/s | Growth |")
    print("|---|" + "---:|" * 6)
    for format_name, sample_count, variant_counts in benchmarks:
        print_format_rows(format_name, sample_count, variant_counts, arguments.scratch)


if __name__ == "__main__":
    main()
