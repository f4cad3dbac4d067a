"""Real git repositories for tests, made without the machine's own git settings."""

import os
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Files = Mapping[str, str | bytes | None]
"""Contents by path. None deletes."""

_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def git(folder: Path, *args: str) -> str:
    done = subprocess.run(["git", *args], cwd=folder, env=_ENVIRONMENT, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


def write(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(content))


@dataclass(frozen=True)
class Repository:
    """A bare remote, and a user's clone of it on the branch main."""

    remote: Path
    clone: Path

    @classmethod
    def create(cls, folder: Path, files: Files, *init_options: str) -> Repository:
        repository = cls(folder / "remote.git", folder / "clone")
        folder.mkdir(parents=True, exist_ok=True)
        init = ("init", "--template=", "--initial-branch=main", *init_options)
        git(folder, *init, "--bare", "remote.git")
        git(folder, *init, "clone")
        git(repository.clone, "remote", "add", "origin", repository.url)
        if files:
            repository.push(files)
        return repository

    @property
    def url(self) -> str:
        return f"file://{self.remote}"

    def commit(self, files: Files) -> str:
        write(self.clone, files)
        git(self.clone, "add", "--all")
        git(self.clone, "commit", "--quiet", "--allow-empty", "--message=Change files")
        return git(self.clone, "rev-parse", "HEAD")

    def push(self, files: Files, branch: str = "main") -> str:
        commit = self.commit(files)
        git(self.clone, "push", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    def refs(self) -> dict[str, str]:
        """The remote's refs, and the commit of each."""
        lines = git(self.remote, "for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return dict(line.split() for line in lines)

    def files(self, revision: str) -> dict[str, str]:
        """The remote's files at `revision`, each without its last newline."""
        names = git(self.remote, "ls-tree", "-rz", "--name-only", revision).split("\0")[:-1]
        return {name: git(self.remote, "cat-file", "blob", f"{revision}:{name}") for name in names}

    def refuse_pushes(self, pattern: str = "refs/") -> None:
        """Makes the remote decline every ref whose name holds `pattern`."""
        write(self.remote, {"hooks/pre-receive": f"#!/bin/sh\n! grep -q '{pattern}'\n"})
        (self.remote / "hooks/pre-receive").chmod(0o755)

    def count_pushes(self) -> Callable[[], int]:
        """Returns a function that says how many pushes the remote has taken since."""
        write(self.remote, {"hooks/post-receive": "#!/bin/sh\necho >> pushes\n", "pushes": ""})
        (self.remote / "hooks/post-receive").chmod(0o755)
        return lambda: len((self.remote / "pushes").read_text())
