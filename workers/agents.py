"""`celery -A workers.agents worker`: the same as `wfe worker --role agents --pool $WFE_POOL`."""

import os

from workflow_engine.core.queues import DEFAULT_POOL
from workflow_engine.machine.config import load_settings
from workflow_engine.worker.app import create_app

# A site adds its own providers here, before the app is made:
#
#     from workflow_engine.providers.registry import register_provider
#     register_provider("in-house", InHouseProvider)

app = create_app(load_settings(), role="agents", pool=os.environ.get("WFE_POOL") or DEFAULT_POOL)
