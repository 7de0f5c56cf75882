"""The manifest of an output directory: which run wrote which files."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from amdr_dask.storage import write_atomic

MANIFEST_NAME = ".amdr.json"

# These JSON keys are a stored format, and must not change.
_FIELD_BY_KEY = {
    "finished": "completed_fingerprint",
    "files": "file_digests",
    "started": "started_fingerprint",
    "run_url": "run_url",
    "log_start": "log_offset",
}


@dataclass(frozen=True)
class OutputManifest:
    """The state of an output directory. While --force replaces a run, both fingerprints are set."""

    completed_fingerprint: str | None = None
    """Fingerprint of the run whose results are published."""
    file_digests: dict[str, str] = field(default_factory=dict)
    """Hexadecimal SHA-256 of each published file, by path relative to the output directory."""
    started_fingerprint: str | None = None
    """Fingerprint of the run that has started but not published its results."""
    run_url: str = ""
    """Redacted URL of the started run's checkpoint directory."""
    log_offset: int = 0
    """Byte offset in the log file at which the started run's records begin."""


def read_manifest(output_directory: Path) -> OutputManifest:
    """Return the manifest of `output_directory`, or an empty one if it is missing or invalid.

    An empty manifest lists no file, so no file is overwritten.
    """
    try:
        content = json.loads((output_directory / MANIFEST_NAME).read_bytes())
        return OutputManifest(**{_FIELD_BY_KEY[key]: value for key, value in content.items()})
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, AttributeError):
        return OutputManifest()


def write_manifest(output_directory: Path, manifest: OutputManifest) -> None:
    """Replace the manifest of `output_directory` atomically."""
    content = {key: getattr(manifest, name) for key, name in _FIELD_BY_KEY.items()}
    write_atomic(output_directory / MANIFEST_NAME, json.dumps(content))
