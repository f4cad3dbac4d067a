from tests.script.driver import HEADER, SHARES_A_SANDBOX
from workflow_engine.script.messages import Source

pytestmark = SHARES_A_SANDBOX


def child(body):
    return {"child": Source.of(HEADER + body, "child.js")}


async def test_a_nested_workflow_has_its_own_args_and_shares_the_sequence(run):
    body = "args.n++; await agent('in'); return {n: args.n, same: globalThis.args === args}"
    script = "await agent('out'); return [await workflow('child', args), args]"
    done = await run(script, args={"n": 1}, workflows=child(body))
    assert done.value == [{"n": 2, "same": True}, {"n": 1}]
    assert [(call.seq, call.prompt) for call in done.calls] == [(1, "out"), (2, "in")]


async def test_a_nested_phase_starts_as_the_callers_and_does_not_leak_back(run):
    script = "phase('Out'); await workflow({scriptPath: 'child'}); await agent('c')"
    done = await run(script, workflows=child("agent('a'); phase('In'); await agent('b')"))
    assert [call.phase for call in done.calls] == ["Out", "In", "Out"]


async def test_a_nested_failure_can_be_caught_and_names_its_file(run):
    failing = child("throw Error('boom')")
    caught = await run("return workflow('child').catch(e => e.cause.message)", workflows=failing)
    assert caught.value == "boom"
    assert (await run("await workflow('child')", workflows=failing)).threw.error == (
        "Error: child.js failed: Error: boom (line 2 of child.js) (line 1 of main.js)"
    )


async def test_a_nested_fatal_error_stays_fatal(run):
    done = await run(
        "await parallel([() => workflow('child')])", workflows=child("await parallel(1)")
    )
    assert done.threw.error_code == "INVALID_ARGUMENT"
    assert done.threw.error.endswith("(line 2 of child.js)")


async def test_a_nested_script_that_does_not_parse_says_where(run):
    threw = (await run("await workflow('child')", workflows=child("let = = 1"))).threw
    assert threw.error_code == "SCRIPT_PARSE"
    assert "(line 2) in child.js" in threw.error


async def test_nesting_stops_at_depth_eight(run):
    done = await run("await workflow('child')", workflows=child("log(''); await workflow('child')"))
    assert (len(done.narration), done.threw.error_code) == (8, "RESOURCE_LIMIT")
