import json
import logging
from importlib.util import find_spec

import pytest

from amdr_dask.logs import attach_log_file, collect_warnings, redact_credentials, redact_url


@pytest.mark.parametrize(
    "text",
    [
        "s3://AKIA:ab/hunter2+c@bucket/key",
        "ftp://me:a@hunter2@host/file",
        "https://hunter2@host/file",
        "https://host/file?X-Amz-Signature=hunter2&b=1",
        "export AWS_SECRET_ACCESS_KEY=hunter2",
        "export FSSPEC_S3_KEY=hunter2",
        "export DB_PASSWORD='my hunter2'",
        'export DB_PASSWORD="my hunter2"',
        "{'token': 'hunter2'}",
        "secret: hunter2",
        "login --password hunter2",
        "Authorization: Bearer hunter2hunter2",
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
        "the server rejected long-hunter2",
    ],
)
def test_redact_credentials__masks_secret_and_preserves_json(text, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "long-hunter2")
    assert "hunter2" not in redact_credentials(text)
    summary = json.loads(redact_credentials(json.dumps({"work_dir": text, "token": 5, "n": "a@b"})))
    assert "hunter2" not in summary["work_dir"]
    assert (summary["token"], summary["n"]) == (5, "a@b")


@pytest.mark.parametrize(
    "text", ["secretor: 12 samples", "tls://10.0.0.1:8786", "s3://bucket/run@2/x", "chr1:5:A:G"]
)
def test_redact_credentials__other_text_is_unchanged(text):
    assert redact_credentials(text) == text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3://key:secret@bucket/a.zarr?token=secret", "s3://bucket/a.zarr"),
        ("s3://bucket/run@2", "s3://bucket/run@2"),
        ("/data/user@site/a?.zarr", "/data/user@site/a?.zarr"),
        ("local:///data/a?.zarr", "local:///data/a?.zarr"),
    ],
)
def test_redact_url__removes_only_credentials(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize("layer", ["io", "pipeline", "commands"])
def test_collect_warnings__collects_redacted_study_warnings(layer, caplog):
    assert find_spec(f"amdr_dask.{layer}"), "the logger names must match the package names"
    caplog.set_level(logging.INFO, "amdr_dask")
    logger = logging.getLogger(f"amdr_dask.{layer}.module")
    with collect_warnings() as warnings:
        logger.warning("cannot read %s", "s3://user:hunter2@bucket/x")
        logger.info("below the warning level")
        logging.getLogger("amdr_dask.execution.worker").warning("about the machine")
    logger.warning("after the context")
    assert warnings == ["cannot read s3://***@bucket/x"]


@pytest.mark.parametrize(
    ("logger_name", "level", "expected"),
    [
        ("", logging.ERROR, []),
        ("", logging.WARNING, ["warning"]),
        ("", logging.INFO, ["info", "warning"]),
        ("amdr_dask", logging.INFO, ["info", "warning"]),
        ("amdr_dask.io", logging.DEBUG, ["debug", "info", "warning"]),
    ],
)
def test_attach_log_file__preserves_level_of_caller(tmp_path, caplog, logger_name, level, expected):
    caplog.set_level(level, logger_name)
    caplog.handler.setLevel(logging.NOTSET)  # As after logging.basicConfig.
    with attach_log_file(tmp_path / "run.log"):
        for name in ("debug", "info", "warning"):
            getattr(logging.getLogger("amdr_dask.io.module"), name)(name)
    assert caplog.messages == expected
    assert (tmp_path / "run.log").read_text().split()[2::3] == ["info", "warning"]
