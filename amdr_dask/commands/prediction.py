"""`amdr predict`: the scores of a fitted model for new samples."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client

from amdr_dask.commands.lifecycle import run_command
from amdr_dask.commands.signatures import GenotypeInput, expose_flags
from amdr_dask.errors import InputError
from amdr_dask.execution.phase import Executor
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.pipeline.prediction import run_prediction_pipeline
from amdr_dask.results.directory import MODEL_FILE_NAME
from amdr_dask.results.model import Model
from amdr_dask.results.result import Result
from amdr_dask.settings import get_command_flags, parse_settings


@expose_flags(get_command_flags("predict"))
def predict(
    model: Model | str | Path,
    genotypes: GenotypeInput,
    out: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Result:
    """Score samples with a fitted model, after matching its variants and aligning their alleles.

    Parameters
    ----------
    model : Model, str or Path
        The `model` of a result of `run`, `mdr` or `wrsmdr`, or the path of its model.json or
        of the directory that contains it.
    $genotypes
    $out
    $client
    $flags

    Returns
    -------
    Result
        The `risk_scores`, with NaN for a sample that is genotyped for under half of the model's
        terms. If the samples include cases and controls, also the `roc` curve and
        `summary["auc"]`. A quantitative model adds the column `predicted`, in the units of the
        phenotype. If the samples have a phenotype of its type, a quantitative model gives
        `summary["r2"]` and a survival model `summary["c_index"]`, both with `score_groups`.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid, if more than half of the model's
        terms have a variant that does not match `genotypes`, or if the genotype frequencies
        contradict the model's.

    Examples
    --------
    >>> import amdr_dask
    >>> dataset = amdr_dask.simulate(variants=6, heritability=0.3).dataset
    >>> model = amdr_dask.run(dataset.isel(samples=slice(0, None, 2)), cv=0).model
    >>> result = amdr_dask.predict(model, dataset.isel(samples=slice(1, None, 2)))
    >>> len(result.risk_scores), result.summary["auc"] > 0.7
    (400, True)
    """
    fitted_model = model if isinstance(model, Model) else _load_model(Path(model), out)
    settings = parse_settings("predict", options)
    factor_names = tuple(variant.id for variant in fitted_model.variants if variant.levels)
    # --covar only supplies the factors, so its other columns are not read.
    input_options = replace(settings.input_options, factors=factor_names, covar_name=factor_names)
    settings = replace(settings, input_options=input_options)

    def compute_result(store: GenotypeStore, executor: Executor, run_url: str) -> Result:
        return run_prediction_pipeline(fitted_model, store, input_options)

    return run_command(compute_result, settings, genotypes, out, client, fitted_model)


def _load_model(model_path: Path, out: str | Path | None) -> Model:
    if model_path.is_dir():
        model_path /= MODEL_FILE_NAME
    if out is not None and model_path.resolve().parent == Path(out).resolve():
        raise InputError(
            f"--out {out} contains the model, which the new results would replace. "
            "Specify a different directory."
        )
    return Model.load(model_path)
