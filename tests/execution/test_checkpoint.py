from dataclasses import replace

import numpy as np
import pytest

from amdr_dask.execution import checkpoint
from amdr_dask.execution.checkpoint import (
    Checkpoint,
    CheckpointStore,
    decode_checkpoint,
    encode_checkpoint,
)

ARRAYS = {
    "file": np.arange(6, dtype=np.uint64).reshape(2, 3),  # also a parameter name of np.savez
    "scalar": np.array(np.nan),
    "ids": np.array(["rs1", "é"]),
    "empty": np.empty((0, 2), np.float32),
}


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_checkpoint_store__loads_latest(tmp_path, scheme):
    url = f"{scheme}{tmp_path}"
    for generated_count in range(1, 4):
        store = CheckpointStore(url, "scan")
        assert store.load_checkpoint().generated_count == generated_count - 1
        store.save_checkpoint(Checkpoint(ARRAYS, generated_count, (0,), "digest"))
    loaded = CheckpointStore(url, "scan").load_checkpoint()
    assert replace(loaded, merged_result={}) == Checkpoint({}, 3, (0,), "digest")
    assert loaded.merged_result.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(loaded.merged_result[name], array, strict=True)


def test_checkpoint_store__corruption_falls_back_to_previous_then_empty(tmp_path, caplog):
    store = CheckpointStore(str(tmp_path), "scan")
    store.save_checkpoint(Checkpoint(ARRAYS, 1))
    store.save_checkpoint(Checkpoint(ARRAYS, 2))
    for slot, expected_count in [(1, 1), (0, 0)]:
        path = tmp_path / f"scan.{slot}.npz"
        assert path.stat().st_mode & 0o777 == 0o600
        path.write_bytes(path.read_bytes()[:100])
        assert store.load_checkpoint().generated_count == expected_count
        assert f"{path} is corrupt" in caplog.text


def test_decode_checkpoint__detects_every_truncation_and_modified_byte():
    content = encode_checkpoint(Checkpoint(ARRAYS, 1), 7)
    assert decode_checkpoint(content)[0] == 7
    for offset in range(len(content)):
        assert decode_checkpoint(content[:offset]) is None
        modified = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        assert decode_checkpoint(modified) is None


def test_decode_checkpoint__rejects_other_format_version(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 1)
        content = encode_checkpoint(Checkpoint(ARRAYS, 1, is_complete=True), 0)
    assert decode_checkpoint(content) is None


def test_encode_checkpoint__rejects_object_arrays():
    with pytest.raises(ValueError, match="pickle"):
        encode_checkpoint(Checkpoint({"objects": np.array([{}])}), 0)
