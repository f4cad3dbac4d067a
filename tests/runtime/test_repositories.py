"""One script in many repositories, as children of one run."""

import json
import shutil
from datetime import timedelta

import pytest

from tests.runtime.schedules.history import YEARLY, fires_of, result_of
from tests.support.fleet import Fleet
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.repositories import Repository
from tests.support.waiting import events_of, until
from workflow_engine.core.errors import WorkflowError

GRANTS = {"WFE_ALLOW": "write,shell,host", "WFE_WORKSPACES": "*"}
WRITES = {"allow": ["write", "host"]}
NAME = "const name = (await shell('cat name')).stdout;"


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory):
    """Its model costs $1 for 1,000 output tokens."""
    with MockModel() as model:
        settings = mock_settings(model) + "prices = {input = 0, output = 1000}\n"
        with Fleet(tmp_path_factory.mktemp("fleet"), settings) as fleet:
            fleet.add_worker(**GRANTS)
            yield fleet


@pytest.fixture
async def engine(shared_fleet):
    async with shared_fleet.engine() as engine:
        yield engine
        await engine.prune(timedelta(seconds=-1))


@pytest.fixture
def repos(tmp_path):
    return [Repository.create(tmp_path / name, {"name": name}) for name in "abc"]


@pytest.fixture
def urls(repos):
    return [repo.url for repo in repos]


def states(result):
    return [row["stopReason"] for row in result.value]


async def child_runs(run):
    return [child.run for child in await run.children()]


def test_the_command_ends_with_a_table_and_resume_redoes_only_what_failed(lab, repos, tmp_path):
    log, fixed = tmp_path / "log", tmp_path / "fixed"
    script = f"""{NAME}
        await shell(`echo ${{name}} | tee -a {log} > done`)
        const check = await agent(`test ${{name}} != b -o -e {fixed}`)
        if (check === null) throw new Error('not yet')
        return name"""
    listing = lab.write(
        "list.txt", f"# ours\n{repos[1].url}  # the hard one\n\n{repos[2].url}#main"
    )
    flags = ["--workspace", repos[0].url, "--workspaces-file", listing, "--provider", "sh"]

    first = lab.run(script, *flags, "--allow", "write,host", "--branch", "wfe/all", "--json")

    result = json.loads(first.stdout)
    rows = result["value"]
    assert first.returncode == 3, first.stderr
    assert [(row["workspace"], row["stopReason"], row["value"]) for row in rows] == [
        (repos[0].url, "completed", "a"),
        (repos[1].url, "error", None),
        (f"{repos[2].url}#main", "completed", "c"),
    ]
    assert rows[0]["changes"]["files"] == ["done"]
    table = first.stderr.partition("REPOSITORY")[2].splitlines()[1:4]
    assert [line.split()[:3] for line in table] == [
        [row["workspace"], row["runId"], row["stopReason"]] for row in rows
    ]
    assert "not yet" in table[1]
    assert "1 of 3 repositories failed" in first.stderr
    assert table[1] in lab.wfe("show", result["runId"]).stdout

    fixed.touch()
    second = lab.json("resume", result["runId"])

    assert [row["value"] for row in second["value"]] == ["a", "b", "c"]
    assert [second["value"][0], second["value"][2]] == [rows[0], rows[2]]
    assert sorted(log.read_text().split()) == ["a", "b", "c"]
    assert [repo.files("wfe/all")["done"] for repo in repos] == ["a", "b", "c"]
    redone = lab.json("show", second["runId"])["children"][1]["run"]
    assert redone["resumedFrom"] == rows[1]["runId"]
    assert lab.events(redone["runId"])[0]["parent"] == second["runId"]


def test_folders_and_dry_runs(lab, repos):
    flags = [word for repo in repos[:2] for word in ("--workspace", repo.clone)]
    script = lab.write("script.js", "return (await shell('cat name | tee copy')).stdout")

    dry = lab.json("run", script, *flags, "--dry-run", "--allow", "shell")
    assert [row["value"] for row in dry["value"]] == ["a", "b"]
    assert not (repos[0].clone / "copy").exists()

    real = lab.json("run", script, *flags, "--allow", "host")
    assert [row["value"] for row in real["value"]] == ["a", "b"]
    assert (repos[1].clone / "copy").read_text() == "b"


@pytest.mark.parametrize(
    ("lines", "errors"),
    [
        (["{a}", "", "no such thing"], ["line 3: this is neither one git URL nor a folder"]),
        (["{a}, {b}", "{a},checked"], ["line 1: this is neither", "line 2: this is neither"]),
        (["{a}", "{b}", "{path}#main"], ["line 3: ", "the same repository as", "line 1; list it"]),
        (["https://git.invalid/a/b.git", "git@git.invalid:a/b"], ["line 2: ", "same repository"]),
        (["{a}-gone", "{a}", "{b}#nope"], ["line 1: cannot read", "line 3: ", "has no 'nope'"]),
        (["# nothing"], ["has 0 repositories"]),
    ],
)
async def test_a_bad_list_is_refused_with_its_lines(engine, repos, tmp_path, lines, errors):
    text = "\n".join(lines).format(a=repos[0].url, b=repos[1].url, path=repos[0].remote)
    (listing := tmp_path / "list.txt").write_text(text)

    with pytest.raises(WorkflowError) as refusal:
        await engine.start("return 1", meta=META, workspaces_file=listing)

    assert all(error in refusal.value.message for error in errors), refusal.value.message
    assert not [run async for run in engine.runs()]


