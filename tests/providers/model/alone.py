"""A recorder with no fleet behind it, for which a model has never been reached."""

from dataclasses import dataclass, field

from tests.providers.assignments import Record
from tests.providers.model import asking
from workflow_engine.store.rate_limits import Setback, Standing


@dataclass
class Alone(Record):
    setbacks: list[Setback] = field(default_factory=list)

    async def report_setback(self, setback, demand):
        self.setbacks.append(setback)
        lost = sum(setback.is_lost for setback in self.setbacks)
        return Standing(failures=len(self.setbacks), lost=lost)


async def ask(mock, prompt, alias=None, **given):
    return await asking.ask(mock, prompt, alias, **{"recorder": Alone()} | given)
