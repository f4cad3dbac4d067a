"""`celery -A workers.runs worker`: the same as `wfe worker --role runs`."""

from workflow_engine.machine.config import load_settings
from workflow_engine.worker.app import create_app

app = create_app(load_settings(), role="runs")
