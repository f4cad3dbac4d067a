"""Where a run's agents work, and what they changed there."""

from typing import Annotated, Literal

from pydantic import Field

from workflow_engine.core.models import JsonModel, NonEmpty, SettingsTable

Commit = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class FolderWorkspace(JsonModel):
    """A folder that agents share in place."""

    kind: Literal["folder"] = "folder"
    path: NonEmpty
    base: Commit | None = None
    """Its repository's HEAD when the run started, from which isolated calls start."""

    @property
    def address(self) -> str:
        return self.path

    @property
    def local_path(self) -> str:
        return self.path


class UpstreamConflict(JsonModel):
    """A commit that does not merge cleanly into a run's base, and so is given to an agent."""

    commit: Commit
    files: list[str]


class GitWorkspace(JsonModel):
    """A remote, of which each call gets a checkout."""

    kind: Literal["git"] = "git"
    url: NonEmpty
    """The remote's address, which never holds credentials."""
    base: Commit
    branch: str | None = None
    """The branch to fast-forward when the run completes."""
    writable: bool = False
    """Whether the run may push, which was checked when it started."""
    conflict: UpstreamConflict | None = None
    local_path: str | None = None
    """The user's own clone, if the run was started in it."""
    branches: dict[str, Commit] = {}
    """The branches that a checkout can name, such as main, as they were when the run started."""

    @property
    def address(self) -> str:
        return self.url


Workspace = Annotated[FolderWorkspace | GitWorkspace, Field(discriminator="kind")]


class WorkspaceTable(SettingsTable):
    """A `[workspace."GLOB"]` table of wfe.toml."""

    setup: str | None = None


class Landed(JsonModel):
    """A call's edits as one commit, which becomes the run's head in place of `parent`."""

    commit: Commit
    parent: Commit


class Changes(JsonModel):
    """The edits of a whole run, or of one isolated call."""

    commit: Commit
    branch: str | None = None
    """The branch that holds the edits, or None if it could not be pushed."""
    diffstat: str | None = None
    """A summary such as `2 files changed, 3 insertions(+)`."""
    fast_forwarded: str | None = None
    """The run's `--branch`, if it now holds `commit`."""
    files: list[str] | None = None
    """The paths that were added, changed or deleted."""
    pull_request: str | None = None
    """The address of its pull request's page."""
    problem: str | None = None
    """Why a branch was not moved, and where the edits are."""
