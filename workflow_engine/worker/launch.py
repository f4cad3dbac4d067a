"""Runs a worker in this process, until it is told to stop."""

import os
import socket

from celery import Celery


def run_worker(app: Celery, name: str, concurrency: int | None, **options: object) -> int:
    """Gives its exit code."""
    worker = app.Worker(
        hostname=f"{name}-{os.getpid()}@{socket.gethostname()}",
        concurrency=concurrency,
        quiet=True,
        redirect_stdouts=False,
        **options,
    )
    worker.start()
    return int(worker.exitcode or 0)
