"""Unfinished edits travel between machines as patches."""

from tests.support.repositories import write
from tests.workspace.workers import CALL, sh


async def test_checkpoints_rebuild_the_files_on_another_machine(worker, other):
    steps = [
        "printf '\\0\\1' > binary; chmod +x a.txt; echo 'trailing ' > 'odd *name'",
        "rm b.txt; mkdir b.txt; echo inner > b.txt/inner; ln -s a.txt link",
        "rm -r b.txt; ln -s /tmp b.txt; git init -q nested; echo new > nested/file",
    ]
    async with worker.open(CALL, None, writes=True) as first:
        patches = []
        for step in steps:
            sh(first.folder, step)
            patches.append(await first.checkpoint(None))
        assert await first.checkpoint(None) is None
        assert (first.folder / "nested/.git").is_dir()
        original = await first.commit()
    async with other.open(CALL, None, writes=True) as second:
        await second.restore(patches)
        assert await second.checkpoint(None) is None
        copy = await second.commit()
        tree = sh(second.folder, f"git rev-parse {copy.commit}^{{tree}}")
    assert tree == sh(first.folder, f"git rev-parse {original.commit}^{{tree}}")


async def test_named_paths_are_the_only_ones_looked_at(worker, other):
    async with worker.open(CALL, None, writes=True) as first:
        sh(first.folder, "ln -s a.txt link")
        write(first.folder, {"a.txt": "edited", "b.txt": None, "d/new": "new", "unnamed": "x"})
        named = ["link", "./d/../b.txt", str(first.folder / "d/new"), "../outside", "d", "\0", "no"]
        patch = await first.checkpoint(named)
        assert await first.checkpoint(named) is None
    async with other.open(CALL, None, writes=True) as second:
        await second.restore([patch])
        assert sh(second.folder, "ls; cat link d/new") == "a.txt\nd\nlink\neditednew"


async def test_a_shared_checkout_has_no_checkpoints(worker):
    async with worker.open(CALL, None, writes=False) as work_dir:
        assert await work_dir.checkpoint(None) is None
