"""Carries an application's own code to its embedded worker, which is another process."""

import base64
import json
import pickle
import sys

lazy import cloudpickle

from workflow_engine.core.errors import cannot_start
from workflow_engine.providers.registry import register_provider, registered_providers


class PlugIns:
    """The import path and the registered providers, as they are when this is made."""

    def __init__(self) -> None:
        self._factories = registered_providers()
        self._faults: dict[str, str] = {}
        pickles = {}
        for name, factory in self._factories.items():
            try:
                pickles[name] = base64.b64encode(cloudpickle.dumps(factory)).decode()
            except Exception as error:
                self._faults[name] = str(error)
        self.as_json = json.dumps({"path": list(map(str, sys.path)), "providers": pickles})

    def check(self, kind: str) -> None:
        """Refuses a run whose provider the worker does not have as this process has it."""
        if registered_providers().get(kind) is not self._factories.get(kind):
            raise cannot_start(
                f"the provider {kind!r} was registered after this engine's worker had started; "
                "register it before the first run, or open a new Engine"
            )
        if fault := self._faults.get(kind):
            raise cannot_start(
                f"the provider {kind!r} cannot be copied to the embedded worker ({fault}); "
                "create such objects in its __init__, or move it to a module of its own"
            )


def install_plug_ins(as_json: bytes) -> None:
    sent = json.loads(as_json)
    sys.path += [folder for folder in sent["path"] if folder not in sys.path]
    for name, pickled in sent["providers"].items():
        register_provider(name, pickle.loads(base64.b64decode(pickled)))
