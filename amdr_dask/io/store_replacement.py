"""Replacement and deletion of an imported store, which never affect any other file inside it."""

import json
from collections.abc import Container
from typing import Any

from amdr_dask.errors import InputError
from amdr_dask.io.store_layout import (
    IMPORT_MARKER_KEY,
    PROVENANCE_ATTRIBUTE,
    REPLACEMENT_DIRECTORY,
    is_imported_key,
)
from amdr_dask.io.zarr_mapping import open_mapping
from amdr_dask.logs import redact_url
from amdr_dask.storage import get_local_path

_REPLACEMENT_PREFIX = f"{REPLACEMENT_DIRECTORY}/"


def get_replacement_url(url: str) -> str:
    """Return the URL at which the replacement of the store at `url` is written."""
    return f"{url.rstrip('/')}/{REPLACEMENT_DIRECTORY}"


def read_existing_provenance(url: str) -> dict[str, Any] | None:
    """Return the provenance of a complete or interrupted import at `url`, or None otherwise."""
    path = get_local_path(url)
    if path and path.is_file():
        return None
    mapping = open_mapping(url)
    if marker := mapping.get(IMPORT_MARKER_KEY):
        return json.loads(marker)
    return json.loads(mapping.get(".zattrs") or "{}").get(PROVENANCE_ATTRIBUTE)


def check_store_is_empty(url: str) -> None:
    """Raise `InputError` if `url` is a file, or contains any file but a partial import marker."""
    path = get_local_path(url)
    if (path and path.is_file()) or not all(
        key.startswith(IMPORT_MARKER_KEY) for key in open_mapping(url)
    ):
        raise InputError(
            f"{redact_url(url)} exists, and amdr import did not write it. Specify a new store."
        )


def check_no_added_arrays(url: str) -> None:
    """Raise `InputError` if the store has an array of another program.

    Such an array cannot be deleted, and would describe the wrong samples in a new import.
    """
    mapping = open_mapping(url)
    for name in mapping.listdir():
        key = f"{name}/.zarray"
        if not is_imported_key(key) and key in mapping:
            raise InputError(
                f"{redact_url(url)} contains the array {name}, which amdr import did not write "
                "and which would not match the new genotypes. Move it, or specify a new store."
            )


def delete_imported_keys(url: str, retained_keys: Container[str] = ()) -> None:
    """Delete the files that an import wrote at `url`, and the directories that become empty."""
    mapping = open_mapping(url)
    keys = [key for key in mapping if is_imported_key(key) and key not in retained_keys]
    # Without this file, an interrupted deletion leaves an incomplete store.
    for key in sorted(keys, key=lambda key: key != "call_genotype/.zarray"):
        del mapping[key]
    mapping.remove_empty_directories(keys)


def install_replacement(url: str) -> None:
    """Replace the store at `url` with the complete store at its replacement URL."""
    mapping = open_mapping(url)
    keys = set(filter(is_imported_key, mapping))
    obsolete_keys = [
        key
        for key in keys - {IMPORT_MARKER_KEY}
        if not key.startswith(_REPLACEMENT_PREFIX) and _REPLACEMENT_PREFIX + key not in keys
    ]
    marker = {"fingerprint": None, "obsolete_keys": obsolete_keys}
    mapping[IMPORT_MARKER_KEY] = json.dumps(marker).encode()
    complete_replacement(url)


def complete_replacement(url: str) -> None:
    """Complete an `install_replacement` at `url` that has started. Otherwise, do nothing."""
    obsolete_keys = (read_existing_provenance(url) or {}).get("obsolete_keys")
    if obsolete_keys is None:
        return
    mapping = open_mapping(url)
    keys = set(filter(is_imported_key, mapping))
    for key in keys.intersection(obsolete_keys):
        del mapping[key]
    for key in keys:
        if key.startswith(_REPLACEMENT_PREFIX):
            mapping.move_key(key, key.removeprefix(_REPLACEMENT_PREFIX))
    mapping.remove_empty_directories(keys)
    del mapping[IMPORT_MARKER_KEY]
