"""Saved and nested workflows, agent types, `wfe check` and `--dry-run`."""

import json

import pytest

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import Lab, mock_settings
from tests.support.model_server import MockModel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def saved(name, body, **meta):
    return f"export const meta = {json.dumps({'name': name, 'description': 'd', **meta})}\n{body}"


@pytest.fixture(scope="module")
def model():
    with MockModel() as model:
        yield model


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, model):
    with Fleet(tmp_path_factory.mktemp("fleet"), mock_settings(model) + SHELL_PROVIDER) as fleet:
        fleet.add_worker(WFE_ALLOW="shell")
        yield fleet


@pytest.fixture
def lab(fleet, tmp_path):
    return Lab(tmp_path / "prøjekt", WFE_REDIS_URL=fleet.redis.url)


def test_workflows_are_found_by_name_in_the_project_and_the_users_folder(lab):
    lab.write(
        ".claude/workflows/a.js", saved("outer", "return workflow('inner', 1)", whenToUse="Now")
    )
    lab.write("user/.claude/workflows/inner.js", saved("inner", "return 'shadowed'"))
    lab.write(
        ".wfe/workflows/inner.js",
        saved("inner", "return workflow({scriptPath: 'x/leaf.js'}, args)"),
    )
    lab.write("x/leaf.js", saved("leaf", "return [args + 1, await agent('leaf')]"))
    lab.write("user/.wfe/workflows/mine.js", saved("mine", "return 1"))

    assert lab.json("run", "outer", cwd=lab.folder / "x")["value"] == [2, "re: leaf"]
    listed = lab.json("workflows")
    assert [workflow["name"] for workflow in listed] == [
        "inner",
        "outer",
        "mine",
        "migrate",
        "ralph",
    ]
    assert "When: Now" in lab.wfe("workflows").stdout
    assert "wfe workflows" in lab.json("run", "absent")["error"]


def test_a_replay_and_a_resume_need_none_of_the_files(fleet, lab, gates):
    inner = lab.write(
        ".wfe/workflows/inner.js", saved("inner", gates.prelude + "return gated('a')")
    )
    role = lab.write(".wfe/agents/role.md", "Be brief.")
    body = """return [await workflow('inner'),
        await agent('echo $WORKFLOW_INSTRUCTIONS', {agentType: 'role'})]"""
    script = lab.write("s.js", saved("s", body))
    run_id = lab.json("run", script, "--provider", "sh", "--detach")["runId"]
    wait_until(gates.counts)
    for path in (inner, role, script):
        path.unlink()
    for process in fleet.workers[0].script_processes():
        process.kill()
    gates.open()
    assert lab.json("result", run_id, "--wait")["value"] == ["a", "Be brief."]
    assert lab.json("resume", run_id)["value"] == ["a", "Be brief."]
    assert gates.counts() == {"a": 1}

    role.write_text("Be thorough.")
    assert lab.json("resume", run_id)["value"] == ["a", "Be thorough."]


@pytest.mark.parametrize(
    ("front_matter", "rights"),
    [
        ("tools: Read, Bash, Write", "shell"),
        ("tools:\n  - Read\n  - Bash(npm test:*)", ""),
        ("tools: [Read, Grep]", ""),
        ("tools: *", "shell"),
        ("disallowedTools: Bash", ""),
        ("color: red", "shell"),
    ],
)
def test_an_agent_type_narrows_a_runs_rights_and_never_widens_them(lab, front_matter, rights):
    text = (
        f"---\nname: rôle\ndescription: Use when: [asked\n{front_matter}\nmodel: m\n---\nBe brief."
    )
    (lab.folder / ".claude/agents").mkdir(parents=True)
    (lab.folder / ".claude/agents/é.md").write_text(text, encoding="utf-8-sig", newline="\r\n")
    prompt = "echo $WORKFLOW_RIGHTS/$WORKFLOW_MODEL/$WORKFLOW_INSTRUCTIONS"
    script = f"return await agent('{prompt}', {{agentType: 'rôle'}})"
    assert (
        lab.run(script, "--provider", "sh", "--allow", "shell").stdout == f"{rights}/m/Be brief.\n"
    )


