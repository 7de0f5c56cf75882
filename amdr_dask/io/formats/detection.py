"""Resolution of the GENOTYPES argument to input files and their format."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from amdr_dask.errors import InputError
from amdr_dask.io.formats.plink import PlinkSource
from amdr_dask.io.formats.plink_filesets import BedFileset, Fileset, PgenFileset
from amdr_dask.io.formats.protocol import GenotypeSource
from amdr_dask.io.formats.sgkit_dataset import DatasetSource, StoreSource
from amdr_dask.io.formats.table import TableSource
from amdr_dask.io.formats.vcf import VcfFile, VcfSource
from amdr_dask.io.identifiers import format_examples
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.io.zarr_mapping import normalize_url
from amdr_dask.storage import get_local_path

_FILESET_TYPES: tuple[type[Fileset], ...] = BedFileset, PgenFileset
# A .pgen may be accompanied by a compressed .pvar, or by a PLINK 1 .bim and .fam.
_ALTERNATIVE_SUFFIXES = {".pvar": (".pvar.zst", ".bim"), ".psam": (".fam",)}
_VCF_SUFFIX_PATTERN = re.compile(r"\.(vcf|bcf)(\.b?gz)?$", re.I)
_CONVERSION_COMMANDS = {
    ".ped": "plink --file PREFIX --make-bed",
    ".map": "plink --file PREFIX --make-bed",
    ".tped": "plink --tfile PREFIX --make-bed",
    ".bgen": "plink2 --bgen FILE ref-first --make-pgen",
    ".gen": "plink2 --data PREFIX ref-first --make-pgen",
}


def _locate_fileset(fileset_type: type[Fileset], prefix: str) -> Fileset:
    paths = []
    for suffix in fileset_type.SUFFIXES:
        accepted_suffixes = suffix, *_ALTERNATIVE_SUFFIXES.get(suffix, ())
        candidates = (prefix + accepted_suffix for accepted_suffix in accepted_suffixes)
        path = next(filter(os.path.isfile, candidates), None)
        if path is None:
            raise InputError(
                f"{prefix}{suffix} is missing. A PLINK fileset is three files with one prefix: "
                f"{', '.join(fileset_type.SUFFIXES)}."
            )
        paths.append(Path(path))
    return fileset_type(*paths)


def _resolve_fileset_prefix(prefix: str) -> Fileset:
    fileset_types = [
        fileset_type
        for fileset_type in _FILESET_TYPES
        if os.path.isfile(prefix + fileset_type.SUFFIXES[0])
    ]
    if len(fileset_types) > 1:
        raise InputError(f"Both {prefix}.bed and {prefix}.pgen exist. Specify the one to read.")
    if not fileset_types:
        raise InputError(
            f"{prefix} is not a file, a Zarr store or the prefix of a PLINK fileset. "
            "Check the path."
        )
    return _locate_fileset(fileset_types[0], prefix)


def _identify_file(path: str) -> Fileset | VcfFile | Path:
    """Return the fileset or VCF file that `path` refers to, or else the `Path` of a table."""
    prefix, suffix = os.path.splitext(path.removesuffix(".zst"))
    for fileset_type in _FILESET_TYPES:
        if suffix in fileset_type.SUFFIXES:
            has_only_pgen = os.path.isfile(prefix + ".pgen") and not os.path.isfile(prefix + ".bed")
            is_pgen = has_only_pgen and suffix != ".bed"
            return _locate_fileset(PgenFileset if is_pgen else fileset_type, prefix)
    if not os.path.isfile(path):
        return _resolve_fileset_prefix(path)
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    if suffix in _CONVERSION_COMMANDS:
        raise InputError(
            f"{path}: {suffix} is not supported. Convert it with {_CONVERSION_COMMANDS[suffix]}."
        )
    return VcfFile(Path(path)) if _VCF_SUFFIX_PATTERN.search(path) else Path(path)


def _expand_pattern(pattern: str) -> list[str]:
    """Return the paths that match the glob `pattern`, excluding index files and PLINK logs."""
    if os.path.exists(pattern) or not re.search(r"[*?[]", pattern):
        return [pattern]
    if os.path.exists(pattern + ".bed") or os.path.exists(pattern + ".pgen"):
        return [pattern]
    paths = glob.glob(pattern) or glob.glob(pattern + ".bed") or glob.glob(pattern + ".pgen")
    if not paths:
        raise InputError(f"No file matches {pattern}. Check the pattern.")
    genotype_paths = [
        path
        for path in paths
        if path.endswith((".bed", ".pgen")) or _VCF_SUFFIX_PATTERN.search(path)
    ]
    return genotype_paths or paths


def _compute_natural_sort_key(file: Fileset | VcfFile) -> list[str]:
    """Sort chr2 before chr10, so that a pattern and its shell expansion have the same order."""
    tokens = re.split(r"(\d+)", str(file.genotype_path))
    return [token.zfill(20) if token.isdecimal() else token for token in tokens]


def _is_store_url(url: str) -> bool:
    """Return whether `url` is remote, or a directory that is not also a fileset prefix."""
    path = get_local_path(url)
    if path is None:
        return True
    return os.path.isdir(path) and not glob.glob(glob.escape(str(path)) + ".[bp][eg][de]*")


def _parse_locations(genotypes: Any) -> list[str]:
    locations = [genotypes] if isinstance(genotypes, str | os.PathLike) else genotypes
    is_path_sequence = isinstance(locations, Sequence) and all(
        isinstance(location, str | os.PathLike) for location in locations
    )
    if not is_path_sequence or not locations:
        raise InputError(
            "Genotypes must be a path, a non-empty list of paths or an sgkit Dataset; "
            f"got {type(genotypes).__name__}."
        )
    return [os.fspath(location) for location in locations]


def _detect_file_source(paths: list[str], reserved_columns: tuple[str, ...]) -> GenotypeSource:
    files = list(dict.fromkeys(map(_identify_file, paths)))
    if len(files) == 1 and isinstance(files[0], Path):
        return TableSource(files[0], tuple(sorted(set(reserved_columns))))
    if len(set(map(type, files))) > 1 or isinstance(files[0], Path):
        raise InputError(
            "Multiple genotype files must be all .bed, all .pgen, or all VCF and BCF; got "
            f"{format_examples(map(os.path.basename, paths))}. Specify files of one format."
        )
    if vcf_files := [file for file in files if isinstance(file, VcfFile)]:
        return VcfSource(tuple(sorted(vcf_files, key=_compute_natural_sort_key)))
    filesets = [file for file in files if isinstance(file, Fileset)]
    return PlinkSource(tuple(sorted(filesets, key=_compute_natural_sort_key)))


def detect_source(genotypes: Any, reserved_columns: tuple[str, ...] = ()) -> GenotypeSource:
    """Return the `GenotypeSource` for `genotypes`.

    `genotypes` is a path, a glob pattern, a list of those, a store or its URL, or an sgkit Dataset.
    `reserved_columns` names the columns of a table that are not variants, regardless of content.
    """
    if hasattr(genotypes, "data_vars"):
        return DatasetSource.from_dataset(genotypes)
    if isinstance(genotypes, GenotypeStore):
        genotypes = genotypes.url
    locations = _parse_locations(genotypes)
    if len(locations) == 1 and _is_store_url(locations[0]):
        return StoreSource(GenotypeStore.open(locations[0]))
    paths = [path for location in locations for path in _expand_pattern(normalize_url(location))]
    return _detect_file_source(paths, reserved_columns)
