import pytest

from tests.script.driver import CLOCK, SHARES_A_SANDBOX, begin
from workflow_engine.script.messages import CallInput, Narrated, Returned

pytestmark = SHARES_A_SANDBOX

MIB = 1024 * 1024
NESTED = "Array(%d).fill().reduce(inner => [inner], 0)"


@pytest.mark.parametrize(
    ("setting", "limit", "within", "beyond", "code"),
    [
        ("max_total_agents", 1, "await agent('a')", "agent('a'); await agent('b')", "AGENT_CAP"),
        ("max_items_per_call", 1, "pipeline([1], x => x)", "await parallel([1, 2])", "ITEM_CAP"),
        ("max_value_bytes", 6, "agent('ééé')", "await agent('éééa')", "RESOURCE_LIMIT"),
        ("max_value_bytes", 6, "return 'éé'", "return 'ééa'", "RESOURCE_LIMIT"),
        (
            "max_value_depth",
            500,
            f"return {NESTED % 500}",
            f"return {NESTED % 501}",
            "RESOURCE_LIMIT",
        ),
        ("max_narration_events", 1, "log('')", "phase('a'); console.log()", "RESOURCE_LIMIT"),
    ],
)
async def test_a_limit_is_exact_and_names_its_setting(run, setting, limit, within, beyond, code):
    assert isinstance((await run(within, limits={setting: limit})).outputs[-1], Returned)
    threw = (await run(beyond, limits={setting: limit})).threw
    assert threw.error_code == code
    assert f"limits.{setting}" in threw.error


@pytest.mark.parametrize(
    ("limits", "script", "advice"),
    [
        ({"max_value_bytes": 64 * MIB}, "await agent('x'.repeat(2 ** 26 + 1))", "can go no higher"),
        ({"max_value_bytes": 63 * MIB}, "await agent('x'.repeat(2 ** 26))", "raise limits"),
        ({"max_value_depth": 500}, f"return {NESTED % 501}", "can go no higher"),
        ({"max_value_depth": 499}, f"return {NESTED % 500}", "raise limits"),
    ],
)
async def test_a_script_is_told_to_raise_only_a_limit_that_can_be(run, limits, script, advice):
    assert advice in (await run(script, limits=limits)).threw.error


@pytest.mark.parametrize(
    "flood", ["setTimeout(() => {})", "await parallel([() => { throw 1 }])", "log('x')"]
)
async def test_a_flood_is_stopped(run, flood):
    done = await run(f"for (;;) {flood}", limits={"max_narration_events": 50})
    assert (done.threw.error_code, len(done.outputs)) == ("RESOURCE_LIMIT", 51)


async def test_long_texts_are_cut_and_cut_shorter_once_there_are_many(run):
    done = await run("""const long = 'x'.repeat(70_000)
        agent('a', {label: long}); log(long)
        await pipeline(Array(600).fill(), () => { throw long })""")
    assert (len(done.calls[0].label), len(done.narration[0])) == (1024, 65_536)
    assert (len(done.drops), len(done.drops[0]), len(done.drops[-1])) == (600, 2000, 60)


async def test_a_small_result_that_unfolds_into_a_vast_one_is_refused(run):
    script = "return Array(100).fill().reduce(inner => [inner, inner], 0)"
    assert "max_value_bytes" in (await run(script, limits={"max_value_bytes": 1000})).threw.error


@pytest.mark.parametrize(
    "spin",
    [
        "for (;;) try { for (;;); } catch {}",
        "for (;;) await 0",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
    ],
)
async def test_a_spin_ends_the_run_and_keeps_what_earlier_inputs_produced(scripts, spin):
    first = begin(f"log('before'); await agent('x'); {spin}", limits={"sync_timeout_ms": 100})
    process = await scripts.open()
    before, _, threw = await process.step([first, CallInput(CLOCK, 1)])
    assert before == Narrated("log", "before")
    assert threw.error_code == "RESOURCE_LIMIT"
    assert "limits.sync_timeout_ms" in threw.error


@pytest.mark.parametrize(
    "script",
    [
        "const a = []; for (;;) a.push({})",
        "await parallel([() => { const a = []; for (;;) a.push({}) }])",
        "await parallel([() => new ArrayBuffer(1e9)])",
        "try { const a = []; for (;;) a.push(0) } catch {}",
        "(async () => { const a = []; for (;;) a.push('x'.repeat(1e5)) })(); await agent('x')",
    ],
)
async def test_running_out_of_memory_never_looks_like_success(run, script):
    threw = (await run(script, limits={"script_memory_bytes": 16 * MIB})).threw
    assert threw.error_code == "RESOURCE_LIMIT"
    assert "limits.script_memory_bytes" in threw.error


async def test_endless_recursion_is_an_ordinary_error(run):
    done = await run("const f = () => f() + 1\ntry { f() } catch (e) { log(e.name) }\nf()")
    assert done.narration == ["RangeError"]
    assert done.threw.error.endswith("(line 1 of main.js)")


async def test_endless_recursion_through_parallel_drops_the_innermost_item(run):
    done = await run("const f = () => parallel([f]); return (await f()).length")
    assert done.value == 1
    assert "RangeError" in done.drops[0]


async def test_a_script_that_nothing_can_wake_ends_at_once(run):
    done = await run("await agent('x'); await new Promise(wake => agent('', {}).then(wake))")
    assert "nothing can settle" in done.threw.error


async def test_a_return_stops_jobs_that_would_never_end(run):
    assert (await run("(async () => { for (;;) await 0 })(); return 1")).value == 1
