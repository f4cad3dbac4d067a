"""Makes the commits that leave this machine, with its user's identity and signature."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from workflow_engine.machine.git import AUTHOR_EMAIL, AUTHOR_NAME, Git, GitError

_MAX_SIGNING_SECONDS = 60


async def make_commit(repository: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """Commits as `git commit` would for this user, or as wfe if git does not know them."""
    git = Git.as_user(repository, GIT_DIR=str(repository))
    found = await git.paths("config", "--get-regexp", r"^(user\.(name|email)|commit\.gpgsign)$")
    # A key with no value is true.
    settings = dict(
        (entry if "\n" in entry else f"{entry}\ntrue").split("\n", 1) for entry in found
    )
    identity = {"user.name": AUTHOR_NAME, "user.email": AUTHOR_EMAIL}
    config = [f"{key}={value}" for key, value in identity.items() if not settings.get(key)]
    git = Git.as_user(repository, *config, "i18n.commitEncoding=UTF-8", GIT_DIR=str(repository))
    options = [word for parent in parents for word in ("-p", parent)]
    if settings.get("commit.gpgsign", "").lower() in ("", "false", "no", "off", "0"):
        return await git.text("commit-tree", *options, tree, stdin=message)
    try:
        async with asyncio.timeout(_MAX_SIGNING_SECONDS):
            return await git.text("commit-tree", "--gpg-sign", *options, tree, stdin=message)
    except (GitError, TimeoutError) as error:
        raise GitError(
            "commit.gpgSign is set, but git could not sign a commit; make the key usable without "
            f"a prompt, or unset that ({str(error) or 'it waited too long'})"
        ) from None
