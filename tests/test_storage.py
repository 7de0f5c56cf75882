import errno
import os
from pathlib import Path

import fsspec
import pytest

from amdr_dask import storage
from amdr_dask.storage import (
    fingerprint_files,
    fingerprint_store,
    get_local_path,
    hash_values,
    write_atomic,
)


@pytest.mark.parametrize("scheme", ["", "file://", "local://"])
def test_get_local_path__local_schemes(scheme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/user")
    assert get_local_path(f"{scheme}/data/a/../study") == Path("/data/study")
    assert get_local_path(f"{scheme}study") == tmp_path / "study"
    assert get_local_path(f"{scheme}~/study") == Path("/home/user/study")


@pytest.mark.parametrize("url", ["s3://bucket/study", "memory://study"])
def test_get_local_path__remote_url(url):
    assert get_local_path(url) is None


def test_write_atomic__content_and_mode(tmp_path):
    path = tmp_path / "file.tsv"
    path.write_text("previous")
    previous_umask = os.umask(0o022)
    try:
        write_atomic(path, "é\r\n")
    finally:
        os.umask(previous_umask)
    assert path.read_bytes() == b"\xc3\xa9\r\n"
    assert path.stat().st_mode & 0o777 == 0o600
    assert os.listdir(tmp_path) == ["file.tsv"]


def test_write_atomic__creates_private_parent(tmp_path):
    path = tmp_path / "directory" / "file"
    write_atomic(f"local://{path}", b"content")
    assert path.read_bytes() == b"content"
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_write_atomic__failed_fsync_retains_previous_content(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_text("previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomic(path, "new")
    assert path.read_text() == "previous"
    assert os.listdir(tmp_path) == ["file"]


def test_write_atomic__object_store(tmp_path):
    write_atomic(f"memory://{tmp_path}/object", "content")
    assert fsspec.filesystem("memory").cat_file(f"{tmp_path}/object") == b"content"


def test_hash_values__stored_digests_remain_valid():
    assert hash_values(["scan", 2, b"bytes", None]) == "161e33ba2a0f428986783efb21dd36c0"
    assert hash_values([b"ab", b"c"]) != hash_values([b"a", b"bc"])


def test_fingerprint_files__uses_metadata_only_above_size_limit(tmp_path, monkeypatch):
    first_path, second_path = tmp_path / "first", tmp_path / "second"
    first_path.write_text("content")
    second_path.write_text("content")
    os.utime(second_path, (0, 0))
    assert fingerprint_files([first_path]) == fingerprint_files([second_path])
    monkeypatch.setattr(storage, "MAX_HASHED_BYTES", 0)
    assert fingerprint_files([first_path]) != fingerprint_files([second_path])


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_fingerprint_store__changes_with_content(tmp_path, scheme):
    url = f"{scheme}{tmp_path}"
    write_atomic(f"{url}/chunk", "old")
    fingerprint = fingerprint_store(url)
    assert fingerprint_store(url) == fingerprint
    write_atomic(f"{url}/chunk", "modified")
    assert fingerprint_store(url) != fingerprint
