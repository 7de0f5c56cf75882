"""`amdr demo`: `amdr run` on a small simulated study with two causal interactions."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client

from amdr_dask.commands.searches import run
from amdr_dask.commands.signatures import expose_flags
from amdr_dask.commands.simulation import TRUTH_FILE_NAME, simulate
from amdr_dask.logs import NOTICE
from amdr_dask.results.result import Result
from amdr_dask.settings import get_command_flags, resolve_output_directory

logger = logging.getLogger(__name__)

SIMULATION_OPTIONS: dict[str, Any] = {
    "cases": 1000,
    "controls": 1000,
    "variants": 200,
    "scenario": "additive",
    "heritability": 0.15,
    "main_effects": 2,
    "odds_ratio": 1.7,
    "missing": 0.005,
    "seed": 1,
}
_DEFAULT_OVERRIDES = {"permutations": 1000}
_FLAGS = [
    replace(flag, default=_DEFAULT_OVERRIDES.get(flag.name, flag.default))
    for flag in get_command_flags("run")
]


@expose_flags(_FLAGS)
def demo(out: str | Path | None = None, client: Client | None = None, **options: Any) -> Result:
    """Simulate a study of 2,000 samples and 200 variants, and analyze it with `run`.

    If `out` is set, the simulated study is written to its subdirectory `study`.

    Parameters
    ----------
    $out
    $client
    $flags

    Returns
    -------
    Result
        The result of `run`.

    Raises
    ------
    InputError
        If a keyword or its value is invalid.

    Examples
    --------
    >>> import amdr_dask
    >>> result = amdr_dask.demo(permutations=0, cv=0, top=10)
    >>> result.summary["significant"]
    2
    """
    study = simulate(**SIMULATION_OPTIONS)
    interactions = " and ".join(" × ".join(ids) for ids in study.truth["interactions"])
    logger.log(NOTICE, f"Simulated a study in which {interactions} interact.")
    genotypes: Any = study.dataset
    if out is not None:
        study_directory = resolve_output_directory(out) / "study"
        genotypes = study_directory / "study.bed"
        overwrite = options.get("force", False)
        if overwrite or not (study_directory / TRUTH_FILE_NAME).exists():
            simulate(study_directory, force=overwrite, **SIMULATION_OPTIONS)
    return run(genotypes, out, client, **_DEFAULT_OVERRIDES | options)
