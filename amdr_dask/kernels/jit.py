"""The numba compilation options and the on-disk cache key of all kernels."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, extending, njit
from numba.core import codegen, event

logger = logging.getLogger(__name__)

CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
"""The features that numba compiles for, which NUMBA_ENABLE_AVX=0 reduces."""


def _compute_cache_key() -> str:
    """Return a hash of `CPU_FEATURES` and of every source file under this package, recursively.

    numba checks only the file that defines a kernel, not the files of its callees. It also lists
    all CPU types in one index file, which nodes with a shared home directory would race to write.
    A separate kernel name for each source version and CPU type avoids both problems.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(sources + CPU_FEATURES.encode()).hexdigest()[:12]


_CACHE_KEY = _compute_cache_key()

_INTERNAL_FUNCTION_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` for calls from Python. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_CACHE_KEY}"
    kernel = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    # RuntimeError: no cache directory is writable. AttributeError: NUMBA_DISABLE_JIT is set.
    with suppress(RuntimeError, AttributeError):
        kernel.enable_caching()
        _CompilationListener.cache_message = "Later runs reuse them."
    return kernel


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile `function` for inlining into kernels, without allocation or reference counting."""
    return njit(forceinline=True, **_INTERNAL_FUNCTION_OPTIONS)(function)


def compile_subroutine(function: Callable[..., Any]) -> Any:
    """Compile `function` like `compile_inline`, but without forced inlining, for long bodies."""
    return njit(forceinline=False, **_INTERNAL_FUNCTION_OPTIONS)(function)


def define_intrinsic(function: Callable[..., Any]) -> Any:
    """Register `function`, which maps argument types to a signature and an LLVM IR generator."""
    return extending.intrinsic(function)


class _CompilationListener(event.Listener):
    """Logs one warning when compilation starts, to explain the duration of the first run."""

    has_logged = False
    cache_message = "To cache them for later runs, set NUMBA_CACHE_DIR to a writable directory."

    def on_start(self, event: Any) -> None:
        if not self.has_logged and event.data["dispatcher"].__module__.startswith("amdr_dask"):
            self.has_logged = True
            logger.warning("Compiling kernels for this processor. %s", self.cache_message)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
