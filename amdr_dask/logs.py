"""Credential redaction, the log file of a run, and collection of its warnings."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

NOTICE = logging.INFO + 5
"""Log level of informational messages that the command line prints."""
MASK = "***"
"""Replacement text for a credential."""

# Warnings of `amdr_dask.execution` concern the machine, not the study, and are not reported.
_STUDY_LOGGER_NAMES = ("amdr_dask.io", "amdr_dask.pipeline", "amdr_dask.commands")
_MIN_SECRET_LENGTH = 8

# The lookarounds exclude words such as "secretor", which is a blood group.
_SECRET_NAME = (
    r"(?<![a-z])(?:secret|passw(?:or)?d|passphrase|token|credentials?|signature|authorization"
    r"|(?:access|account|api|private)[-_]?key|(?<=_)key|connection[-_]?string)"
    r"(?![a-z])[\w-]{0,40}"
)
# Group 1 of each pattern is the prefix to retain; the rest of the match is the credential.
_CREDENTIAL_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----).*?(?=-----END|$)",
        r"(://)[^\s/@\"]+(?::[^\s@\"]*)?(?:@[^\s/@\"]*)*(?=@)",  # user:password@host
        r"(://[^\s?\"']+\?)[^\s\"'\\]+",  # the query string of a signed URL
        r"(\bBearer )[\w.~+/=-]{8,}",
        rf"({_SECRET_NAME}[\"']?\s*[=:]\s*\")(?:[^\"\\\n]|\\.)+",
        rf"({_SECRET_NAME}[\"']?\s*[=:]\s*')[^'\n]+",
        rf"({_SECRET_NAME}=\\\")[^\"\\\n]+",  # quoted, inside a JSON string
        rf"({_SECRET_NAME}(?:=|: +)|--{_SECRET_NAME} +)[^\s\"'\\]+",
    )
]


def is_secret_name(name: str) -> bool:
    """Return whether a variable or argument called `name` is likely to contain a credential."""
    return re.search(_SECRET_NAME, name, re.IGNORECASE) is not None


def redact_credentials(text: str) -> str:
    """Return `text` with each credential replaced by `MASK`. Valid JSON remains valid.

    Credentials are the user information and query string of a URL, values assigned to a secret
    name, and the values of environment variables with a secret name.
    """
    for name, value in os.environ.items():
        if len(value) >= _MIN_SECRET_LENGTH and value in text and is_secret_name(name):
            text = text.replace(value, MASK)
    for pattern in _CREDENTIAL_PATTERNS:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def redact_url(url: str) -> str:
    """Return `url` without its user information and query string. A local path is unchanged."""
    if is_local_url(url):
        return url
    scheme, remainder = url.split("://", 1)
    authority, separator, path = remainder.partition("?")[0].partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{separator}{path}"


def is_local_url(url: str) -> bool:
    """Return whether `url` is a plain path or has the scheme `file` or `local`."""
    return "://" not in url or url.startswith(("file://", "local://"))


class _RedactingFileHandler(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return redact_credentials(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        # A full disk is reported once, by the first write of a checkpoint or result that fails.
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def filter_caller_handlers(logger_name: str, min_level: int) -> Iterator[None]:
    """Hide records of `logger_name` below `min_level` from the caller's handlers, in the context.

    A propagated record bypasses the level of the root logger. A handler of `logger_name` that has
    its own level, and a descendant logger that has one, are configured explicitly and unaffected.
    """
    logger = logging.getLogger(logger_name)

    def is_record_enabled(record: logging.LogRecord) -> bool:
        if record.levelno >= min_level or record.name.partition(".")[0] != logger_name:
            return True
        return logging.getLogger(record.name).getEffectiveLevel() < logger.getEffectiveLevel()

    handlers = [handler for handler in logger.handlers if not handler.level]
    with ExitStack() as exit_stack:
        for handler in handlers + logging.root.handlers:
            handler.addFilter(is_record_enabled)
            exit_stack.callback(handler.removeFilter, is_record_enabled)
        yield


@contextmanager
def attach_log_file(path: Path) -> Iterator[logging.Handler]:
    """Append the package's redacted records of level INFO and above to `path`, in the context."""
    handler = _RedactingFileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setLevel(logging.INFO)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("amdr_dask")
    previous_level = logger.level
    caller_level = logger.getEffectiveLevel()
    logger.setLevel(min(caller_level or logging.INFO, logging.INFO))
    logger.addHandler(handler)
    try:
        with filter_caller_handlers(logger.name, caller_level):
            yield handler
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        with suppress(OSError):
            handler.close()


class _WarningCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(redact_credentials(record.getMessage()))


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives each redacted warning about the study logged in the context."""
    collector = _WarningCollector()
    loggers = [logging.getLogger(name) for name in _STUDY_LOGGER_NAMES]
    for logger in loggers:
        logger.addHandler(collector)
    try:
        yield collector.messages
    finally:
        for logger in loggers:
            logger.removeHandler(collector)
