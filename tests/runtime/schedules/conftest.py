import pytest


@pytest.fixture
async def schedules(engine):
    """Whatever the test adds is removed, so that the fleet's check for leaked keys holds."""
    yield engine.schedules
    for schedule in await engine.schedules.list():
        await engine.schedules.remove(schedule.name)
