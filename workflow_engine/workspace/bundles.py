"""Packs one commit as a git bundle, and unpacks a series of them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from workflow_engine.machine.git import Git

_PACK_START = b"PACK\0\0\0\2"  # Its count of objects follows, in four bytes.


class BundleStore(Protocol):
    """Where one run's bundles are kept. It also finds those of the runs that it resumes."""

    async def save(self, commit: str, bundle: bytes, ref: str | None = None) -> None:
        """Keeps a bundle. With `ref`, the commit is also to be pushed under that name."""

    async def load(self, commit: str) -> bytes | None: ...

    async def unpushed_refs(self, pushed: Collection[str] = ()) -> dict[str, str]:
        """Forgets the refs that have been `pushed`, and returns the commit of each other one."""


@dataclass(frozen=True)
class Bundle:
    commit: str
    parents: list[str]
    pack: bytes
    """The objects that the commit has and its parents do not."""

    @classmethod
    async def create(cls, git: Git, commit: str) -> Self:
        parents = (await git.text("rev-parse", f"{commit}^@")).split()
        wanted = "".join(f"^{parent}\n" for parent in parents) + f"{commit}\n"
        packed = await git.run(
            "pack-objects", "--revs", "--thin", "--stdout", stdin=wanted.encode()
        )
        return cls(commit, parents, packed.stdout)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        header, _, pack = data.partition(b"\n\n")
        *lines, tip = header.decode().splitlines()
        return cls(tip.split()[0], [line[1:] for line in lines if line.startswith("-")], pack)

    def encode(self) -> bytes:
        lines = ["# v3 git bundle", f"@object-format={_hash_name(self.commit)}"]
        lines += [*(f"-{parent}" for parent in self.parents), f"{self.commit} HEAD"]
        return "\n".join(lines).encode() + b"\n\n" + self.pack


async def unpack(git: Git, bundles: Sequence[Bundle]) -> None:
    """Adds the bundles' objects to a repository. Parents must come before their children."""
    # They are joined into one pack, since a new worker may be thousands of commits behind.
    digest = hashlib.new(_hash_name(bundles[0].commit), usedforsecurity=False)
    count = sum(int.from_bytes(bundle.pack[8:12]) for bundle in bundles)
    objects = b"".join(bundle.pack[12 : -digest.digest_size] for bundle in bundles)
    pack = _PACK_START + count.to_bytes(4) + objects
    digest.update(pack)
    await git.run("unpack-objects", "-q", stdin=pack + digest.digest())


def _hash_name(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"
