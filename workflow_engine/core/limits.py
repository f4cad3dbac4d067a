"""Every limit on a run. A run keeps the ones that it started with."""

from pydantic import Field, NonNegativeInt, PositiveInt

from workflow_engine.core.models import SettingsTable

MIB = 1024 * 1024


class Limits(SettingsTable):
    max_concurrent_agents: NonNegativeInt = 0
    """0 stands for the agent slots of the live workers."""
    max_total_agents: PositiveInt = 1000
    max_items_per_call: PositiveInt = 4096
    sync_timeout_ms: PositiveInt = 5000
    dispose_grace_ms: NonNegativeInt = 5000
    agent_timeout_ms: PositiveInt = 3_600_000
    max_attempts: PositiveInt = 5
    """How often one call, or one run's script, may lose its process."""
    max_script_bytes: PositiveInt = MIB
    max_value_bytes: PositiveInt = 16 * MIB
    max_value_depth: int = Field(200, ge=1, le=500)
    script_memory_bytes: int = Field(512 * MIB, ge=16 * MIB)
    max_narration_events: PositiveInt = 100_000
