"""Turns `--workspace` and `--branch` into a workspace, or refuses before anything is spent."""

from pathlib import Path

from workflow_engine.core.addresses import on_network, without_credentials
from workflow_engine.core.errors import invalid_argument
from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace, Workspace
from workflow_engine.machine.git import Git, GitError
from workflow_engine.workspace.probe import Probe, probing
from workflow_engine.workspace.remote import PushLimit

_WAYS_OUT = "or name a remote with --workspace URL#REF, or use --workspace none"


async def resolve_workspace(
    option: str | None,
    *,
    cwd: Path,
    fleet: bool,
    branch: str | None,
    writes: bool,
    limit: PushLimit | None = None,
) -> Workspace | None:
    if not f"{option}{branch}".isprintable():
        raise invalid_argument("--workspace and --branch cannot hold control characters")
    try:
        if option is None:
            workspace = await _repository_around(cwd)
            if workspace and fleet:
                return await _remote_at_head(workspace, branch, writes, limit)
        elif option == "none":
            workspace = None
        elif (folder := existing_folder(option, cwd)) and not _is_bare(folder):
            around = await _repository_around(folder)
            workspace = FolderWorkspace(path=str(folder), base=around.base if around else None)
        else:
            address, _, ref = option.partition("#")
            url = _url(address, cwd)
            # An embedded worker has this user's credentials, but never those in the URL.
            async with probing(url if fleet else without_credentials(url), limit) as probe:
                return await probe.pin(ref or "HEAD", branch, writes)
    except GitError as error:
        raise invalid_argument(f"the workspace could not be checked: {error}") from None
    if branch is not None:
        raise invalid_argument("--branch needs a git workspace; name one with --workspace URL")
    return workspace


async def _repository_around(folder: Path) -> FolderWorkspace | None:
    try:
        found = await Git.as_user(folder).text(
            "rev-parse", "--show-toplevel", "--revs-only", "HEAD"
        )
    except GitError as error:
        if "safe.directory" in str(error):  # There is one, but another user owns it.
            raise
        return None
    root, _, head = found.partition("\n")
    return FolderWorkspace(path=root, base=head or None)


def existing_folder(name: str, cwd: Path) -> Path | None:
    try:
        folder = (cwd / Path(name).expanduser()).resolve()
        return folder if name and folder.is_dir() else None
    except OSError, RuntimeError, ValueError:  # too long, an unknown ~user, or a null byte
        return None


def _is_bare(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("HEAD", "objects", "refs"))


def _url(address: str, cwd: Path) -> str:
    if folder := existing_folder(address, cwd):
        return str(folder)
    if on_network(address) or address.startswith("file://"):
        return address
    if ":" in address:  # Not repeated, as a malformed URL may hide a password anywhere.
        raise invalid_argument(
            "the workspace's URL is not one that can be used; write it as https://host/path, "
            "ssh://host/path, user@host:path or file:///path, without credentials"
        )
    raise invalid_argument(
        f"there is no folder {address!r}; --workspace takes a folder, a git URL or `none`"
    )


async def _remote_at_head(
    local: FolderWorkspace, branch: str | None, writes: bool, limit: PushLimit | None
) -> GitWorkspace:
    """Returns the remote of the user's repository at HEAD, if workers can fetch all of it."""
    root, head = Path(local.path), local.base
    git = Git.as_user(root)
    name = await _remote_name(git)
    if not head or not name:
        raise invalid_argument(
            f"workers cannot fetch {root}, which has no {'remote' if head else 'commits'}; "
            f"push it to a remote called origin, {_WAYS_OUT}"
        )
    if changed := await git.paths("status", "--porcelain", "--no-renames", "-unormal"):
        shown = ", ".join(repr(entry[3:]) for entry in changed[:5])
        raise invalid_argument(
            f"workers would not see the uncommitted work in {root} ({shown}); "
            f"commit and push it, {_WAYS_OUT}"
        )
    async with probing(_url(await git.text("remote", "get-url", "--", name), root), limit) as probe:
        if not await _is_pushed(git, name, probe):
            raise invalid_argument(
                f"workers would not see the unpushed commits in {root}; "
                f"run `git push {name} HEAD`, {_WAYS_OUT}"
            )
        remote = await probe.pin_at(head, branch, writes)
    return remote.model_copy(update={"local_path": local.path})


async def _remote_name(git: Git) -> str | None:
    """Returns the current branch's remote, or else origin, or else the first."""
    names = (await git.text("remote")).split()
    current = await git.ask("branch", "--show-current")
    upstream = await git.ask("config", f"branch.{current}.remote")
    return next((name for name in (upstream, "origin", *names) if name in names), None)


async def _is_pushed(git: Git, name: str, probe: Probe) -> bool:
    # A branch may have moved on to commits that are not here; its last known place then counts.
    known = [*probe.refs.values(), *(f"refs/remotes/{name}/{b}" for b in probe.branches)]
    revisions = "HEAD\n" + "".join(f"^{revision}\n" for revision in known)
    return not await git.text("rev-list", "-1", "--ignore-missing", "--stdin", stdin=revisions)
