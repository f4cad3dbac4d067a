"""Runs that read and edit a repository: on a fleet through git, and embedded in a folder."""

import json
import shutil
import subprocess
from pathlib import Path

import pygments
import pytest

from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META, Lab, mock_settings
from tests.support.nodes import WFE
from tests.support.repositories import Repository, git
from tests.support.waiting import event_of, events_of, wait_until
from tests.workspace.git_server import PASSWORD, GitServer
from workflow_engine import WorkflowError

pytestmark = pytest.mark.slow

GRANTS = {"WFE_ALLOW": "write,shell", "WFE_WORKSPACES": "*"}
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": "one\n", "b.txt": "two\n", ".gitignore": ".env\n"}
    return Repository.create(tmp_path / "repo", files)


@pytest.fixture
def start(fleet, engine, repo, gates):
    """On the provider `sh`, with every right."""

    def start(script, **options):
        options = {"workspace": repo.url, "allow": ["write", "shell"], **options}
        return engine.start(gates.prelude + script, meta=META, subagent_provider="sh", **options)

    return start


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_three_workers_migrate_a_real_package_while_one_is_killed(fleet, engine, tmp_path):
    package = Path(pygments.__file__).parent
    smallest = sorted(package.rglob("*.py"), key=lambda path: path.stat().st_size)[:200]
    files = {str(path.relative_to(package)): path.read_bytes() for path in smallest}
    repo = Repository.create(tmp_path / "repo", files)
    ruff = Path(WFE).with_name("ruff")
    stages = [
        f"{ruff} check --no-cache -q --select UP,I --fix-only $0; {ruff} format --no-cache -q $0",
        'echo "# checksum $(cksum < $0)" >> $0',  # differs if it runs twice, or on a stale file
    ]
    local = shutil.copytree(repo.clone, tmp_path / "local")
    commands = "\n".join(stage.replace("$0", name) for name in files for stage in stages)
    subprocess.run(["sh", "-e"], input=commands, text=True, cwd=local, check=True)  # noqa: ASYNC221
    git(local, "add", "--all")

    workers = [fleet.new_worker("--concurrency", 2, **GRANTS).spawn() for _ in range(3)]
    for worker in workers:
        worker.ready()
    script = """return await pipeline(args.files, ...args.stages.map(stage =>
        (_, file) => agent(stage.replaceAll('$0', file), {label: file})))"""
    options = {"workspace": repo.url, "allow": ["write"], "subagent_provider": "sh"}
    args = {"files": list(files), "stages": stages}
    run = await engine.start(script, meta=META, args=args, **options)
    await event_of(run, "agent-end", count=100)
    fleet.owner_of(run).kill()

    result = await run.result()
    assert (result.stop_reason, result.agents_failed) == ("completed", 0)
    branch = result.changes.branch
    assert git(repo.remote, "rev-parse", f"{branch}^{{tree}}") == git(local, "write-tree")
    calls = git(repo.remote, "log", "--format=%(trailers:key=Wfe-Call,valueonly)", branch).split()
    assert len(calls) == len(set(calls)) > 300
    assert len({end.worker for end in await events_of(run, "agent-end")}) == 3
    assert await events_of(run, "agent-retry")
    assert repo.refs().keys() == {"refs/heads/main", f"refs/heads/wfe/{run.id}"}


async def test_a_conflict_that_its_agent_cannot_resolve_is_a_failure_to_fetch(
    fleet, repo, gates, start
):
    fleet.add_worker(**GRANTS)
    run = await start("""return await Promise.all([...'xy'].map(name =>
        agent(`echo ${name} > a.txt; ${gate(name)}`)))""")
    await gates.reached("x", "y")
    gates.open("x")
    await event_of(run, "agent-end")
    gates.open("y")

    result = await run.result()
    assert result.value == ["x", None]
    assert repo.files(result.changes.branch)["a.txt"] == "x"
    error = (await event_of(run, "agent-end", seq=2)).error
    assert "merge conflict" in error and "a.txt" in error
    git(repo.clone, "fetch", *error.split()[-2:])
    assert git(repo.clone, "show", "FETCH_HEAD:a.txt") == "y"


async def test_shell_gives_the_real_exit_code_and_no_secret(fleet, model, start):
    fleet.add_worker(**GRANTS)
    run = await start("return await shell('cat a.txt; env >&2; exit 7')")
    finished = (await run.result()).value
    assert (finished["exitCode"], finished["stdout"]) == (7, "one\n")
    assert "dummy" not in finished["stderr"] and "redis://" not in finished["stderr"]
    assert (await run.result()).changes is None and not model.stats()["prompts"]


async def test_sixteen_worktrees_start_from_the_pinned_commit(fleet, repo, start):
    fleet.add_worker(**GRANTS)
    repo.push({"a.txt": "feature\n"}, "feature")
    script = """return await parallel(Array.from({length: 16}, (_, i) => () =>
        agent(`cat a.txt; echo ${i} > a.txt`, {isolation: 'worktree'})))"""
    run = await start(script, workspace=f"{repo.url}#feature")
    assert (await run.result()).value == ["feature"] * 16
    for end in await events_of(run, "agent-end"):
        assert repo.files(end.branch)["a.txt"] == str(end.seq - 1)