async def test_one_budget_holds_across_children_and_resumes(engine, urls):
    script = """return await parallel([1, 2, 3, 4].map(n => () => agent(`${n} [[long 100]]`)))"""

    run = await engine.start(script, meta=META, workspaces=urls, budget=650)
    first = await run.result()

    assert first.error_code == "BUDGET_EXCEEDED"
    assert 500 <= first.usage.output_tokens <= 650
    spent = [child.usage.output_tokens for child in await child_runs(run)]
    assert first.usage.output_tokens == sum(spent)

    again = await (await engine.resume(run.id)).result()
    assert again.error_code == "BUDGET_EXCEEDED"
    assert first.usage.output_tokens + again.usage.output_tokens <= 650

    last = await (await engine.resume(run.id, budget=5000)).result()
    assert states(last) == ["completed"] * 3
    assert last.usage.output_tokens <= 700


async def test_max_cost_holds_across_children(engine, urls):
    script = """for (const n of [1, 2, 3]) await agent(`${n} [[long 100]]`)"""

    result = await (await engine.start(script, meta=META, workspaces=urls, max_cost=0.5)).result()

    assert result.error_code == "BUDGET_EXCEEDED"
    assert 0.3 < result.usage.cost_usd <= 0.5001


@pytest.mark.usefixtures("engine")
async def test_pause_and_cancel_reach_the_children(shared_fleet, gates, urls, repos):
    script = f"""{NAME} await shell('touch edited')
        await shell(gate(name)); await shell(gate(name + 2))"""
    async with shared_fleet.engine(max_concurrent_workspaces=2) as engine:
        run = await engine.start(gates.prelude + script, meta=META, workspaces=urls, **WRITES)
        await gates.reached("a", "b")
        assert str((await run.status()).counts) == "0 done, 2 running, 1 queued"

        await run.pause()
        gates.open("a", "b")
        a, b, c = await child_runs(run)
        assert (a.status, b.status, c) == ("paused", "paused", None)
        await engine.resume(run.id, budget=1000)
        await gates.reached("a2", "b2")
        await run.cancel("enough")

        assert (await run.result()).stop_reason == "cancelled"
        a, b, c = await child_runs(run)
        assert (a.status, b.status, c) == ("cancelled", "cancelled", None)
        assert "edited" in repos[0].files(a.changes.branch)

        gates.open("a2", "b2", "c", "c2")
        assert states(await (await engine.resume(run.id)).result()) == ["completed"] * 3


async def test_pause_after_counts_repositories(engine, urls):
    run = await engine.start("return await agent('x')", meta=META, workspaces=urls, pause_after=1)

    async def forecast():
        return (await run.status()).forecast

    assert (await until(forecast)).usage.output_tokens == 15
    assert (await child_runs(run))[1:] == [None, None]
    await engine.resume(run.id)
    assert states(await run.result()) == ["completed"] * 3


async def test_a_parent_holds_no_slot_and_outlives_its_workers(fleet, gates, urls):
    worker = fleet.add_worker(WFE_RUN_CONCURRENCY="1", **GRANTS)
    script = gates.prelude + f"{NAME} await shell(gate(name)); return name"
    async with fleet.engine(max_concurrent_workspaces=1) as engine:
        run = await engine.start(script, meta=META, workspaces=urls, **WRITES)
        gates.open("a")
        await gates.reached("b")
        assert json.loads(fleet.redis.client.hget(f"wfe:{{{run.id}}}:jobs", 0))["state"] == "parked"

        worker.kill()
        gates.open("b", "c")
        fleet.add_worker(**GRANTS)

        assert [row["value"] for row in (await run.result()).value] == ["a", "b", "c"]
        assert len([each async for each in engine.runs()]) == 4
        started = [event.child_run_id for event in await events_of(run, "agent-start")]
        assert started == [child.run_id for child in await child_runs(run)]


async def test_children_live_as_long_as_a_parent_lists_them(engine, urls):
    first = await engine.start("return 1", meta=META, workspaces=urls[:2])
    kept, dropped = [row["runId"] for row in (await first.result()).value]
    second = await engine.resume(first.id, workspaces=[urls[0], urls[2]])
    same, added = [row["runId"] for row in (await second.result()).value]
    assert same == kept
    with pytest.raises(WorkflowError, match="deleted with its parent"):
        await engine.delete(dropped)

    await engine.delete(first.id)

    assert {run.run_id async for run in engine.runs()} == {second.id, kept, added}
    edited = await (await engine.resume(second.id, "return 2")).result()
    assert [row["value"] for row in edited.value] == [2, 2]
    assert len(await engine.prune(timedelta(seconds=-1))) == 6
    assert not [run async for run in engine.runs()]


async def test_each_fire_resolves_each_repository_afresh(engine, repos, urls):
    script = "return (await shell('echo x >> count; wc -l < count')).stdout.trim()"
    schedules = engine.schedules
    await schedules.add("all", script, cron=YEARLY, meta=META, workspaces=urls[:2], **WRITES)
    await result_of(engine, await schedules.trigger("all"))

    assert (await schedules.update("all", workspaces=urls)).workspaces == urls
    assert (await schedules.update("all", budget=100)).workspaces == urls
    shutil.move(repos[1].remote, away := repos[1].remote.with_name("away"))
    second = await result_of(engine, await schedules.trigger("all"))

    assert [row["value"] for row in second.value] == ["2", None, "1"]
    assert "1 of 3 repositories failed" in (await fires_of(schedules, "all", "failed"))[0].reason
    shutil.move(away, repos[1].remote)
    resumed = await (await engine.resume(second.run_id)).result()
    assert [row["value"] for row in resumed.value] == ["2", "2", "1"]
    assert repos[1].files("wfe/schedule/all")["count"] == "x\nx"
    await schedules.remove("all")
