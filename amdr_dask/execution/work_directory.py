"""Creation and inspection of the work directory, which may be local or on an object store."""

import os
from pathlib import Path

from amdr_dask.errors import InputError
from amdr_dask.logs import redact_credentials
from amdr_dask.storage import get_local_path, raise_if_disk_full, write_atomic


def create_work_directory(url: str) -> str:
    """Create a private directory at or under `url`, and return its URL.

    For an object store, write an empty object to verify access instead.
    """
    directory = get_local_path(url)
    try:
        if directory is None:
            write_atomic(f"{url.rstrip('/')}/.amdr", b"")
            return url.rstrip("/")
        return str(create_private_directory(directory))
    except Exception as error:  # Each fsspec backend has its own exception types.
        raise_if_disk_full(error, url)
        raise InputError(
            redact_credentials(
                f"Cannot write to the work directory {url} ({error}). Set --work-dir to a writable "
                "directory, or to a URL whose library (s3fs for s3://) and credentials are "
                "installed."
            )
        ) from None


def create_private_directory(directory: Path) -> Path:
    """Create and return `directory`, or a subdirectory of it if other users can access it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if directory.stat().st_mode & 0o077:
        # Do not change the mode of an existing directory, such as a group's scratch space.
        directory /= f"amdr-{os.getuid()}"
        directory.mkdir(mode=0o700, exist_ok=True)
        directory.chmod(0o700)
    return directory


def has_checkpoints(run_url: str) -> bool:
    """Return whether `run_url` contains a checkpoint file, or True if it cannot be listed."""
    import fsspec

    try:
        filesystem, directory = fsspec.url_to_fs(run_url)
        return any(name.endswith(".npz") for name in filesystem.find(directory))
    except Exception:  # An unreachable store may still contain checkpoints.
        return True
