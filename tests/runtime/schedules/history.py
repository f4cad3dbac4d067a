"""Waiting on a schedule's history."""

from tests.support.waiting import until

YEARLY = "0 0 1 1 *"


async def fires_of(schedules, name, status, count=1):
    """Those with this status, oldest first, once there are `count`."""

    async def found():
        fires = [fire for fire in (await schedules.get(name)).fires if fire.status == status]
        return len(fires) >= count and fires[::-1]

    return await until(found, f"{count} fires of {name} to be {status}")


async def result_of(engine, fire):
    assert fire.run_id, fire
    return await (await engine.attach(fire.run_id)).result()
