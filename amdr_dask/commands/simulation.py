"""`amdr simulate`: a study with known causal variants."""

from __future__ import annotations

import json
import logging
import shlex
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from amdr_dask.commands.signatures import expose_flags
from amdr_dask.errors import InputError
from amdr_dask.io.allele_counts import convert_counts_to_call_genotype
from amdr_dask.io.import_job import GenotypeData, ImportTarget
from amdr_dask.io.store_layout import is_imported_key
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.logs import NOTICE
from amdr_dask.settings import (
    SimulationOptions,
    format_flag_name,
    get_command_flags,
    resolve_output_directory,
    validate_keywords,
)
from amdr_dask.simulation.dataset import build_dataset, build_variant_table
from amdr_dask.simulation.study import (
    EVENT_COLUMN_NAME,
    TIME_COLUMN_NAME,
    SimulatedStudy,
    simulate_study,
)
from amdr_dask.simulation.writers import (
    has_survival_header,
    write_covariates,
    write_phenotypes,
    write_plink,
    write_table,
)
from amdr_dask.storage import PRIVATE_FILE_MODE, hash_values

if TYPE_CHECKING:
    from xarray import Dataset

logger = logging.getLogger(__name__)

TRUTH_FILE_NAME = "truth.json"
PHENOTYPES_FILE_NAME = "phenotypes.tsv"
COVARIATES_FILE_NAME = "covariates.tsv"

_FLAGS = get_command_flags("simulate")
_Writer = Callable[[SimulatedStudy, Path], None]


@dataclass(frozen=True)
class SimulationResult:
    """A simulated study: on disk at `path`, or else in memory as `dataset`."""

    truth: dict[str, Any]
    """The content of truth.json: the causal variants, their effects and the options."""
    input_options: dict[str, Any]
    """The keywords with which a search reads the phenotype and adjusts for ancestry."""
    path: Path | None = None
    covariates: Path | None = None
    """The table of ancestries, if the study is on disk and has population structure."""
    dataset: Dataset | None = None


@expose_flags(_FLAGS)
def simulate(out: str | Path | None = None, **options: Any) -> SimulationResult:
    """Simulate a study of a binary, quantitative or survival trait with known causal variants.

    Parameters
    ----------
    out : str or Path, optional
        Output directory. By default, the study is returned in memory.
    $flags

    Returns
    -------
    SimulationResult
        The ground `truth`, and the genotype file's `path` or, without `out`, an sgkit `dataset`.
        `input_options` contains the keywords that a search of the study requires.

    Raises
    ------
    InputError
        If a keyword or its value is invalid or does not apply to `trait`, or `out` contains a
        study and `force` is False.

    Examples
    --------
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(cases=100, controls=50, variants=6, order=3)
    >>> study.dataset["call_genotype"].shape
    (6, 150, 2)
    >>> [len(variant_ids) for variant_ids in study.truth["interactions"]]
    [3]
    >>> amdr_dask.simulate(trait="survival", samples=100).input_options
    {'pheno_name': 'event', 'survival_time': 'time'}
    """
    validate_keywords("simulate", options, _FLAGS)
    study = simulate_study(SimulationOptions.from_keywords(options))
    if out is not None:
        result = _write_study(study, resolve_output_directory(out))
        logger.log(NOTICE, f"To analyze the study: {_format_run_command(result)}")
        return result
    genotypes = np.concatenate(list(study.generate_genotype_chunks()))
    dataset = build_dataset(study, convert_counts_to_call_genotype(genotypes))
    input_options = _get_phenotype_options(study.options)
    if study.options.has_population_structure:
        input_options["covar_name"] = "ancestry"
    return SimulationResult(study.build_truth(), input_options, dataset=dataset)


def _get_phenotype_options(options: SimulationOptions) -> dict[str, Any]:
    """Return the keywords that name the phenotype columns, unless a search detects them."""
    if options.trait == "survival":
        return {"pheno_name": EVENT_COLUMN_NAME, "survival_time": TIME_COLUMN_NAME}
    return {}


def _format_run_command(result: SimulationResult) -> str:
    """Return the shell command that analyzes the files of `result`."""
    arguments = ["amdr", "run", str(result.path)]
    for name, value in result.input_options.items():
        arguments += [format_flag_name(name), str(value)]
    return shlex.join([*arguments, "--out", "results"])


