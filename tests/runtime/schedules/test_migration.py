import subprocess
import sys

import pytest

from tests.runtime.schedules import migration
from tests.runtime.schedules.history import YEARLY, fires_of, result_of
from tests.support.lab import clean_environment
from tests.support.nodes import redis_program
from tests.support.repositories import git


async def test_a_failed_check_leaves_the_branch_and_a_merged_one_starts_afresh(
    fleet, engine, schedules, tmp_path
):
    repository, sabotage = migration.sample_repository(tmp_path / "git"), tmp_path / "sabotage"
    fleet.add_worker(
        settings=migration.worker_settings(repository, f"[ -e {sabotage} ] && echo 1/0 >> $f")
    )
    migration.add_schedule(fleet.lab, repository, "--cron", YEARLY)
    first = await result_of(engine, await schedules.trigger("utc"))
    assert (len(first.value["migrated"]), first.value["left"]) == (2, 3)

    sabotage.touch()
    await schedules.trigger("utc")
    [failed] = await fires_of(schedules, "utc", "failed")
    assert "no file could be migrated" in failed.reason
    assert repository.refs()[f"refs/heads/{migration.BRANCH}"] == first.changes.commit

    sabotage.unlink()
    git(repository.clone, "pull", "origin", migration.BRANCH)
    merged = repository.push({"upstream.txt": "new"})
    third = await result_of(engine, await schedules.trigger("utc"))
    assert third.value["left"] == 1
    assert git(repository.remote, "rev-parse", f"{migration.BRANCH}~2") == merged


@pytest.mark.linux
@pytest.mark.timeout(240)
@pytest.mark.long
def test_three_hosts_change_every_file_once_though_one_is_cut_off(tmp_path):
    redis_program()  # installs it, while there is a network
    alone = "unshare --map-root-user --net --pid --mount-proc --kill-child"
    done = subprocess.run(
        [*alone.split(), sys.executable, "-m", "tests.runtime.schedules.partition", tmp_path],
        cwd=migration.EXAMPLE.parents[1],
        env=clean_environment() | {"XDG_CONFIG_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ok: " in done.stdout