async def test_a_branch_moves_only_when_the_run_completes(fleet, repo, start):
    fleet.add_worker(**GRANTS)
    append = "await agent('echo more >> a.txt')"
    for script in (append, append + "; throw 1", append):
        result = await (await start(script, branch="work")).result()
    assert result.changes.fast_forwarded == "work"
    assert result.changes.diffstat == "1 file changed, 1 insertion(+)"
    assert repo.files("work")["a.txt"] == "one\nmore\nmore"


async def test_resume_applies_each_edit_once_and_reruns_the_tests(
    fleet, engine, repo, start, tmp_path
):
    fleet.add_worker(**GRANTS)
    first = await start(f"""
        await parallel([() => agent('echo x >> a.txt'), () => agent('echo z > c.txt'),
            () => agent('echo y >> b.txt; test -e {tmp_path}/fixed')])
        return (await shell('cat *.txt')).stdout""")
    assert (await first.result()).value == "one\nx\ntwo\nz\n"
    (tmp_path / "fixed").touch()

    second = await engine.resume(first.id)

    result = await second.result()
    assert result.value == "one\nx\ntwo\ny\nz\n"
    assert sorted(end.seq for end in await events_of(second, "agent-end") if end.reused) == [1, 2]
    assert git(repo.remote, "rev-list", "--count", f"main..{result.changes.branch}") == "3"


async def test_an_old_commit_that_no_longer_applies_runs_afresh(fleet, engine, repo, start):
    fleet.add_worker(**GRANTS)
    second_edit = "await agent('echo late >> a.txt')"
    first = await start("await agent('echo early >> a.txt');" + second_edit)
    await first.result()
    second = await engine.resume(first.id, second_edit)
    assert repo.files((await second.result()).changes.branch)["a.txt"] == "one\nlate"
    assert not (await event_of(second, "agent-end")).reused


async def test_a_canceller_publishes_the_branch_of_a_run_with_no_worker(fleet, repo, gates):
    worker = fleet.add_worker(**GRANTS)
    script = gates.prelude + "await agent('echo x > a.txt'); await gated('a')"
    async with fleet.engine(dispose_grace_ms=0) as engine:
        options = {"subagent_provider": "sh", "workspace": repo.url, "allow": ["write"]}
        run = await engine.start(script, meta=META, **options)
        await gates.reached("a")
        worker.kill()
        await run.cancel()
        assert repo.files((await run.result()).changes.branch)["a.txt"] == "x"


async def test_a_command_that_edits_without_the_right_fails(fleet, start):
    fleet.add_worker(**GRANTS)
    run = await start("return [await agent('rm a.txt'), await agent('cat a.txt')]", allow=[])
    assert (await run.result()).value == [None, "one"]
    assert "--allow write" in (await event_of(run, "agent-end")).error


async def test_jobs_go_to_the_workers_that_grant_them(fleet, start):
    fleet.add_worker()
    granting = fleet.add_worker(**GRANTS)
    run = await start("await parallel([...'cdefgh'].map(name => () => agent(`touch ${name}`)))")
    assert (await run.result()).changes.diffstat.startswith("6 files changed")
    assert {end.worker for end in await events_of(run, "agent-end")} == {granting.name}


async def test_a_remotes_password_reaches_no_ledger_log_or_mirror(fleet, repo, start, tmp_path):
    with GitServer(repo.remote) as server:
        server.is_private = True
        server.log_in(tmp_path)
        worker = fleet.add_worker(**GRANTS, HOME=str(tmp_path))
        script = "return (await shell('env; cat .git/config; echo x > a.txt')).stdout"
        result = await (await start(script, workspace=server.url_with_password)).result()
    assert repo.files(result.changes.branch)["a.txt"] == "x"
    files = [path for node in (fleet.redis, worker) for path in node.folder.rglob("*")]
    kept = b"".join(path.read_bytes() for path in files if path.is_file())
    assert server.url.encode() in kept and PASSWORD.encode() not in kept


async def test_what_cannot_work_is_refused_before_a_run_exists(fleet, engine, repo, start):
    fleet.add_worker(WFE_ALLOW="write", WFE_WORKSPACES=repo.url)
    other = Repository.create(repo.clone.parent / "other", {"a": ""})
    refusals = [
        ({}, "no worker grants --allow shell"),
        ({"allow": [], "workspace": other.url}, "no worker may open"),
        ({"workspace": f"{repo.url}#absent"}, "absent"),
        ({"workspace": f"{repo.url}-absent"}, "remote.git-absent"),
        ({"allow": ["write"], "workspace": "none"}, "pass --workspace"),
        ({"allow": ["write"]}, "push"),
    ]
    for options, text in refusals:
        if text == "push":
            repo.refuse_pushes()
        with pytest.raises(WorkflowError, match=text):
            await start("", **options)
    repo.commit({"a.txt": "not pushed"})
    done = fleet.lab.run("", cwd=repo.clone)
    assert done.returncode == 2 and "unpushed commits" in done.stderr
    assert [run async for run in engine.runs()] == []


