"""The read-only git tools. They take named arguments, so no option of the model's reaches git."""

from pydantic import Field

from workflow_engine.machine.git import Git
from workflow_engine.tools.access import ToolKind
from workflow_engine.tools.bounds import ToolError
from workflow_engine.tools.text_files import as_text
from workflow_engine.tools.tool import ToolContext, WorkspaceTool

# Each of these overrides a setting that would start a program or look outside the workspace.
_DIFF = (
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--ignore-submodules=dirty",
    "--submodule=short",
    "--relative",
)
_SHOW = ("show", "--diff-merges=first-parent", "--no-follow")


class _History(WorkspaceTool):
    needs = ToolKind.HISTORY

    path: str = "."

    async def _pathspec(self, context: ToolContext) -> str:
        return f":(literal){context.guard.name(await context.guard.admit(self.path))}"


class _Changes(_History):
    stat: bool = False

    async def _changes(self, context: ToolContext, git: Git, *command: str) -> str:
        """Returns what `command` prints, without the files that are off limits."""
        pathspec = await self._pathspec(context)
        names = await git.paths(*command, *_DIFF, "--name-only", "--no-renames", "--", pathspec)
        hidden = set(names).difference(await context.guard.visible(names, are_files=True))
        excluded = (f":(exclude,literal){name}" for name in hidden)
        form = "--stat=200" if self.stat else "--patch"
        return (
            await _output(git, *command, *_DIFF, form, "--", pathspec, *excluded) or "No changes."
        )


class GitDiff(_Changes):
    """Diff the working files against a commit, or a range A..B or A...B."""

    name = "git_diff"

    revision: str = "HEAD"

    async def run(self, context: ToolContext) -> str:
        git = await (await context.guard.repository()).without_filters()
        return await self._changes(context, git, "diff", await _commits(git, self.revision))


class GitShow(_Changes):
    """Show a commit, or a file as COMMIT:PATH."""

    name = "git_show"

    revision: str = "HEAD"

    async def run(self, context: ToolContext) -> str:
        git = await context.guard.repository()
        revision, _, file = self.revision.partition(":")
        commit = await _commit(git, revision)
        if file:
            name = context.guard.name(await context.guard.admit_from_history(file))
            return await _output(git, "cat-file", "blob", f"{commit}:./{name}")
        message = await _output(git, "show", "--no-patch", "--no-color", "--format=medium", commit)
        return f"{message}\n{await self._changes(context, git, *_SHOW, '--format=', commit)}"


class GitLog(_History):
    """List commits from a revision, or in a range A..B."""

    name = "git_log"

    revision: str = "HEAD"
    limit: int = Field(30, ge=1, le=500)

    async def run(self, context: ToolContext) -> str:
        git = await context.guard.repository()
        options = ("--no-color", "--no-follow", "--format=%h %as %an: %s", f"-{self.limit}")
        commits = await _commits(git, self.revision)
        pathspec = await self._pathspec(context)
        return await _output(git, "log", *options, commits, "--", pathspec) or "No commits."


async def _commits(git: Git, revision: str) -> str:
    dots = "..." if "..." in revision else ".."
    return dots.join([await _commit(git, end or "HEAD") for end in revision.split(dots, 1)])


async def _commit(git: Git, revision: str) -> str:
    """Resolves a revision to a commit. A blob or a tree would show files under other names."""
    commit = await git.ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if not (commit and commit.isalnum()):
        raise ToolError(f"{revision!r} is not a commit")
    return commit


async def _output(git: Git, *args: str) -> str:
    return as_text((await git.run(*args, may_cut=True)).stdout)
