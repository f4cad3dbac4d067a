import pytest

from workflow_engine import InvalidArgumentError, InvalidScriptError, testing


def test_calls_get_the_canned_answers_and_are_recorded():
    script = """phase('Ask'); log('hi')
        const said = await pipeline(args, word => agent(word, {model: 'any', maxTurns: 2}))
        return [said, await shell('ls'), (await shell('false')).exitCode, await ask('Go?')]"""
    result = testing.run(
        script,
        args=["a", "b"],
        agent=lambda prompt, options: f"{prompt} {options['maxTurns']}",
        shell={"ls": "x\n", "false": {"exitCode": 1}}.get,
        ask=lambda question, options: "yes",
    )
    assert result.value == [
        ["a 2", "b 2"],
        {"exitCode": 0, "stdout": "x\n", "stderr": ""},
        1,
        "yes",
    ]
    assert [call.kind for call in result.calls] == ["agent", "agent", "shell", "shell", "ask"]
    assert (result.calls[1].prompt, result.calls[1].phase, result.logs) == ("b", "Ask", ["hi"])
    assert result.to_json()["agentsStarted"] == 5


def test_none_a_failure_and_a_misfit_fail_the_call():
    script = """return await pipeline(['none', 'slow', 'misfit'], prompt =>
        agent(prompt, {schema: {type: 'integer'}, throws: true}).catch(error => error.kind))"""
    answers = {"none": None, "slow": testing.Failure("late", kind="timeout"), "misfit": "1"}
    result = testing.run(script, agent=lambda prompt, options: answers[prompt])
    assert (result.value, result.agents_failed) == (["refused", "timeout", "invalid"], 3)


def test_what_a_function_raises_reaches_the_test():
    with pytest.raises(KeyError, match="unexpected"):
        testing.run("await agent('unexpected')", agent=lambda prompt, options: {}[prompt])


async def test_timers_do_not_wait_and_a_running_loop_is_no_obstacle():
    script = """const start = Date.now()
        await new Promise(wake => setTimeout(wake, 86400000))
        return [Date.now() - start, typeof args, await agent('echoed')]"""
    assert testing.run(script).value == [86_400_000, "undefined", "echoed"]


def test_errors_limits_and_rights_are_those_of_a_real_run():
    capped = testing.run("await pipeline(['a', 'b'], x => agent(x))", max_total_agents=1)
    assert (capped.stop_reason, capped.error_code, capped.calls) == ("error", "AGENT_CAP", [])
    assert "--allow shell" in testing.run("await shell('ls')").error
    assert testing.run("await parallel([() => { throw 1 }])").items_dropped == 1
    with pytest.raises(InvalidScriptError):
        testing.run("return (")
    with pytest.raises(InvalidArgumentError, match="agnet"):
        testing.run("", agnet=print)


def test_a_path_or_a_name_finds_the_script_and_those_that_it_calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / ".wfe/workflows").mkdir(parents=True)
    header = "export const meta = {name: 'inner', description: 'Adds one'}\n"
    (folder / "inner.js").write_text(header + "return args + 1")
    (outer := tmp_path / "outer.js").write_text("return workflow('inner', 1)")
    assert (testing.run(outer).value, testing.run(workflow="inner", args=5).value) == (2, 6)
    with pytest.raises(InvalidArgumentError, match="no saved workflow 'absent'"):
        testing.run(workflow="absent")
    with pytest.raises(InvalidArgumentError, match=r"pass Path\('outer.js'\)"):
        testing.run("outer.js")