def test_a_folder_resumes_only_while_no_edit_could_be_made_twice(tmp_path, repo):
    lab = Lab(tmp_path / "lab", 'provider = "sh"' + SHELL_PROVIDER)
    script = repo.clone / "s.js"
    script.write_text("await agent('echo x >> a.txt'); await agent('echo y >> b.txt'); throw 1")
    here = {"cwd": repo.clone}
    done = lab.wfe("run", script, "--allow", "write", "--json", **here)
    assert f"workspace {repo.clone}; tools: read, write" in done.stderr
    run_id = json.loads(done.stdout)["runId"]

    script.write_text(script.read_text().replace("throw", "return"))
    assert lab.json("resume", run_id, "--script", script, **here)["value"] == 1

    script.write_text(script.read_text().replace("echo x >> a.txt", "true"))
    stopped = lab.json("resume", run_id, "--script", script, **here)
    assert "has edited this folder already" in stopped["error"]
    assert (repo.clone / "b.txt").read_text() == "two\ny\n"

    (repo.clone / "a.txt").write_text("the user's own edit")
    assert "the folder has changed" in lab.json("resume", run_id, **here)["error"]
    assert lab.json("resume", stopped["runId"], "--force", **here)["value"] == 1
    assert (repo.clone / "b.txt").read_text() == "two\ny\ny\n"


def test_an_interrupted_git_run_resumes_from_its_unpublished_commits(tmp_path, repo, gates):
    lab = Lab(tmp_path / "lab", 'provider = "sh"' + SHELL_PROVIDER)
    script = lab.write("s.js", gates.prelude + "await agent('echo x >> a.txt'); await gated('a')")
    with lab.spawn("run", script, "--workspace", repo.url, "--allow", "write") as process:
        wait_until(gates.counts)
        process.kill()
    wait_until(lambda: not gates.still_running())
    gates.open()
    run_id = lab.json("list")[0]["runId"]

    done = lab.wfe("resume", run_id)

    branch = done.stderr.partition("\nbranch ")[2].partition(":")[0]
    assert repo.files(branch)["a.txt"] == "one\nx"
    lab.wfe("prune", run_id)
    assert repo.refs().keys() == {"refs/heads/main", f"refs/heads/{branch}"}


def test_a_models_tool_calls_are_in_its_transcript(lab, repo):
    script = """return await agent('[[use ["read_file", {"path": "a.txt"}]]]')"""
    run_id = json.loads(lab.run(script, "--json", cwd=repo.clone).stdout)["runId"]
    shown = lab.wfe("show", run_id, 1).stdout
    assert '"a.txt"' in shown and "one" in shown


def test_the_audit_example_reports_verified_findings(tmp_path, model, repo):
    lab = Lab(tmp_path / "lab", mock_settings(model))
    result = lab.json("run", EXAMPLES / "audit.js", "--provider", "echo", cwd=repo.clone)
    assert (result["stopReason"], result["value"]["notAudited"]) == ("completed", [])
    phases = [phase["name"] for phase in lab.json("show", result["runId"])["byPhase"]]
    assert phases[:3] == ["Map", "Audit", "Verify"]


MIGRATE = {"files": "*.txt", "instruction": "Migrate", "check": "grep migrated {file}"}


def test_migrate_keeps_the_edits_that_pass_and_pruning_leaves_only_the_branch(tmp_path, repo):
    repo.push({"it's odd.txt": "three\n"})
    edit = 'f=$WORKFLOW_LABEL; [ "$f" = b.txt ] && word=wrong; echo ${word:-migrated} >> "$f"'
    table = f'[providers.fake]\nkind = "command"\ncommand = {json.dumps(["sh", "-c", edit])}'
    lab = Lab(tmp_path / "lab", table)
    options = ["--provider", "fake", "--allow", "write,shell", "--workspace", repo.url]

    result = lab.json("run", "migrate", "--args", json.dumps(MIGRATE), *options)

    assert result["value"] == {
        "migrated": ["a.txt", "it's odd.txt"],
        "failed": ["b.txt"],
        "left": 1,
    }
    files = repo.files(branch := result["changes"]["branch"])
    assert (files["a.txt"], files["b.txt"]) == ("one\nmigrated", "two")
    assert any("/failed/" in ref for ref in repo.refs())
    lab.wfe("prune", result["runId"])
    assert set(repo.refs()) == {"refs/heads/main", f"refs/heads/{branch}"}


@pytest.mark.parametrize("place", ["url", "clone"])
def test_a_dry_run_runs_commands_on_a_copy_that_it_throws_away(lab, repo, place):
    refs, options = repo.refs(), ["--dry-run", "--workspace", getattr(repo, place)]
    script = "await shell('rm a.txt'); return (await shell('git ls-files *.txt')).stdout"

    assert json.loads(lab.run(script, "--json", *options).stdout)["value"] == ""
    done = lab.run(script, "--json", "--allow", "write,shell", *options)

    assert json.loads(done.stdout)["value"] == "a.txt\nb.txt\n"
    assert (repo.refs(), git(repo.clone, "status", "--porcelain")) == (refs, "")
