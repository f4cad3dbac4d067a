"""Every limit on a run. A run keeps the ones that it started with."""

from typing import Annotated, Self

from pydantic import Field

from workflow_engine.core.models import SettingsTable
from workflow_engine.core.options import MAX_COUNT

MIB = 1024 * 1024
MAX_VALUE_BYTES = 64 * MIB
MAX_VALUE_DEPTH = 500

Count = Annotated[int, Field(gt=0, le=MAX_COUNT)]
CountOrZero = Annotated[int, Field(ge=0, le=MAX_COUNT)]

_LARGE_RUN = 4096
# The limits that grow in proportion once a run may make more calls than that, and how far.
_CEILINGS = {
    "max_items_per_call": MAX_COUNT,
    "max_narration_events": MAX_COUNT,
    "max_value_bytes": MAX_VALUE_BYTES,
    "script_memory_bytes": 16 * 1024 * MIB,
    "sync_timeout_ms": 600_000,
}


class Limits(SettingsTable):
    max_concurrent_agents: CountOrZero = 0
    """0 stands for the agent slots of the live workers."""
    max_concurrent_workspaces: Count = 8
    max_total_agents: Count = 1000
    max_items_per_call: Count = 4096
    sync_timeout_ms: int = Field(5000, gt=0, le=86_400_000)
    dispose_grace_ms: CountOrZero = 5000
    agent_timeout_ms: Count = 3_600_000
    max_attempts: Count = 5
    """How often one call, or one run's script, may lose its process."""
    max_turns: Count = 200
    max_script_bytes: Count = MIB
    max_value_bytes: int = Field(16 * MIB, gt=0, le=MAX_VALUE_BYTES)
    """Escaped at worst sixfold, a value stays under the 512 MiB that Redis takes in one piece."""
    max_value_depth: int = Field(200, ge=1, le=MAX_VALUE_DEPTH)
    script_memory_bytes: int = Field(512 * MIB, ge=16 * MIB, le=MAX_COUNT)
    max_narration_events: Count = 100_000

    @property
    def at_maximum(self) -> list[str]:
        """Returns the names of the limits on values that cannot be raised any further."""
        maximums = {"max_value_bytes": MAX_VALUE_BYTES, "max_value_depth": MAX_VALUE_DEPTH}
        return [name for name, maximum in maximums.items() if getattr(self, name) == maximum]

    def sized_for(self, calls: int) -> Self:
        """Returns these limits for a run of so many calls. Those that were chosen stay."""
        sizes = {
            name: _size(name, calls)
            for name in _CEILINGS
            if getattr(self, name) in (_size(name, 0), _size(name, self.max_total_agents))
        }
        return self.model_copy(update=sizes | {"max_total_agents": calls})


def _size(name: str, calls: int) -> int:
    default: int = Limits.model_fields[name].default
    return min(max(default, default * calls // _LARGE_RUN), _CEILINGS[name])
