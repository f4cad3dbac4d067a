"""The nightly migration example, with `sed` for its subagents."""

from pathlib import Path

from tests.support.repositories import Repository

EXAMPLE = Path(__file__).parents[3] / "examples/nightly-migration"
SAMPLE = {path.name: path.read_text() for path in (EXAMPLE / "sample").glob("*.py")}
TO_MIGRATE = sorted(SAMPLE.keys() - {"test_sample.py"})
BRANCH = "wfe/schedule/utc"

# A second edit of a file would import UTC twice.
_EDIT = "sed -i.old -e 's/utcnow()/now(UTC)/' -e '1s/import/import UTC,/' $f && rm $f.old"


def sample_repository(folder):
    return Repository.create(folder, SAMPLE)


def worker_settings(repository, first="true"):
    """Each subagent runs the shell command `first`, and then edits its file, `$f`."""
    return f"""
        provider = "sed"
        allow = ["write", "shell"]
        workspaces = ["{repository.remote}"]
        [providers.sed]
        kind = "command"
        command = ["sh", "-c", '''f=$WORKFLOW_LABEL; {first}; {_EDIT} ''']
    """


def add_schedule(lab, repository, *when):
    """From the user's clone, so with the default workspace and branch."""
    script = ["migrate", "--args-file", EXAMPLE / "args.json"]
    words = ["schedule", "add", "utc", *script, *when, "--allow", "write,shell"]
    added = lab.json(*words, cwd=repository.clone)
    assert (added.get("workspace"), added.get("branch")) == (f"{repository.url}#main", BRANCH), (
        added
    )
