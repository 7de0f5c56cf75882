"""Helpers that import into a given URL, and run the current bio2zarr and vcztools."""

import os
import subprocess
from pathlib import Path

import pytest

from amdr_dask.execution.phase import SerialExecutor
from amdr_dask.io.formats.detection import detect_source
from amdr_dask.pipeline.store_import import import_store


def run_import(genotypes, url, overwrite=False):
    return import_store(SerialExecutor(), detect_source(genotypes), url, overwrite)


def run_vcz_tool(name, *arguments):
    """Return the output of the program `name` in the directory AMDR_VCZ_TOOLS.

    bio2zarr 0.2 and vcztools require Zarr 3, and so an environment other than sgkit's.
    """
    if "AMDR_VCZ_TOOLS" not in os.environ:
        pytest.skip("AMDR_VCZ_TOOLS is not set")
    command = [Path(os.environ["AMDR_VCZ_TOOLS"], name), *map(str, arguments)]
    return subprocess.check_output(command, text=True)
