"""Serialization of a `Result` to and from a results directory."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from amdr_dask.errors import InputError
from amdr_dask.results.model import Model
from amdr_dask.results.network import format_graphml
from amdr_dask.results.result import Result
from amdr_dask.results.tables import read_table, write_table
from amdr_dask.storage import write_atomic

FORMAT_VERSION = 1
SUMMARY_FILE_NAME = "summary.json"
MODEL_FILE_NAME = "model.json"
NETWORK_FILE_NAME = "network.graphml"
REPORT_FILE_NAME = "report.html"
_TABLE_ATTRIBUTES = (
    *("interactions", "main_effects", "risk_scores", "models", "cells", "roc", "qq"),
    *("score_counts", "dropped_samples", "dropped_variants"),
    *("survival_curves", "score_groups", "exposure_effects"),
)
_ATTRIBUTE_BY_FILE_NAME = {
    **{f"{attribute}.tsv": attribute for attribute in _TABLE_ATTRIBUTES},
    MODEL_FILE_NAME: "model",
    NETWORK_FILE_NAME: "network",
}
OUTPUT_FILE_NAMES = (*_ATTRIBUTE_BY_FILE_NAME, SUMMARY_FILE_NAME, REPORT_FILE_NAME)
"""Every file name that a command can write, excluding the figures."""


def write_result(result: Result, output_directory: Path) -> None:
    """Write the data files of `result`, and then summary.json, which lists them.

    summary.json marks `output_directory` as complete, so write the report before this call.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    file_names = []
    for file_name, attribute in _ATTRIBUTE_BY_FILE_NAME.items():
        value = getattr(result, attribute)
        if value is not None:
            _write_data_file(value, output_directory / file_name)
            file_names.append(file_name)
    summary = {
        "format_version": FORMAT_VERSION,
        **_convert_to_json_types(result.summary),
        "files": file_names,
    }
    summary_text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    write_atomic(output_directory / SUMMARY_FILE_NAME, summary_text)


def load_result(results_directory: Path | str) -> Result:
    """Return the result in `results_directory`, with floats at the precision of its tables."""
    results_directory = Path(results_directory)
    summary = _read_summary(results_directory)
    del summary["format_version"]
    attributes: dict[str, Any] = {}
    for file_name in _ATTRIBUTE_BY_FILE_NAME.keys() & summary.pop("files"):
        path = results_directory / file_name
        try:
            attributes[_ATTRIBUTE_BY_FILE_NAME[file_name]] = _read_data_file(path)
        except (OSError, KeyError, TypeError, ValueError, SyntaxError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Rerun the analysis with --force."
            ) from error
    return Result(summary, **attributes)


def _write_data_file(value: Any, path: Path) -> None:
    if path.name == NETWORK_FILE_NAME:
        write_atomic(path, format_graphml(value))
    elif path.name == MODEL_FILE_NAME:
        value.save(path)
    else:
        write_table(value, path)


def _read_data_file(path: Path) -> Any:
    if path.name == NETWORK_FILE_NAME:
        import networkx as nx

        return nx.read_graphml(path)
    return Model.load(path) if path.name == MODEL_FILE_NAME else read_table(path)


def _read_summary(results_directory: Path) -> dict[str, Any]:
    path = results_directory / SUMMARY_FILE_NAME
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
        is_newer_format = summary["format_version"] > FORMAT_VERSION
        summary["files"] = [] if is_newer_format else list(summary["files"])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{results_directory} contains no completed analysis: its {SUMMARY_FILE_NAME} is "
            "missing or invalid. Specify the --out directory of a completed command."
        ) from error
    if is_newer_format:
        raise InputError(
            f"{path} has format version {summary['format_version']}, newer than "
            f"{FORMAT_VERSION}. Upgrade amdr-dask."
        )
    return summary


def _convert_to_json_types(value: Any) -> Any:
    """Convert `value` recursively to JSON types. NaN and infinity become None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