def _write_store(study: SimulatedStudy, path: Path) -> None:
    sample_ids = pd.Series(study.sample_ids)
    samples = pd.DataFrame({"fid": "", "iid": sample_ids})
    sample_columns = study.build_phenotype_table().astype(str)
    variants, genotype_blocks = build_variant_table(study), study.generate_genotype_chunks()
    target = ImportTarget(str(path), "amdr simulate", hash_values([study.build_truth()]), False)
    target.write_store(GenotypeData(samples, sample_columns, variants, genotype_blocks))


_FORMATS = {
    "plink": (write_plink, ["study.bed", "study.bim", "study.fam"]),
    "zarr": (_write_store, ["study.zarr"]),
    "table": (write_table, ["study.tsv"]),
}
"""For each `--format`, its writer and its file names. The writer receives the first name."""


def _select_sample_tables(options: SimulationOptions) -> dict[str, tuple[_Writer, str]]:
    """Return the writer and file name of each sample table, by the keyword that reads it."""
    tables: dict[str, tuple[_Writer, str]] = {}
    if options.trait == "survival" and options.format == "plink":
        tables["pheno"] = write_phenotypes, PHENOTYPES_FILE_NAME
    if options.has_population_structure:
        tables["covar"] = write_covariates, COVARIATES_FILE_NAME
    return tables


def _list_file_names(options: SimulationOptions) -> list[str]:
    """Return the names of the files that a simulation with `options` writes, truth.json last."""
    table_names = [name for _, name in _select_sample_tables(options).values()]
    return [*_FORMATS[options.format][1], *table_names, TRUTH_FILE_NAME]


def _find_unrelated_paths(path: Path) -> list[Path]:
    """Return `path`, or the paths inside it, that no earlier simulation can have written."""
    is_user_table = path.name == PHENOTYPES_FILE_NAME and not has_survival_header(path)
    if is_user_table or not path.with_name(TRUTH_FILE_NAME).exists():
        return [path]
    keys = open_mapping(str(path)) if path.is_dir() else ()
    return [path / key for key in keys if not is_imported_key(key)]


def _list_stale_names(output_directory: Path, file_names: list[str]) -> list[str]:
    """Return the files of the simulation in `output_directory` that are not in `file_names`."""
    try:
        settings = json.loads((output_directory / TRUTH_FILE_NAME).read_bytes())["settings"]
        earlier_names = _list_file_names(SimulationOptions(**settings))
    except (OSError, ValueError, KeyError, TypeError):
        return []  # Without valid settings, no file is known to belong to a simulation.
    paths = [output_directory / name for name in earlier_names if name not in file_names]
    return [path.name for path in paths if path.exists() and not _find_unrelated_paths(path)]


def _write_study(study: SimulatedStudy, output_directory: Path) -> SimulationResult:
    """Write `study` to a staging directory, then move its files into `output_directory`."""
    options, truth = study.options, study.build_truth()
    write_genotypes, genotype_names = _FORMATS[options.format]
    sample_tables = _select_sample_tables(options)
    file_names = _list_file_names(options)
    existing_names = [name for name in file_names if (output_directory / name).exists()]
    if existing_names and not options.force:
        raise InputError(
            f"{output_directory / existing_names[0]} exists. "
            "Specify a different --out, or add --force."
        )
    for name in existing_names:
        if unrelated_paths := _find_unrelated_paths(output_directory / name):
            raise InputError(
                f"{unrelated_paths[0]} would be deleted, and amdr simulate did not write it. "
                "Move it, or specify a different --out."
            )
    existing_names = _list_stale_names(output_directory, file_names) + existing_names
    if output_directory.is_file():
        raise InputError(f"--out {output_directory} is a file. Specify a directory.")

    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".simulate-", dir=output_directory) as directory:
        staging_directory = Path(directory)
        write_genotypes(study, staging_directory / genotype_names[0])
        for write_sample_table, name in sample_tables.values():
            write_sample_table(study, staging_directory / name)
        (staging_directory / TRUTH_FILE_NAME).write_text(json.dumps(truth, indent=2) + "\n")
        for path in filter(Path.is_file, staging_directory.iterdir()):
            path.chmod(PRIVATE_FILE_MODE)
        # Remove every existing file before adding a new one, so that two studies are never mixed.
        for name in reversed(existing_names):
            (output_directory / name).rename(staging_directory / f"old-{name}")
        for name in file_names:
            (staging_directory / name).rename(output_directory / name)
    table_paths = {keyword: output_directory / name for keyword, (_, name) in sample_tables.items()}
    input_options = table_paths | _get_phenotype_options(options)
    genotype_path = output_directory / genotype_names[0]
    return SimulationResult(truth, input_options, genotype_path, table_paths.get("covar"))
