import logging
import sys

import pytest

from amdr_dask.execution import progress


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_reporter__always_logs_and_renders_only_on_terminal(
    is_terminal, monkeypatch, capsys, caplog
):
    monkeypatch.setattr(progress, "BAR_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    caplog.set_level(logging.INFO)
    reporter = progress.ProgressReporter("Pairs [bold]", 10, 0)
    reporter.update_progress(5, 2)
    reporter.close()
    assert ("Pairs [bold]" in capsys.readouterr().err) == is_terminal
    assert "Pairs [bold]: 50%, 0:00:00 remaining on 2 threads" in caplog.text
