"""The sandbox as a run meets it: its rights, its refusals and the size of a command's output."""

import json
import sys

import pytest

from tests.support.lab import CACHE, META
from tests.support.repositories import git
from workflow_engine import WorkflowError
from workflow_engine.core.workers import Capabilities

SHELL = ["--allow", "shell", "--workspace", "none"]


def test_each_stream_is_whole_up_to_the_limit_and_past_it_the_call_fails(lab):
    numbers = "".join(f"{number}\n" for number in range(1, 400_001))
    lab.env["WFE_MAX_VALUE_BYTES"] = str(len(numbers))
    script = """
        const {stdout, stderr} = await shell('seq 1 400000; seq 1 400000 >&2')
        return [stdout.length, stderr.length, await shell('seq 1 400001')]"""

    done = lab.run(script, *SHELL)

    assert json.loads(done.stdout) == [len(numbers), len(numbers), None]
    assert f"printed more than {len(numbers):,} bytes" in done.stderr


def test_with_no_sandbox_shell_is_refused_and_host_is_not(lab, foreign_sandbox):
    lab.env["WFE_SANDBOX"] = foreign_sandbox
    script = "return (await shell('echo ran')).stdout"

    refused = lab.run(script, *SHELL)

    assert refused.returncode == 2
    assert "needs a sandbox" in refused.stderr and "--allow host" in refused.stderr
    assert lab.run(script, "--allow", "host", "--workspace", "none").stdout.strip() == "ran"


async def test_a_fleet_with_no_sandbox_refuses_shell_before_the_run(fleet, engine, foreign_sandbox):
    fleet.add_worker(WFE_ALLOW="host", WFE_SANDBOX=foreign_sandbox)

    with pytest.raises(WorkflowError, match="on the workers, --allow shell needs a sandbox"):
        await engine.start("await shell('true')", meta=META, allow=["shell"])


def test_a_run_with_no_commands_installs_no_sandbox(lab):
    assert lab.run("return 1").returncode == 0  # so that Redis is installed
    cache = lab.folder / "cache"
    (cache / "wfe/programs").mkdir(parents=True)
    for redis in (CACHE / "wfe/programs").glob("redis*"):
        (cache / "wfe/programs" / redis.name).symlink_to(redis)
    lab.env["XDG_CACHE_HOME"] = str(cache)

    assert lab.run("return 1").returncode == 0
    assert not list(cache.glob("wfe/programs/bubblewrap*"))


@pytest.mark.linux
@pytest.mark.parametrize("adapter", ["bubblewrap", "landlock"])
def test_git_works_in_a_checkout_and_only_landlock_warns_of_a_folder(lab, adapter):
    lab.env["WFE_SANDBOX"] = adapter
    project = lab.write("project/a.txt", "a\n").parent
    git(project, "init", "--initial-branch=main")
    git(project, "add", "-A")
    git(project, "commit", "-m", "first")
    command = "echo b > a.txt; git status -s; git diff --stat | wc -l; git log --format=%s"
    script = f"return (await shell('{command}; cat ../index ../../../mirror/HEAD')).stdout"

    checkout = lab.run(script, "--allow", "shell", "--workspace", f"{project}#main")
    folder = lab.run("await shell('true')", "--allow", "shell", "--workspace", project)

    assert checkout.stdout.split() == ["M", "a.txt", "2", "first"]
    assert "cannot protect" not in checkout.stderr
    assert ("cannot protect" in folder.stderr) == (adapter == "landlock")


@pytest.mark.linux
def test_landlock_hides_a_real_workers_environment_even_from_root(lab):
    lab.env["WFE_SANDBOX"] = "landlock"
    script = "return (await shell('grep -ac MOCK_KEY /proc/$PPID/environ'))"

    # /proc shows the environment that a process was started with, which a fork does not set.
    on_host = lab.run(script, "--allow", "host", "--workspace", "none", is_cold=True)
    sandboxed = lab.run(script, *SHELL, is_cold=True)

    assert json.loads(on_host.stdout)["stdout"] == "1\n"
    assert "Permission denied" in json.loads(sandboxed.stdout)["stderr"]


def test_an_offer_that_says_nothing_of_a_sandbox_can_be_read():
    old = {"providers": {}, "models": {}, "provider": "model", "allow": [], "workspaces": []}

    assert Capabilities.model_validate(old).sandbox_fault is None


@pytest.fixture
def foreign_sandbox():
    return "landlock" if sys.platform == "darwin" else "sandbox-exec"
