"""The code paths for processors without AVX-512 pass the same tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from amdr_dask.kernels.jit import CPU_FEATURES


@pytest.mark.skipif("+avx512f" not in CPU_FEATURES, reason="AVX-512 is absent or already disabled")
def test_kernels__pass_without_avx512():
    features = CPU_FEATURES.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    directory = Path(__file__).parent
    test_paths = [directory / "cpu_scan", directory / "test_genotype_packing.py"]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *test_paths],
        env=os.environ | {"NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-3000:]
