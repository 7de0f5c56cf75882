"""The commands that search combinations of variants: scan, run, mdr and wrsmdr."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, overload

from distributed import Client

from amdr_dask.commands.lifecycle import run_command
from amdr_dask.commands.multiple_phenotypes import search_phenotypes
from amdr_dask.commands.signatures import GenotypeInput, expose_flags
from amdr_dask.execution.clusters.factory import describe_cluster
from amdr_dask.execution.phase import Executor
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.logs import NOTICE
from amdr_dask.pipeline.analyses import ANALYSES
from amdr_dask.pipeline.cost_estimate import build_dry_run_result, format_cost_notice
from amdr_dask.pipeline.study import StudyData, prepare_study
from amdr_dask.results.result import Result
from amdr_dask.settings import Settings, get_search_flags, parse_settings

logger = logging.getLogger(__name__)


class SearchFunction(Protocol):
    """The type of a search command, whose return type depends on `pheno_name`."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, *arguments: Any, pheno_name: list[str] | tuple[str, ...], **options: Any
    ) -> Result | dict[str, Result]: ...

    @overload
    def __call__(self, *arguments: Any, **options: Any) -> Result: ...


def _expose_search_flags(command: str) -> Callable[[Any], SearchFunction]:
    """Return `expose_flags` for `command`, which accepts a list for each per-phenotype flag."""
    return expose_flags(get_search_flags(command))


@_expose_search_flags("scan")
def scan(
    genotypes: GenotypeInput,
    out: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Result | dict[str, Result]:
    """Test every combination of variants, and control the false discovery rate.

    Parameters
    ----------
    $genotypes
    $out
    $client
    $flags

    Returns
    -------
    Result or dict of str to Result
        The `interactions` and `main_effects` tables, the `network` and the `summary`.
        If `pheno_name` is a list of several names, the result of each, by name.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid.

    Examples
    --------
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(variants=6, heritability=0.3)
    >>> study.truth["interactions"]
    [['snp3', 'snp4']]
    >>> result = amdr_dask.scan(study.dataset, order=2, fdr=0.01)
    >>> significant = result.interactions.query("significant == 1")
    >>> significant[["variant_1", "variant_2"]].to_numpy().tolist()
    [['snp3', 'snp4']]
    """
    return _run_search("scan", genotypes, out, client, options)


@_expose_search_flags("run")
def run(
    genotypes: GenotypeInput,
    out: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Result | dict[str, Result]:
    """Run A-MDR: scan for interactions, then fit and cross-validate a risk score.

    Parameters
    ----------
    $genotypes
    $out
    $client
    $flags

    Returns
    -------
    Result or dict of str to Result
        The attributes that `scan` sets, and the `model`, `risk_scores` and `roc`.
        If `pheno_name` is a list of several names, the result of each, by name.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid.

    Examples
    --------
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(variants=6, heritability=0.3)
    >>> study.truth["interactions"]
    [['snp3', 'snp4']]
    >>> result = amdr_dask.run(study.dataset, cv=3)
    >>> [variant.id for variant in result.model.variants]
    ['snp3', 'snp4']
    >>> result.summary["auc_cv"] > 0.7
    True
    """
    return _run_search("run", genotypes, out, client, options)


@_expose_search_flags("mdr")
def mdr(
    genotypes: GenotypeInput,
    out: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Result | dict[str, Result]:
    """Run classic multifactor dimensionality reduction (MDR).

    Cross-validation selects the best combination of each order, and each permutation repeats the
    complete search.

    Parameters
    ----------
    $genotypes
    $out
    $client
    $flags

    Returns
    -------
    Result or dict of str to Result
        The `models` table with one row per order, and the best `model` and its `risk_scores`.
        If `pheno_name` is a list of several names, the result of each, by name.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid.

    Examples
    --------
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(variants=6, heritability=0.3)
    >>> study.truth["interactions"]
    [['snp3', 'snp4']]
    >>> result = amdr_dask.mdr(study.dataset, order=(1, 2), permutations=19)
    >>> result.models.query("best == 1")[["variant_1", "variant_2"]].to_numpy().tolist()
    [['snp3', 'snp4']]
    """
    return _run_search("mdr", genotypes, out, client, options)


@_expose_search_flags("wrsmdr")
def wrsmdr(
    genotypes: GenotypeInput,
    out: str | Path | None = None,
    client: Client | None = None,
    **options: Any,
) -> Result | dict[str, Result]:
    """Run weighted-risk-score MDR (WRSMDR), which requires a binary phenotype and `prevalence`.

    Parameters
    ----------
    $genotypes
    $out
    $client
    $flags

    Returns
    -------
    Result or dict of str to Result
        The `models` table with one row per order, and the best `model` and its `risk_scores`.
        If `pheno_name` is a list of several names, the result of each, by name.

    Raises
    ------
    InputError
        If an input file, a keyword or its value is invalid.

    Examples
    --------
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(variants=6, heritability=0.3)
    >>> study.truth["interactions"]
    [['snp3', 'snp4']]
    >>> result = amdr_dask.wrsmdr(study.dataset, prevalence=0.1, order=2, permutations=199)
    >>> result.models.query("best == 1")[["variant_1", "variant_2"]].to_numpy().tolist()
    [['snp3', 'snp4']]
    """
    return _run_search("wrsmdr", genotypes, out, client, options)


def _run_search(
    command: str,
    genotypes: GenotypeInput,
    out: str | Path | None,
    client: Client | None,
    keywords: dict[str, Any],
) -> Result | dict[str, Result]:
    """Run `command` for the phenotype, or for each of several phenotypes."""
    settings = parse_settings(command, keywords)
    plan_analysis = partial(_plan_analysis, settings)
    if settings.phenotype_options:
        return search_phenotypes(plan_analysis, settings, genotypes, out, client)

    def compute_result(store: GenotypeStore, executor: Executor, run_url: str) -> Result:
        study = prepare_study(
            store, settings.input_options, settings.analysis_options, executor, run_url
        )
        return plan_analysis(study)(executor)

    return run_command(compute_result, settings, genotypes, out, client)


def _plan_analysis(settings: Settings, study: StudyData) -> Callable[[Executor], Result]:
    """Log the cost of the pipeline and return it; in a dry run, return only a cost estimate."""
    analysis, options = ANALYSES[settings.command], settings.analysis_options
    plan = analysis.plan_searches(study, options)
    if settings.execution_options.dry_run:
        result = build_dry_run_result(study, plan, describe_cluster(settings.execution_options))
        return lambda executor: result
    logger.log(NOTICE, format_cost_notice(study, plan))
    return partial(analysis.run_pipeline, study, options)
