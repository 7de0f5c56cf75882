"""URL resolution, file access and content digests, on a local disk or an object store."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from amdr_dask.errors import AmdrError, InputError
from amdr_dask.logs import is_local_url, redact_credentials, redact_url

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
REMOTE_ATTEMPT_COUNT = 6
REMOTE_RETRY_INTERVAL_SECONDS = 2.0
MAX_HASHED_BYTES = 2**28
"""Total file size above which `fingerprint_files` hashes metadata instead of content."""
# The entries of an fsspec listing that change when an object is rewritten.
_OBJECT_VERSION_KEYS = ("ETag", "etag", "md5Hash", "LastModified", "mtime", "updated", "created")

T = TypeVar("T")


def get_local_path(url: str) -> Path | None:
    """Return the absolute path of `url`, or None if `url` is not on a local file system."""
    if not is_local_url(url):
        return None
    return Path(os.path.abspath(os.path.expanduser(url.split("://", 1)[-1])))


def is_http_url(url: str) -> bool:
    """Return whether `url` is served over HTTP, which has no reliable directory listing."""
    return url.lower().startswith(("http://", "https://"))


def request_remote(url: str, operation: Callable[[Any, str], T]) -> T | None:
    """Return `operation(filesystem, path)` for `url`, or None if the server reports "not found".

    Any other error is retried, and raises `AmdrError` after `REMOTE_ATTEMPT_COUNT` attempts.
    """
    import fsspec
    from zarr.util import retry_call

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{redact_url(url)} cannot be opened: {error}") from error

    def attempt_operation() -> T | None:
        try:
            return operation(filesystem, path)
        except FileNotFoundError:
            return None

    try:
        return retry_call(
            attempt_operation,
            exceptions=(Exception,),  # Each fsspec backend has its own exception types.
            retries=REMOTE_ATTEMPT_COUNT,
            wait=REMOTE_RETRY_INTERVAL_SECONDS,
        )
    except Exception as error:
        raise AmdrError(
            redact_credentials(
                f"{redact_url(url)} is inaccessible after {REMOTE_ATTEMPT_COUNT} attempts "
                f"({type(error).__name__}: {error}). Check the server and the credentials, and "
                "run the same command again."
            )
        ) from None


def read_bytes(url: str) -> bytes | None:
    """Return the content at `url`, or None only if no such file exists."""
    path = get_local_path(url)
    if path is None:
        return request_remote(url, lambda filesystem, key: filesystem.cat_file(key))
    try:
        return path.read_bytes()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def delete_file(url: str) -> None:
    """Delete the file at `url`, if it exists."""
    if path := get_local_path(url):
        path.unlink(missing_ok=True)
    else:
        request_remote(url, lambda filesystem, key: filesystem.rm_file(key))


def list_remote_files(url: str) -> dict[str, dict[str, Any]]:
    """Return the metadata of each object under `url`, by its path relative to `url`."""

    def list_objects(filesystem: Any, path: str) -> dict[str, dict[str, Any]]:
        filesystem.invalidate_cache()  # Workers on other hosts write to the same store.
        prefix = f"{path.rstrip('/')}/"
        objects = filesystem.find(path, detail=True)
        return {name.removeprefix(prefix): metadata for name, metadata in objects.items()}

    return request_remote(url, list_objects) or {}


@cache
def _check_bucket_exists(filesystem: Any, bucket: str) -> None:
    """Raise FileNotFoundError for a missing `bucket`, which some servers create on a PUT."""
    with suppress(PermissionError):  # The credentials may be restricted to a prefix.
        filesystem.info(bucket)


def _put_object(filesystem: Any, path: str, data: bytes) -> bool:
    # The file systems with buckets have split_path, and their makedirs creates a missing bucket.
    if hasattr(filesystem, "split_path"):
        _check_bucket_exists(filesystem, filesystem.split_path(path)[0])
    else:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
    filesystem.pipe_file(path, data)
    return True


def open_private_file(path: str | Path, flags: int) -> int:
    """An `opener` for `open` that creates `path` with `PRIVATE_FILE_MODE`."""
    return os.open(path, flags, PRIVATE_FILE_MODE)


def write_atomic(url_or_path: str | Path, content: bytes | str) -> None:
    """Replace a file by fsync and rename, or an object by one PUT request.

    A `str` content is encoded as UTF-8. Only its owner can access a local file, or its parent
    directory if that is created. A bucket is never created.
    """
    data = content.encode() if isinstance(content, str) else content
    path = url_or_path if isinstance(url_or_path, Path) else get_local_path(url_or_path)
    if path is None:
        url = str(url_or_path)
        if not request_remote(url, lambda filesystem, key: _put_object(filesystem, key, data)):
            raise InputError(
                f"The bucket of {redact_url(url)} does not exist. Check the URL, or create it."
            )
        return
    path.parent.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(temporary_path, "xb", opener=open_private_file) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def raise_if_disk_full(error: BaseException, url: str) -> None:
    """Raise AmdrError for ENOSPC, EDQUOT or EFBIG. `url` is reported if `error` has no filename."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        is_size_limit = error.errno == errno.EFBIG
        remedy = "Raise the file size limit (ulimit -f)" if is_size_limit else "Free disk space"
        raise AmdrError(
            f"No space left for {redact_credentials(str(error.filename or url))} "
            f"({error.strerror}). {remedy} and run the same command again to resume from "
            "the last checkpoint."
        ) from error


def hash_values(values: Iterable[object]) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of `values`. Non-bytes are hashed by `repr`."""
    digest = hashlib.sha256()
    for value in values:
        data = value if isinstance(value, bytes) else repr(value).encode()
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]


def hash_file(path: Path) -> bytes:
    """Return the SHA-256 digest of the content of `path`."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def fingerprint_files(paths: Iterable[Path]) -> str:
    """Return a digest that changes whenever the content of one of `paths` changes.

    Above `MAX_HASHED_BYTES` in total, it covers size, mtime and ctime instead of content.
    """
    stat_results = {path: os.stat(path) for path in paths}
    if sum(stat.st_size for stat in stat_results.values()) > MAX_HASHED_BYTES:
        return hash_values(
            (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stat_results.values()
        )
    return hash_values(map(hash_file, stat_results))


def fingerprint_store(url: str) -> str | None:
    """Return a digest of the names and contents (if remote, versions) of the files under `url`.

    Return None if `url` has no listing that changes whenever a file's content does.
    """
    if root := get_local_path(url):
        paths = sorted(path for path in root.rglob("*") if path.is_file())
        relative_paths = [str(path.relative_to(root)) for path in paths]
        return hash_values([relative_paths, fingerprint_files(paths)])
    objects = {} if is_http_url(url) else list_remote_files(url)
    versions = {
        name: [str(metadata[key]) for key in _OBJECT_VERSION_KEYS if metadata.get(key)]
        for name, metadata in objects.items()
    }
    if not versions or not all(versions.values()):
        return None
    return hash_values((name, objects[name]["size"], versions[name]) for name in sorted(objects))
