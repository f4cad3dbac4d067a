from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.script.driver import CLOCK, SHARES_A_SANDBOX, begin
from workflow_engine.script.messages import CallInput, Returned, TimerSet

pytestmark = SHARES_A_SANDBOX

BUSY = """
const nap = () => new Promise(wake => setTimeout(wake, Math.random() * 100))
return pipeline([1, 2, 3, 4],
  n => agent(`${n} at ${Date.now()}`),
  async text => { log(`${budget.spent()}`); await Promise.race([nap(), agent(text)]) },
  () => { if (Math.random() < 0.5) throw Error(Date()); return new Date().toISOString() })
"""


@settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**64), cuts=st.sets(st.integers(1, 12)))
async def test_a_replay_gives_the_same_outputs_however_it_is_batched(scripts, run, seed, cuts):
    first = await run(BUSY, seed=seed)
    process = await scripts.open()
    outputs = []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        outputs += await process.step(first.inputs[start:end])
    process.close()
    assert [replace(o, input=0) if isinstance(o, TimerSet) else o for o in outputs] == first.outputs


async def test_inputs_after_the_end_are_ignored(scripts):
    process = await scripts.open()
    script = begin("agent('a').then(log); return agent('b')")
    outputs = await process.step([script, CallInput(CLOCK, 2, "2"), CallInput(CLOCK, 1, '"late"')])
    process.close()
    assert outputs[2:] == [Returned("2")]


async def test_the_clock_is_the_last_inputs_in_utc(run):
    done = await run("""const before = Date.now()
        await new Promise(wake => setTimeout(wake, 500))
        class Later extends Date {}
        const ways = [new Date(), new Later(), new (new Date(0).constructor)()]
        return [before, ...ways.map(Number), new Date(2024, 0, 1).toISOString(), Date()]""")
    later = [CLOCK + 500] * 3
    in_utc = ["2024-01-01T00:00:00.000Z", "Fri Jan 15 2027 08:00:00 GMT+0000"]
    assert done.value == [CLOCK, *later, *in_utc]


async def test_random_numbers_follow_the_seed_and_fill_the_unit_interval(run):
    script = "return Array.from({length: 500}, Math.random)"
    one, again, other = [(await run(script, seed=seed)).value for seed in (0, 0, 2**63)]
    assert one == again != other
    assert {int(number * 10) for number in one} == set(range(10))


async def test_a_stored_seed_gives_the_numbers_that_earlier_releases_gave(run):
    seeds = (1, 2**32 + 5, 2**53 - 1)
    numbers = [(await run("return Math.random()", seed=seed)).value for seed in seeds]
    assert numbers == [0.10286284344689667, 0.4080718943354701, 0.40606137151309285]


async def test_nothing_shows_real_time_the_collector_or_the_host(run):
    names = "performance WeakRef FinalizationRegistry require process fetch std os python load"
    names += " compile end set_limits renew_time schema_fault"
    done = await run("return args.filter(name => name in globalThis)", args=names.split())
    assert done.value == []