def test_files_saved_on_windows_behave_as_clean_ones_do(lab):
    files = {
        "é.js": saved("é", "return [`a\nb`, args, await agent('x')]"),
        "à.json": '{\n"k": "ü"}',
    }
    for name, text in files.items():
        (lab.folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    value = lab.json("run", "é.js", "--args-file", "à.json")["value"]
    assert value == ["a\nb", {"k": "ü"}, "re: x"]


FAULTY = """await agent('paid for')
    await agent('x', {schema: 'a'})
    await agent('x', {model: 'sonet'})
    await agent('x', {agentType: 'nobody'})
    await workflow('inner')
    await workflow({scriptPath: '.env'})"""


def test_check_finds_every_fault_with_its_file_and_line(lab):
    lab.write(".wfe/workflows/inner.js", saved("inner", "\nawait workflow('nothing')"))
    lab.write(".env", "KEY = 1")
    lab.write("s.js", saved("s", FAULTY))
    done = lab.wfe("check", "s.js")
    places = [line.partition(": ")[0] for line in done.stdout.splitlines()]
    assert places == [".wfe/workflows/inner.js:3", "s.js:3", "s.js:4", "s.js:5", "s.js:7"]
    assert done.returncode == 2
    assert lab.wfe("check", "ralph").returncode == 0


def test_run_refuses_a_faulty_saved_script_and_only_warns_of_a_bare_body(lab, model):
    refused = lab.run(saved("s", FAULTY))
    assert refused.returncode == 2 and "script.js:3: " in refused.stderr
    assert "paid for" not in model.stats()["prompts"]
    bare = lab.run("try { await agent('x', {modle: 1}) } catch (error) { return error.code }")
    assert bare.stdout == "UNSUPPORTED_OPTION\n" and "warning: " in bare.stderr


def test_a_check_a_dry_run_and_a_run_begin_with_the_same_notices(lab):
    lab.write("s.js", saved("s", "return agent('Use WebSearch', {model: 'opus', colour: 1})"))
    notices = lab.json("check", "s.js")["notices"]
    assert len(notices) == 3 and notices[2].startswith("models: opus means mock")
    for words in (["check"], ["run", "--dry-run"], ["run"]):
        done = lab.wfe(*words, "s.js")
        assert (done.returncode, done.stderr.splitlines()[:3]) == (0, notices)
    assert done.stdout == "re: Use WebSearch\n"


def test_check_refuses_a_missing_right_only_when_it_is_given_the_rights(lab):
    lab.write("s.js", saved("s", "await agent('x', {verify: 'make'})"))
    warning = "s.js:2: `verify` needs --allow shell"
    done = lab.wfe("check", "s.js")
    assert (done.returncode, done.stderr) == (0, f"warning: {warning}\n")
    done = lab.wfe("check", "s.js", "--allow", "write")
    assert (done.returncode, done.stdout) == (2, f"{warning}\n")


def test_a_family_is_reached_through_the_endpoint_of_the_runs_claude_model(tmp_path, model):
    settings = mock_settings(model).replace("openai-chat:mock", "anthropic:claude-opus-4-5")
    lab = Lab(tmp_path, settings.replace('/v1"', '"'))
    done = lab.run(saved("s", "return agent('x', {model: 'haiku'})"), "--max-cost", "5")
    assert done.stdout == "re: x\n"
    assert model.last_request()["body"]["model"] == "claude-haiku-5-5"
    assert done.stderr.count("haiku means anthropic:claude-haiku-5-5") == 1


def test_one_flag_sends_every_alias_to_one_model(lab):
    script = saved("s", "return await agent('x', {model: 'other', effort: 'low'})")
    assert "--force-model" in lab.run(script).stderr
    assert lab.run(script, "--force-model", "mock").stdout == "re: x\n"


def test_a_dry_run_spends_nothing_skips_waits_and_is_never_reused(lab, model, tmp_path):
    body = f"""
        const sleep = ms => new Promise(done => setTimeout(done, ms, 'timed out'))
        const began = Date.now()
        phase('Ask')
        const schema = {{type: 'array', minItems: 2, items: {{enum: ['dry']}}}}
        const items = await Promise.race([agent('dry', {{schema, model: 'opus'}}), sleep(1e6)])
        await sleep(86_400_000)
        phase('Run')
        const {{exitCode}} = await shell('touch {tmp_path}/touched')
        return [items, exitCode, Math.floor((Date.now() - began) / 3_600_000)]"""
    done = lab.run(saved("s", body), "--dry-run", "--allow", "write", "--json")
    result = json.loads(done.stdout)
    assert (result["value"], result["dryRun"]) == ([["dry", "dry"], 0, 24], True)
    assert done.stderr.endswith("  Ask: 1 call\n  Run: 1 call\n")
    assert "dry" not in model.stats()["prompts"] and not (tmp_path / "touched").exists()
    assert "was a dry run" in lab.json("resume", result["runId"])["error"]


def report(status, **fields):
    blank = {"summary": "s", "evidence": [], "nextSteps": [], "blocker": ""}
    return {"status": status, **blank, **fields}


GOING = report("continue", nextSteps=["more"], summary="first")


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (report("complete", evidence=["tests pass"]), "complete"),
        (report("blocked", blocker="no key"), "blocked"),
        (GOING, "budget-limited"),
        (report("complete"), "must have evidence"),
        (GOING | {"summary": "x" * 16_384}, "over 16384 characters"),
        ("no report", "its agent failed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ralph_goes_round_until_a_report_ends_it(tmp_path, second, expected):
    answer = "cat > prompt-$WORKFLOW_SEQ; cat report-$WORKFLOW_SEQ"
    table = f'[providers.fake]\nkind = "command"\ncommand = {json.dumps(["sh", "-c", answer])}'
    lab = Lab(tmp_path, table)
    for seq, each in enumerate([GOING, second], 1):
        lab.write(f"report-{seq}", json.dumps(each))
    args = json.dumps({"objective": "Tidy up", "maxRounds": 2})

    result = lab.json("run", "ralph", "--args", args, "--provider", "fake", "--workspace", ".")

    prompt = (tmp_path / "prompt-2").read_text()
    assert "Tidy up" in prompt and '"summary":"first"' in prompt
    if result["stopReason"] == "completed":
        assert result["value"] == {"status": expected, "rounds": 2, "report": second}
    else:
        assert expected in result["error"] and '"summary":"first"' in result["error"]
