"""Compiles a numba-cuda function for sm_90a, launches it through the driver API and times it.

numba-cuda's own launcher cannot set a cluster size or raise the dynamic shared memory limit.
"""

import ctypes
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from cuda.bindings import driver
from numba import cuda, float32, int32

ARGUMENT_TYPES = {int32: ctypes.c_int32, float32: ctypes.c_float}


@dataclass(frozen=True)
class LaunchShape:
    grid: tuple[int, int]
    thread_count: int
    shared_bytes: int
    cluster: tuple[int, int] = (1, 1)


def call_driver(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} returned {status.name}")
    return results[0] if results else None


def get_multiprocessor_count() -> int:
    return cuda.get_current_device().MULTIPROCESSOR_COUNT


def get_device_address(array: Any) -> int:
    return array.__cuda_array_interface__["data"][0]


def compile_kernel(function: Callable[..., None], signature: Any, thread_count: int) -> str:
    """Return PTX. `setmaxnreg` takes effect only with both launch bounds."""
    bounds = (thread_count, 1)
    options = {"fastmath": True, "cc": (9, 0, "a"), "launch_bounds": bounds}
    return cuda.compile_ptx(function, signature, **options)[0]


def load_kernel(source: str) -> Any:
    cuda.current_context()
    module = call_driver(driver.cuModuleLoadData, source.encode() + b"\0")
    name = re.findall(r"\.entry (\w+)", source)[0]
    return call_driver(driver.cuModuleGetFunction, module, name.encode())


def launch_kernel(kernel: Any, signature: Any, shape: LaunchShape, values: Sequence[Any]) -> None:
    """Launch on the default stream. Device arrays in `values` are passed as their addresses."""
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call_driver(driver.cuFuncSetAttribute, kernel, limit, shape.shared_bytes)
    attribute = driver.CUlaunchAttribute()
    attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    cluster = attribute.value.clusterDim
    cluster.x, cluster.y, cluster.z = *shape.cluster, 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = *shape.grid, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = shape.thread_count, 1, 1
    config.sharedMemBytes = shape.shared_bytes
    config.attrs, config.numAttrs = [attribute], 1
    scalars = tuple(
        get_device_address(value) if cuda.is_cuda_array(value) else np.asarray(value).item()
        for value in values
    )
    scalar_types = tuple(ARGUMENT_TYPES.get(item, ctypes.c_int64) for item in signature)
    call_driver(driver.cuLaunchKernelEx, config, kernel, (scalars, scalar_types), 0)


def measure_seconds(launch: Callable[[], Any], total_seconds: float) -> float:
    """Return the median device time of `launch`, repeated for `total_seconds` after a warm-up."""
    launch()
    durations: list[float] = []
    while len(durations) < 3 or sum(durations) < total_seconds:
        start, end = cuda.event(), cuda.event()
        start.record()
        launch()
        end.record()
        end.synchronize()
        durations.append(start.elapsed_time(end) / 1000)
    return median(durations)
