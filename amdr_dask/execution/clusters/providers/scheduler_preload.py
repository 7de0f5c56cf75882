"""Runs in the scheduler pod, and reports its idle time to the Dask operator over HTTP.

The operator has no certificate for the scheduler's RPC port, and Dask's own HTTP API would let any
pod retire workers. The Secret contains this file, so it must not import amdr-dask.
"""

from typing import Any

from tornado.web import RequestHandler


def dask_setup(scheduler: Any) -> None:
    """Add the route that the operator polls to enforce `idleTimeout`. Dask calls this hook."""

    class IdleHandler(RequestHandler):
        def get(self) -> None:
            self.write({"idle_since": scheduler.check_idle() or 0})

    scheduler.http_application.add_handlers(".*", [("/api/v1/check_idle", IdleHandler)])
