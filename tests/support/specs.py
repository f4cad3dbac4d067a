"""Run specs for tests that have no client."""

from tests.support.lab import META
from workflow_engine.core.limits import Limits
from workflow_engine.core.runs import RunConfig, RunSpec, Script, ScriptBundle


def new_spec(**config):
    bundle = ScriptBundle(meta=META, script=Script(text="", file="test"), seed=1)
    return RunSpec(bundle, RunConfig(limits=Limits(), **config))
