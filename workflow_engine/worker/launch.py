"""Runs a worker in this process, until it is told to stop."""

import os
import socket
import warnings

from celery import Celery
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning


def run_worker(app: Celery, name: str, concurrency: int | None, **options: object) -> int:
    """Gives its exit code."""
    warnings.simplefilter("ignore", SecurityWarning)  # about root, and meant for pickle
    warnings.simplefilter("ignore", CPendingDeprecationWarning)
    worker = app.Worker(
        hostname=f"{name}-{os.getpid()}@{socket.gethostname()}",
        concurrency=concurrency,
        quiet=True,
        redirect_stdouts=False,
        **options,
    )
    worker.start()
    return int(worker.exitcode or 0)
