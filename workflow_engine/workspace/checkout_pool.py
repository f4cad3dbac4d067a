"""Lends a mirror's checkouts: one to each call that may write, one to all readers of a commit."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from itertools import chain, count

from workflow_engine.machine.locks import lock, lock_if_free
from workflow_engine.workspace.checkout import Checkout
from workflow_engine.workspace.mirror import Mirror


def checkouts(mirror: Mirror) -> list[Checkout]:
    return [Checkout(mirror, int(path.stem)) for path in mirror.home.glob("checkouts/*.lock")]


@asynccontextmanager
async def private_checkout(mirror: Mirror, run_id: str) -> AsyncIterator[Checkout]:
    # The run's own come first, as they hold its build output. Then the lowest number, so that
    # a few stay warm and the rest fall idle.
    own = sorted(each.number for each in checkouts(mirror) if each.was_written_by(run_id))
    for number in chain(own, count()):
        checkout = Checkout(mirror, number)
        with lock_if_free(checkout.lock) as held:
            if held:
                checkout.lock.touch()
                yield checkout
                return


@asynccontextmanager
async def shared_checkout(mirror: Mirror, commit: str, run_id: str) -> AsyncIterator[Checkout]:
    with ExitStack() as holding:
        while not (checkout := _join_readers(mirror, commit, run_id, holding)):
            # One reader prepares it while the rest wait. The commits share 16 lock files.
            async with lock(mirror.home / f"readers-{commit[0]}.lock"):
                if checkout := _join_readers(mirror, commit, run_id, holding):
                    break
                async with private_checkout(mirror, run_id) as free:
                    await free.prepare_for_reading(commit, run_id)
        yield checkout


def _join_readers(mirror: Mirror, commit: str, run_id: str, holding: ExitStack) -> Checkout | None:
    for checkout in checkouts(mirror):
        if checkout.is_readable_at(commit, run_id):
            with ExitStack() as trial:
                held = trial.enter_context(lock_if_free(checkout.lock, shared=True))
                # A writer may have come between.
                if held and checkout.is_readable_at(commit, run_id):
                    checkout.lock.touch()
                    holding.push(trial.pop_all())
                    return checkout
    return None
