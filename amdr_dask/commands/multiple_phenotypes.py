"""A search of several phenotypes: one preparation, then one results directory each."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Client

from amdr_dask.commands import lifecycle
from amdr_dask.commands.signatures import GenotypeInput
from amdr_dask.errors import InputError
from amdr_dask.execution.dask_executor import DaskExecutor
from amdr_dask.execution.phase import Executor, ScopedExecutor
from amdr_dask.execution.workspace import LOG_NAME, is_nested_run_complete, open_workspace
from amdr_dask.io.samples.phenotype_reader import PhenotypeNameError
from amdr_dask.io.samples.selection import SampleTable
from amdr_dask.io.store_reader import GenotypeStore
from amdr_dask.logs import NOTICE
from amdr_dask.pipeline.cohort import Cohort, select_phenotype_samples
from amdr_dask.pipeline.study import StudyData
from amdr_dask.report.index import write_index
from amdr_dask.results.directory import OUTPUT_FILE_NAMES
from amdr_dask.results.phenotype_directories import INDEX_FILE_NAME, assign_directory_names
from amdr_dask.results.result import Result
from amdr_dask.settings import Settings
from amdr_dask.storage import hash_values

logger = logging.getLogger(__name__)

PlanAnalysis = Callable[[StudyData], Callable[[Executor], Result]]
"""Validates the search of a study, and returns the function that runs it."""

_PHASE_PREFIX = "phenotype-"
_COMMA_HINT = " On the command line, write a comma within a name as \\,."


@dataclass(frozen=True)
class _PhenotypeRun:
    """The analysis of the phenotype at `index` in --pheno-name."""

    index: int
    name: str
    settings: Settings
    output_directory: Path
    fingerprint: str


def search_phenotypes(
    plan_analysis: PlanAnalysis,
    settings: Settings,
    genotypes: GenotypeInput,
    out: Path | str | None,
    client: Client | None,
) -> dict[str, Result]:
    """Run or resume the search of each of `settings.phenotype_options`; return results by name."""
    columns = [(str(each.pheno_name), each.survival_time) for each in settings.phenotype_options]
    directory_names = assign_directory_names([name for name, _ in columns], [LOG_NAME])
    with lifecycle.open_invocation(
        settings, genotypes, out, client, columns, [INDEX_FILE_NAME]
    ) as invocation:
        workspace = invocation.workspace
        runs = [
            _PhenotypeRun(
                index,
                name,
                replace(invocation.settings, input_options=settings.phenotype_options[index]),
                workspace.output_directory / directory_name,
                hash_values([invocation.fingerprint, name]),
            )
            for index, (name, directory_name) in enumerate(directory_names.items())
        ]
        results = _read_completed_results(invocation, runs, genotypes)
        if len(results) < len(runs):
            workspace.mark_incomplete()
            lifecycle.log_settings(settings)
            search = _PhenotypeSearch(plan_analysis, invocation, runs, results)
            lifecycle.compute_with_recovery(search.compute_pending_results, invocation)
        results = {run.name: results[run.name] for run in runs}
        if invocation.retains_results and not workspace.is_complete:
            with workspace.publish_results() as staging_directory:
                write_index(results, directory_names, staging_directory)
        return results


def _read_completed_results(
    invocation: lifecycle.Invocation, runs: list[_PhenotypeRun], genotypes: GenotypeInput
) -> dict[str, Result]:
    """Return the published results. Raise `InputError` if a run would overwrite another file."""
    results = {}
    for run in runs:
        directory = run.output_directory
        lifecycle.check_inputs_not_overwritten(
            genotypes, run.settings, directory, OUTPUT_FILE_NAMES
        )
        options = run.settings.execution_options
        if is_nested_run_complete(
            directory, options, run.fingerprint, OUTPUT_FILE_NAMES, invocation.workspace
        ):
            results[run.name] = lifecycle.read_completed_result(directory)
    return results


class _PhenotypeSearch:
    """Adds the missing entries to `results`, and publishes each one as soon as it is computed."""

    def __init__(
        self,
        plan_analysis: PlanAnalysis,
        invocation: lifecycle.Invocation,
        runs: list[_PhenotypeRun],
        results: dict[str, Result],
    ) -> None:
        self._plan_analysis, self._invocation = plan_analysis, invocation
        self._runs, self._results = runs, results

    def compute_pending_results(
        self, store: GenotypeStore, executor: DaskExecutor, shared_warnings: list[str]
    ) -> None:
        """Validate every phenotype, and only then run the first search."""
        settings, diagnostics = self._invocation.settings, _Diagnostics(shared_warnings)
        sample_tables = self._select_samples(store, diagnostics)
        run_url = self._invocation.workspace.run_url
        cohort = Cohort(store, settings, sample_tables, executor, run_url)
        analyses = []
        for run in self._runs:
            if run.name not in self._results:
                logger.log(NOTICE, f"Preparing phenotype {run.name!r}.")
                with diagnostics.attribute_to_phenotype(run.name):
                    analyses.append((run, self._plan_analysis(cohort.prepare_study(run.index))))
        for run, run_analysis in analyses:
            self._results[run.name] = self._compute_result(run, run_analysis, executor, diagnostics)

    def _select_samples(
        self, store: GenotypeStore, diagnostics: "_Diagnostics"
    ) -> list[SampleTable]:
        sample_tables = []
        names_by_column: dict[str | None, str] = {}
        for run in self._runs:
            with diagnostics.attribute_to_phenotype(run.name):
                samples = select_phenotype_samples(store, run.settings, run.settings.input_options)
            first_name = names_by_column.setdefault(samples.phenotype_name, run.name)
            if first_name != run.name:
                raise InputError(
                    f"--pheno-name: {first_name!r} and {run.name!r} both denote the column "
                    f"{samples.phenotype_name!r}. List each phenotype once."
                )
            sample_tables.append(samples)
        return sample_tables

    def _compute_result(
        self,
        run: _PhenotypeRun,
        run_analysis: Callable[[Executor], Result],
        executor: DaskExecutor,
        diagnostics: "_Diagnostics",
    ) -> Result:
        start_time, prefix = time.monotonic(), f"{_PHASE_PREFIX}{run.index + 1}-"
        with open_workspace(
            run.output_directory,
            run.settings.execution_options,
            run.fingerprint,
            OUTPUT_FILE_NAMES,
            self._invocation.workspace,
        ) as workspace:
            logger.log(NOTICE, f"Phenotype {run.index + 1} of {len(self._runs)}: {run.name!r}.")
            lifecycle.log_settings(run.settings)
            with diagnostics.attribute_to_phenotype(run.name):
                result = run_analysis(ScopedExecutor(executor, prefix))
            phase_seconds = {
                name.removeprefix(prefix): seconds
                for name, seconds in executor.phase_seconds.items()
                if name.startswith(prefix) or not name.startswith(_PHASE_PREFIX)
            }
            warnings = diagnostics.get_warnings(run.name)
            result = lifecycle.add_diagnostics(result, warnings, phase_seconds)
            result = lifecycle.add_provenance(result, run.settings, time.monotonic() - start_time)
            if self._invocation.retains_results:
                lifecycle.publish_result(result, workspace)
            return result


class _Diagnostics:
    """Attributes warnings and errors to a phenotype. The other warnings concern all of them."""

    def __init__(self, shared_warnings: list[str]) -> None:
        self._shared_warnings = shared_warnings
        self._warnings_by_name: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def attribute_to_phenotype(self, name: str) -> Iterator[None]:
        """Assign the warnings of the context to `name`, and add `name` to its `InputError`."""
        start = len(self._shared_warnings)
        try:
            yield
        except InputError as error:
            hint = _COMMA_HINT if isinstance(error, PhenotypeNameError) else ""
            error.args = (f"Phenotype {name!r}: {error}{hint}", *error.args[1:])
            raise
        self._warnings_by_name[name] += self._shared_warnings[start:]
        del self._shared_warnings[start:]

    def get_warnings(self, name: str) -> list[str]:
        """Return the shared warnings, and those of the phenotype `name`."""
        return self._shared_warnings + self._warnings_by_name[name]
