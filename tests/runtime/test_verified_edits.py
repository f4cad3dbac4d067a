"""An edit lands only once its check has passed, and a conflict goes back to its agent."""

import asyncio
import json

import pytest

from tests.support import mock_model
from tests.support.fleet import Fleet
from tests.support.lab import META, Lab
from tests.support.repositories import Repository, git, write
from tests.support.scripted_model import scripted_model
from tests.support.waiting import event_of, events_of, until
from tests.workspace.workers import Worker
from workflow_engine.core.workspaces import GitWorkspace

pytestmark = pytest.mark.slow

GRANTS = {"WFE_ALLOW": "write,shell", "WFE_WORKSPACES": "*"}
# An agent that cannot save turns. It runs its prompt's first line, and its second when asked again.
TWO_LINES = """prompt=$(cat); case $prompt in *"answered:"*) line=2 ;; *) line=1 ;; esac
    eval "$(printf '%s\\n' "$prompt" | sed -n ${line}p)" """
AGENT = f'\n[providers.lines]\nkind = "command"\ncommand = {json.dumps(["sh", "-c", TWO_LINES])}\n'
KEEP_BOTH = "sed -i '/^[<=>]\\{7\\}/d'"


def migrating_model(request, prompt):
    """Files ending in 3 are right at the second try, and those ending in 7 never are."""
    name, last = prompt.split()[1], request["messages"][-1]
    if last["role"] == "tool":
        return {"role": "assistant", "content": "done"}
    told = json.dumps(last["content"])
    if "fresh checkout" in told or "conflict" in told:
        command = f"{KEEP_BOTH} CHANGELOG"
    elif f"{name} is wrong" in told:
        command = f"echo echo {'bad' if name[-1] == '7' else 'new'} > src/{name}"
    else:
        word = "bad" if name[-1] in "37" else "new"
        command = f"echo echo {word} > src/{name}; echo {name} >> CHANGELOG"
    return mock_model.tool_call("run_command", {"command": command}, len(request["messages"]))


@pytest.fixture
async def model_settings(monkeypatch):
    async with scripted_model(monkeypatch, migrating_model) as settings:
        yield settings


@pytest.fixture
def fleet(tmp_path, model_settings):
    with Fleet(tmp_path, model_settings + AGENT) as fleet:
        yield fleet


@pytest.mark.long
@pytest.mark.timeout(600)
async def test_fifty_files_migrate_while_every_call_adds_to_one_changelog(fleet, engine, tmp_path):
    names = [f"f{number}" for number in range(50)]
    tests = """touch tested; for name; do
        sh src/$name | grep -qx 'old\\|new' || { echo $name is wrong; exit 1; }; done"""
    files = {f"src/{name}": "echo old\n" for name in names}
    repo = Repository.create(tmp_path / "repo", {**files, "CHANGELOG": "", "test.sh": tests})
    pushes = repo.count_pushes()
    for worker in [fleet.new_worker("--concurrency", 2, **GRANTS).spawn() for _ in range(2)]:
        worker.ready()
    script = """return await parallel(args.map(name => () =>
        agent(`Migrate ${name}`, {verify: `sh test.sh ${name}`, attempts: 2, throws: true})
            .catch(error => error.kind)))"""

    run = await engine.start(
        script, meta=META, args=names, workspace=repo.url, allow=["write", "shell"]
    )
    result = await run.result()

    good, branch = [name for name in names if name[-1] != "7"], result.changes.branch
    assert result.value == ["done" if name in good else "verify" for name in names]
    assert set(result.changes.files) == {"CHANGELOG", *(f"src/{name}" for name in good)}
    assert sorted(repo.files(branch)["CHANGELOG"].split()) == sorted(good)
    assert not git(repo.remote, "log", "-Gbad|<<<<|====|>>>>", f"main..{branch}")
    git(repo.clone, "pull", "origin", branch)
    check = await asyncio.create_subprocess_exec("sh", "test.sh", *names, cwd=repo.clone)
    assert await check.wait() == 0
    ends = await events_of(run, "agent-end")
    assert len({end.worker for end in ends}) == 2
    for end in (end for end in ends if end.outcome == "failed"):
        assert git(repo.remote, "show", f"{end.error.split()[-1]}:src/f{end.seq - 1}") == "echo bad"
    assert pushes() == 3  # two for the check at the start


