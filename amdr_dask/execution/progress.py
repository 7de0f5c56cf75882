"""Progress reporting for a phase: a progress bar on a terminal, and periodic log records."""

import logging
import sys
import time
from datetime import timedelta
from typing import Any

logger = logging.getLogger(__name__)

BAR_DELAY_SECONDS = 0.5
BAR_REFRESH_SECONDS = 0.25
LOG_INTERVAL_SECONDS = 60.0
_MAX_REMAINING_SECONDS = 1e12
"""Prevents `timedelta` from overflowing."""


class ProgressReporter:
    """Renders only in `update_progress`; no bar appears within the first `BAR_DELAY_SECONDS`."""

    def __init__(self, title: str, total_weight: float, initial_weight: float) -> None:
        self._title = title
        self._total_weight = total_weight
        self._initial_weight = initial_weight
        self._start_time = time.monotonic()
        self._next_refresh_time = self._start_time + BAR_DELAY_SECONDS
        self._next_log_time = self._start_time + LOG_INTERVAL_SECONDS
        self._progress_bar: Any = None

    def update_progress(self, completed_weight: float, thread_count: int) -> None:
        """Refresh the progress bar and write a log record, if their intervals have elapsed."""
        now = time.monotonic()
        if not thread_count and completed_weight == self._initial_weight:
            self._start_time = now  # Queue time must not enter the throughput estimate.
        if now >= self._next_log_time:
            self._next_log_time = now + LOG_INTERVAL_SECONDS
            logger.info(
                "%s: %.0f%%, %s",
                self._title,
                self._compute_percentage(completed_weight),
                self._format_status(completed_weight, thread_count),
            )
        if now >= self._next_refresh_time and sys.stderr.isatty():
            self._next_refresh_time = now + BAR_REFRESH_SECONDS
            self._progress_bar = self._progress_bar or self._start_progress_bar()
            self._progress_bar.update(
                0,
                completed=self._compute_percentage(completed_weight),
                status=self._format_status(completed_weight, thread_count),
                refresh=True,
            )

    def close(self) -> None:
        """Remove the progress bar from the terminal."""
        if self._progress_bar:
            self._progress_bar.stop()

    def _compute_percentage(self, completed_weight: float) -> float:
        return min(100 * completed_weight / self._total_weight, 100) if self._total_weight else 0

    def _format_status(self, completed_weight: float, thread_count: int) -> str:
        if not thread_count:
            return "waiting for workers"
        thread_text = f"{thread_count} thread{'s' * (thread_count > 1)}"
        if completed_weight == self._initial_weight:
            return f"on {thread_text}"
        elapsed_seconds = time.monotonic() - self._start_time
        seconds_per_unit = elapsed_seconds / (completed_weight - self._initial_weight)
        remaining_weight = max(self._total_weight - completed_weight, 0)
        remaining_seconds = min(remaining_weight * seconds_per_unit, _MAX_REMAINING_SECONDS)
        return f"{timedelta(seconds=round(remaining_seconds))} remaining on {thread_text}"

    def _start_progress_bar(self) -> Any:
        from rich import console, progress

        progress_bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[status]}"),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        progress_bar.add_task(self._title, total=100, status="")
        progress_bar.start()
        return progress_bar
