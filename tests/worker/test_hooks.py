"""A release of Celery, kombu or Flower that renames a hook must not be ignored in silence."""

import subprocess
import sys

import pytest

from tests.support.lab import clean_environment

# One process for them all: it takes each hook away, and loads the worker's modules afresh.
PROGRAM = """
import importlib, pkgutil, sys
from workflow_engine import WorkflowError
from workflow_engine.core.settings import Settings

def load():
    for name in [name for name in sys.modules if name.startswith("workflow_engine.worker")]:
        del sys.modules[name]
    app = importlib.import_module("workflow_engine.worker.app")
    app.create_app(Settings(redis_url="unix:///nowhere"))
    importlib.import_module("workflow_engine.worker.flower")._build("unix:///nowhere")

load()
for hook in sys.argv[1:]:
    path, _, name = hook.rpartition(".")
    owner = pkgutil.resolve_name(path)
    is_table = isinstance(owner, dict)
    owners = [] if is_table else [base for base in owner.__mro__ if name in vars(base)]
    saved = owner.pop(name) if is_table else [vars(base)[name] for base in owners]
    for base in owners:
        delattr(base, name)
    try:
        load()
    except WorkflowError as error:
        print(error)
    else:
        print("not noticed")
    if is_table:
        owner[name] = saved
    for base, value in zip(owners, saved if owners else ()):
        setattr(base, name, value)
"""
HOOKS = [
    "celery.worker.consumer:Consumer._flush_events",
    "celery.worker.consumer:Consumer.call_soon_ack",
    "celery.worker.consumer:Consumer.first_connection_attempt",
    "celery.concurrency.base:BasePool.body_can_be_buffer",
    "celery.app.defaults:DEFAULTS.worker_enable_prefetch_count_reduction",
    "celery.worker.control:Panel.data.terminate",
    "kombu.transport.redis:Channel._brpop_read",
    "kombu.transport.redis:Channel._basic_cancel",
    "kombu.transport.redis:Channel._connparams",
    "kombu.transport.redis:Channel.QoS",
    "kombu.transport.redis:Channel.health_check_interval",
    "kombu.transport.redis:Transport.brpop_timeout",
    "kombu.transport.virtual:QoS.restore_at_shutdown",
    "redis:Connection._connect",
    "flower.app:Flower.broker_uri",
    "flower.views:BaseHandler.get_broker",
]


@pytest.mark.timeout(120)
def test_a_renamed_hook_is_refused_by_name():
    command = [sys.executable, "-c", PROGRAM, *HOOKS]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for hook, message in zip(HOOKS, done.stdout.splitlines(), strict=True):
        assert f"relies on {hook.rpartition('.')[2]} in" in message, hook