async def test_another_worker_goes_on_from_the_middle_of_a_conflict(
    fleet, engine, tmp_path, monkeypatch
):
    repo = Repository.create(tmp_path / "repo", {"CHANGELOG": "", "src/f0": "", "src/f1": ""})
    doomed, first_requests = [fleet.add_worker(**GRANTS)], []

    def model(request, prompt):
        if not any(message["role"] == "assistant" for message in request["messages"]):
            first_requests.append(prompt)
        if doomed and "conflict" in json.dumps(request["messages"][-1]):
            doomed.pop().kill()
        return migrating_model(request, prompt)

    monkeypatch.setattr(mock_model, "message_for", model)
    monkeypatch.setitem(mock_model.STATS, "peak", 0)
    script = "return await parallel([0, 1].map(i => () => agent(`Migrate f${i} [[gather 2]]`)))"
    run = await engine.start(script, meta=META, workspace=repo.url, allow=["write", "shell"])
    await until(lambda: not doomed)
    fleet.add_worker(**GRANTS, WFE_HOME=str(tmp_path / "another machine"))

    result = await run.result()
    assert result.value == ["done", "done"] and len(first_requests) == 2
    assert result.changes.files == ["CHANGELOG", "src/f0", "src/f1"]
    assert sorted(repo.files(result.changes.branch)["CHANGELOG"].split()) == ["f0", "f1"]


async def test_a_resolved_conflict_is_checked_again_and_a_command_runs_again(
    fleet, engine, gates, tmp_path
):
    repo = Repository.create(tmp_path / "repo", {"log": "0\n"})
    fleet.add_worker(WFE_ALLOW="write,shell,host", WFE_WORKSPACES="*")
    script = """
        const late = name => `echo ${name} >> log; (${gate(name).replace('\\n', ';')})`
        const kind = error => error.kind
        return await Promise.all([
            agent(late('first')),
            agent(`${late('resolves')}\\n${args} log`, {verify: 'grep resolves log'}),
            agent(`${late('breaks')}\\necho > log`, {verify: 'grep breaks log', throws: true})
                .catch(kind),
            agent(`${late('ignores')}\\ntrue`, {throws: true}).catch(kind),
            shell(`${late('command')}; grep -c first log; true`).then(done => done.stdout),
            shell('echo broken >> log; exit 1').then(done => done.exitCode)])"""
    options = {"workspace": repo.url, "allow": ["write", "host"], "subagent_provider": "lines"}
    run = await engine.start(gates.prelude + script, meta=META, args=KEEP_BOTH, **options)
    await gates.reached("first", "resolves", "breaks", "ignores", "command")
    gates.open("first")
    await event_of(run, "agent-end", seq=1)
    gates.open()

    result = await run.result()
    assert result.value == ["first", "", "verify", "conflict", "command\n1\n", 1]
    lines = repo.files(result.changes.branch)["log"].split()
    assert sorted(lines) == ["0", "command", "first", "resolves"]
    kept = (await event_of(run, "agent-end", seq=4)).error.split()[-1]
    assert repo.files(kept)["log"] == "0\nignores"
    workspace = GitWorkspace(url=repo.url, base=repo.refs()["refs/heads/main"], writable=True)
    await Worker(workspace, tmp_path / "pruner", run.id).delete_attempts()
    assert repo.refs().keys() == {"refs/heads/main", f"refs/heads/{result.changes.branch}"}


@pytest.mark.parametrize("is_repository", [True, False])
def test_in_a_folder_only_a_verified_patch_is_applied(is_repository, tmp_path):
    folder = tmp_path / "clone"
    if is_repository:
        Repository.create(tmp_path, {"log": "committed\n"})
    write(folder, {"log": "0\n", "untracked": "mine", ".env": "secret"})
    script = """
        const kind = error => error.kind
        const add = (name, again, verify) =>
            agent(`echo ${name} >> log\\n${again}`, {verify, throws: true}).catch(kind)
        const check = 'touch junk; test -e untracked && test ! -e .env'
        return await Promise.all([add('a', args + ' log', check), add('b', args + ' log', check),
            add('bad', 'true', '! grep bad log'),
            agent('echo x > wfe.toml', {verify: 'true', throws: true}).catch(kind)])"""
    lab = Lab(tmp_path / "lab", 'provider = "lines"' + AGENT)
    options = ("--allow", "write,shell", "--workspace", folder, "--args", json.dumps(KEEP_BOTH))

    result = json.loads(lab.run(script, *options, "--json").stdout)

    assert result["value"] == ["", "", "verify", "refused"]
    assert sorted((folder / "log").read_text().split()) == ["0", "a", "b"]
    assert {path.name for path in folder.iterdir()} - {".git"} == {"log", "untracked", ".env"}
    source, ref = lab.wfe("show", result["runId"], 3).stdout.partition("git fetch ")[2].split()[:2]
    assert "bad" in git(source, "show", f"{ref}:log")
