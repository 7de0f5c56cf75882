"""The on-disk kernel cache is reused until any kernel source or the CPU type changes."""

import os
import shutil
import subprocess
import sys

import pytest

from amdr_dask.kernels import jit

KERNEL_SOURCE = """
from {callee_module} import get_constant
from stub_kernels.jit import compile_kernel

@compile_kernel
def call_subroutine():
    return get_constant()
"""
CALLEE_SOURCE = """
from stub_kernels.jit import compile_inline

@compile_inline
def get_constant():
    return {value}
"""
DRIVER_SOURCE = """
from stub_kernels.entry_point import call_subroutine

print(call_subroutine(), len(call_subroutine.stats.cache_hits))
"""
DOT_PRODUCT_SOURCE = """
import numpy as np
from numba import njit
from amdr_dask.kernels import simd

@njit
def compute_squared_norms(counts, output):
    vector = simd.load_vector(simd.get_pointer(counts), 0)
    pairs = simd.pack_pairs(vector, vector)
    products = simd.convert_to_float(simd.compute_dot_product(pairs, pairs))
    simd.store_vector(simd.get_pointer(output), 0, products)

output = np.zeros(simd.VECTOR_WIDTH, np.float32)
compute_squared_norms(np.full(simd.VECTOR_WIDTH, 3, np.uint16), output)
print(*set(output.tolist()))
"""


def run_kernel(directory, **variables):
    """Return the stub kernel's result and its number of cache hits, in a new process."""
    # -B prevents stale bytecode: a rewritten source can have the same size and timestamp.
    process = subprocess.run(
        [sys.executable, "-B", "-c", DRIVER_SOURCE],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return tuple(map(int, process.stdout.split()))


@pytest.mark.parametrize("callee_module", ["stub_kernels.callee", "stub_kernels.a.b.callee"])
def test_compile_kernel__recompiles_when_callee_source_changes(tmp_path, callee_module):
    callee_path = tmp_path.joinpath(*callee_module.split(".")).with_suffix(".py")
    callee_path.parent.mkdir(parents=True)
    shutil.copy(jit.__file__, tmp_path / "stub_kernels")
    kernel_source = KERNEL_SOURCE.format(callee_module=callee_module)
    (tmp_path / "stub_kernels" / "entry_point.py").write_text(kernel_source)

    callee_path.write_text(CALLEE_SOURCE.format(value=1))
    assert run_kernel(tmp_path) == (1, 0)
    assert run_kernel(tmp_path) == (1, 1)
    callee_path.write_text(CALLEE_SOURCE.format(value=2))
    assert run_kernel(tmp_path) == (2, 0)


def test_compute_cache_key__depends_on_cpu_features(monkeypatch):
    original_key = jit._compute_cache_key()
    monkeypatch.setattr(jit, "CPU_FEATURES", jit.CPU_FEATURES + ",+stub")
    assert jit._compute_cache_key() != original_key


def test_compile_kernel__runs_without_writable_cache_directory(tmp_path):
    package_directory = tmp_path / "stub_kernels"
    package_directory.mkdir()
    shutil.copy(jit.__file__, package_directory)
    kernel_source = KERNEL_SOURCE.format(callee_module="stub_kernels.callee")
    (package_directory / "entry_point.py").write_text(kernel_source)
    (package_directory / "callee.py").write_text(CALLEE_SOURCE.format(value=7))
    # A regular file prevents the creation of a directory for root too, unlike a file mode.
    regular_file = package_directory / "__pycache__"
    regular_file.touch()
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(regular_file))
    assert run_kernel(tmp_path, **variables) == (7, 0)


def test_cpu_features__intrinsics_run_with_avx_disabled():
    environment = os.environ | {"NUMBA_ENABLE_AVX": "0"}
    output = subprocess.check_output([sys.executable, "-c", DOT_PRODUCT_SOURCE], env=environment)
    assert float(output) == 18
