"""A Celery worker on default settings, but for a pool that can hold the sleepers: `REDIS_URL`."""

import sys
import time

from celery import Celery
from celery.signals import worker_ready

app = Celery()


@app.task(name="echo")
def echo(prompt):
    return prompt


@app.task(name="sleeper")
def sleeper(prompt):
    time.sleep(1)
    return prompt


@worker_ready.connect
def announce(**_):
    """Celery says so itself only at a log level that also reports every task."""
    print("worker ready")


if __name__ == "__main__":
    app.conf.update(broker_url=sys.argv[1], result_backend=sys.argv[1])
    app.worker_main(["worker", "--pool=threads", "--concurrency=1000"])
