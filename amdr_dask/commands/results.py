"""`read_result` and `amdr report`: operations on the output directory of a completed command."""

from __future__ import annotations

from pathlib import Path

from amdr_dask.errors import InputError
from amdr_dask.execution.workspace import republish_files
from amdr_dask.report.html import write_report
from amdr_dask.report.summary import attach_summary_formatter
from amdr_dask.results.directory import SUMMARY_FILE_NAME, load_result
from amdr_dask.results.phenotype_directories import INDEX_FILE_NAME
from amdr_dask.results.result import Result


def read_result(folder: str | Path) -> Result:
    """Read the result of a completed command.

    Parameters
    ----------
    folder : str or Path
        Output directory (`out`) of that command; with several phenotypes, the subdirectory of one.

    Returns
    -------
    Result
        The result, with numbers rounded as in its TSV files.

    Raises
    ------
    InputError
        If `folder` contains no completed result, or one of its files is invalid.

    Examples
    --------
    >>> import tempfile
    >>> import amdr_dask
    >>> study = amdr_dask.simulate(variants=6)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = amdr_dask.scan(study.dataset, out=directory)
    ...     result = amdr_dask.read_result(directory)
    >>> result.summary["command"], len(result.interactions)
    ('scan', 15)
    """
    directory = Path(folder)
    if (directory / INDEX_FILE_NAME).exists() and not (directory / SUMMARY_FILE_NAME).exists():
        raise InputError(
            f"{directory} has an {INDEX_FILE_NAME} and no {SUMMARY_FILE_NAME}. If it contains the "
            "results of several phenotypes, specify the subdirectory of one of them."
        )
    return attach_summary_formatter(load_result(directory))


def regenerate_report(results_directory: Path) -> Result:
    """Rewrite the report from the files in `results_directory`, and return their result."""
    result = read_result(results_directory)
    try:
        with republish_files(results_directory) as staging_directory:
            write_report(result, staging_directory)
    except KeyError as error:
        raise InputError(
            f"The files in {results_directory} are missing {error}. Run the analysis again."
        ) from None
    return result
