"""Signal handling that unwinds the stack only at points where a checkpoint can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATION_SIGNALS = [
    member for member in signal.Signals if member.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


def _get_handlers() -> dict[signal.Signals, object]:
    """Return the termination signals' handlers, or `{}` in a thread that cannot set them."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.getsignal(number) for number in _TERMINATION_SIGNALS}


@contextmanager
def convert_signals_to_exit() -> Iterator[None]:
    """Raise SystemExit on SIGTERM and SIGHUP, so that checkpoints are saved and jobs cancelled."""
    unhandled_signals = [
        number for number, handler in _get_handlers().items() if handler == signal.SIG_DFL
    ]

    def raise_system_exit(signal_number: int, _frame: object) -> None:
        for number in unhandled_signals:  # A batch system may send several signals.
            signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + signal_number)

    for number in unhandled_signals:
        signal.signal(number, raise_system_exit)
    try:
        yield
    finally:
        for number in unhandled_signals:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defer the Python handlers of SIGINT, SIGTERM and SIGHUP until the context exits."""
    handlers = {number: handler for number, handler in _get_handlers().items() if callable(handler)}
    received_signals: list[int] = []
    for number in handlers:
        signal.signal(number, lambda signal_number, _frame: received_signals.append(signal_number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received_signals:
            signal.raise_signal(received_signals[0])
