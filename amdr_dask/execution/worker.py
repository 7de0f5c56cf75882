"""Worker entry point: fetch a phase's payload once, validate the worker, and run tasks.

A worker with another package version must be able to reach the version check, so the signature of
`run_task` and the outer tuple of the payload must not change.
"""

import asyncio
import pickle
import socket
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cloudpickle
import fsspec
from distributed import get_worker

from amdr_dask.array_types import NamedArrays
from amdr_dask.errors import AmdrError
from amdr_dask.execution.phase import Phase
from amdr_dask.logs import redact_credentials
from amdr_dask.version import VERSION

VISIBILITY_TIMEOUT_SECONDS = 5.0
"""A network file system can delay the visibility of a file that another node created."""
MAX_OTHER_PAYLOADS = 3
"""Payloads of other executors to cache: a long-lived worker may serve concurrent runs."""


class _CachedPayload(NamedTuple):
    phase_id: int
    function_or_error: Callable[..., NamedArrays] | AmdrError


_cache_lock = threading.Lock()
_payload_cache: dict[str, _CachedPayload] = {}


def serialize_payload(phase: Phase, required_urls: Iterable[str]) -> bytes:
    """Return the payload that the scheduler stores for all workers, including later ones."""
    return pickle.dumps((VERSION, list(required_urls), cloudpickle.dumps(phase.run_task)))


def run_task(
    executor_id: str, phase_id: int, pickled_task: bytes, pickled_arguments: bytes
) -> NamedArrays | AmdrError:
    """Run one task. An AmdrError is returned, not raised, so that Dask logs no traceback."""
    with _cache_lock:
        if executor_id not in _payload_cache or _payload_cache[executor_id].phase_id != phase_id:
            _payload_cache[executor_id] = _CachedPayload(
                phase_id, _load_task_function(executor_id, phase_id)
            )
            other_ids = [cached_id for cached_id in _payload_cache if cached_id != executor_id]
            for stale_id in other_ids[:-MAX_OTHER_PAYLOADS]:
                del _payload_cache[stale_id]
        function_or_error = _payload_cache[executor_id].function_or_error
    if isinstance(function_or_error, AmdrError):
        return function_or_error
    try:
        return function_or_error(pickle.loads(pickled_task), *pickle.loads(pickled_arguments))
    except AmdrError as error:
        return error


def evict_payload(executor_id: str) -> None:
    """Remove the payload of `executor_id` from the cache of this process."""
    with _cache_lock:
        _payload_cache.pop(executor_id, None)


def is_url_visible(url: str) -> bool:
    """Return whether `url` exists for this process, bypassing fsspec's listing cache."""
    filesystem, path = fsspec.url_to_fs(url)
    filesystem.invalidate_cache()
    return bool(filesystem.exists(path))


def _load_task_function(executor_id: str, phase_id: int) -> Callable[..., NamedArrays] | AmdrError:
    """Fetch the payload. Return its function, or an error if this worker cannot run it."""
    worker: Any = get_worker()
    request = worker.scheduler.get_metadata(keys=[executor_id, str(phase_id)])
    payload = asyncio.run_coroutine_threadsafe(request, worker.loop.asyncio_loop).result()
    driver_version, required_urls, pickled_function = pickle.loads(payload)
    hostname = socket.gethostname()
    if driver_version != VERSION:
        return AmdrError(
            f"The worker on {hostname} has amdr-dask {VERSION}, but the driver has version "
            f"{driver_version}. Install the same version in the workers' environment or image."
        )
    for url in required_urls:
        if reason := _find_access_error(url):
            return AmdrError(
                redact_credentials(
                    f"The worker on {hostname} cannot access {url} ({reason}). Store the genotypes "
                    "and --work-dir on a file system that all nodes mount, or on an object store "
                    "for which they have credentials."
                )
            )
    return pickle.loads(pickled_function)


def _find_access_error(url: str) -> str | None:
    """Return the reason why `url` is inaccessible, or None once it is visible."""
    deadline = time.monotonic() + VISIBILITY_TIMEOUT_SECONDS
    try:
        while not is_url_visible(url):
            if time.monotonic() > deadline:
                return "not found"
            time.sleep(0.5)
    except Exception as error:  # Each fsspec backend has its own exception types.
        return f"{type(error).__name__}: {error}"
    return None
