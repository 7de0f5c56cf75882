"""Checkpoint files: the merged results of a phase and the set of tasks that they cover."""

import hashlib
import io
import json
import logging
import zipfile
from dataclasses import dataclass, field

import numpy as np

from amdr_dask.array_types import NamedArrays
from amdr_dask.logs import redact_url
from amdr_dask.storage import delete_file, read_bytes, write_atomic

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Increment when the arrays of any phase change: a complete checkpoint is matched by name only."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_HEADER_NAME = "header.json"


@dataclass(frozen=True)
class Checkpoint:
    """`merged_result` covers the first `generated_count` tasks, except `pending_indices`."""

    merged_result: NamedArrays = field(default_factory=dict)
    generated_count: int = 0
    pending_indices: tuple[int, ...] = ()
    task_digest: str = ""
    """Digest of the generated tasks, which prevents resuming with a different task sequence."""
    is_complete: bool = False


def encode_checkpoint(checkpoint: Checkpoint, sequence_number: int) -> bytes:
    """Return an npz archive of the merged arrays and a JSON header, followed by its SHA-256."""
    header = {
        "format": FORMAT_VERSION,
        "sequence_number": sequence_number,
        "generated_count": checkpoint.generated_count,
        "pending_indices": checkpoint.pending_indices,
        "task_digest": checkpoint.task_digest,
        "is_complete": checkpoint.is_complete,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_HEADER_NAME, json.dumps(header))
        for name, array in checkpoint.merged_result.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    buffer.write(hashlib.sha256(buffer.getbuffer()).digest())
    return buffer.getvalue()


def decode_checkpoint(content: bytes) -> tuple[int, Checkpoint] | None:
    """Return `(sequence_number, checkpoint)`, or None if the checksum or format version differs."""
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if hashlib.sha256(body).digest() != checksum:
        return None
    with np.load(io.BytesIO(body), allow_pickle=False) as archive:
        header = json.loads(archive[_HEADER_NAME])
        if header["format"] != FORMAT_VERSION:
            return None
        merged_result = {name: archive[name] for name in archive if name != _HEADER_NAME}
    return header["sequence_number"], Checkpoint(
        merged_result,
        header["generated_count"],
        tuple(header["pending_indices"]),
        header["task_digest"],
        header["is_complete"],
    )


class CheckpointStore:
    """The two checkpoint files of a phase, written alternately so that one survives corruption."""

    def __init__(self, directory_url: str, phase_name: str) -> None:
        self._urls = [f"{directory_url.rstrip('/')}/{phase_name}.{slot}.npz" for slot in (0, 1)]
        self._next_sequence_number = 0

    def load_checkpoint(self) -> Checkpoint:
        """Return the latest valid checkpoint, or an empty one if neither file is valid."""
        entries = [entry for url in self._urls if (entry := _read_checkpoint(url))]
        sequence_number, checkpoint = max(
            entries, key=lambda entry: entry[0], default=(-1, Checkpoint())
        )
        self._next_sequence_number = sequence_number + 1
        return checkpoint

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint` atomically over the older of the two files."""
        content = encode_checkpoint(checkpoint, self._next_sequence_number)
        write_atomic(self._urls[self._next_sequence_number % 2], content)
        self._next_sequence_number += 1

    def delete_checkpoints(self) -> None:
        """Delete both files, so that the phase runs again."""
        for url in self._urls:
            delete_file(url)


def _read_checkpoint(url: str) -> tuple[int, Checkpoint] | None:
    content = read_bytes(url)
    if content is None:
        return None
    entry = decode_checkpoint(content)
    if entry is None:
        logger.warning(
            "Checkpoint %s is corrupt or has another format version; its tasks will be rerun.",
            redact_url(url),
        )
    return entry
