"""Key-value access to a Zarr store at a local path or an fsspec URL.

The mappings of Zarr and fsspec test for a key with `isfile`, which returns False on any error. In
these, a key is absent only if the file system reports "not found".
"""

import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import zarr
from numcodecs.compat import ensure_bytes

from amdr_dask.storage import (
    PRIVATE_DIRECTORY_MODE,
    delete_file,
    get_local_path,
    list_remote_files,
    open_private_file,
    read_bytes,
    request_remote,
    write_atomic,
)


class MissingKeyError(KeyError):
    """A store has no file for the key."""


def normalize_url(url: str | Path) -> str:
    """Return the absolute path if `url` is on the local filesystem, and `url` otherwise."""
    return str(get_local_path(str(url)) or url)


def _read_key(url: str, key: str) -> bytes:
    content = read_bytes(f"{url}/{key}")
    if content is None:
        raise MissingKeyError(key)
    return content


class LocalMapping(zarr.DirectoryStore):
    """A store in a local directory. Only their owner can read the files that it writes."""

    def __getitem__(self, key: str) -> bytes:
        return _read_key(self.path, key)

    def __contains__(self, key: str) -> bool:
        try:
            os.stat(os.path.join(self.path, key))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def __setitem__(self, key: str, value: Any) -> None:
        self._create_parent_directory(key)
        super().__setitem__(key, value)

    @staticmethod
    def _tofile(content: Any, path: str) -> None:
        """Write the temporary file of `__setitem__`. Zarr documents this method for subclasses."""
        with open(path, "wb", opener=open_private_file) as file:
            file.write(content)

    def _create_parent_directory(self, key: str) -> None:
        Path(self.path, key).parent.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)

    def move_key(self, source_key: str, target_key: str) -> None:
        """Rename `source_key` to `target_key`, which is replaced if it exists."""
        self._create_parent_directory(target_key)
        os.replace(Path(self.path, source_key), Path(self.path, target_key))

    def remove_empty_directories(self, keys: Iterable[str]) -> None:
        """Remove each parent directory of `keys` that is empty, up to the store's own."""
        directories = {Path(name) for name in set(map(posixpath.dirname, keys))}
        for directory in sorted(directories.union(*(d.parents for d in directories)), reverse=True):
            with suppress(OSError):
                os.rmdir(self.path / directory)


class RemoteMapping(zarr.storage.Store):
    """A store at an fsspec URL. Each request is retried."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")

    def __getitem__(self, key: str) -> bytes:
        return _read_key(self.url, key)

    def __setitem__(self, key: str, value: Any) -> None:
        write_atomic(f"{self.url}/{key}", ensure_bytes(value))

    def __delitem__(self, key: str) -> None:
        delete_file(f"{self.url}/{key}")

    def __iter__(self) -> Iterator[str]:
        return iter(list_remote_files(self.url))

    def __len__(self) -> int:
        return len(list_remote_files(self.url))

    def move_key(self, source_key: str, target_key: str) -> None:
        """Copy `source_key` to `target_key`, and delete it."""
        self[target_key] = self[source_key]
        del self[source_key]

    def remove_empty_directories(self, keys: Iterable[str]) -> None:
        """Do nothing, because an object store has no directories."""

    def listdir(self, path: str = "") -> list[str]:
        """Return the names of the files and directories directly under `path`."""

        def list_directory(filesystem: Any, directory: str) -> list[str]:
            filesystem.invalidate_cache()
            try:
                return filesystem.ls(directory, detail=False)
            except Exception as error:
                if getattr(error, "status", None) == HTTPStatus.FORBIDDEN:
                    return []  # The response of an HTTP server whose listings are disabled.
                raise

        entries = request_remote(f"{self.url}/{path}", list_directory) or []
        return sorted({posixpath.basename(entry.rstrip("/")) for entry in entries})

    def rmdir(self, path: str = "") -> None:
        """Delete every key under `path`."""
        for name in list_remote_files(f"{self.url}/{path}"):
            del self[posixpath.join(path, name)]


def open_mapping(url: str) -> LocalMapping | RemoteMapping:
    """Return a mapping from key to file content for the store at `url`. Writes are atomic."""
    path = get_local_path(url)
    return LocalMapping(str(path)) if path else RemoteMapping(url)
