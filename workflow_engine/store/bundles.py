"""A run's commits as git bundles, which is how they travel between workers."""

from collections.abc import Collection

from workflow_engine.store import codec
from workflow_engine.store.jobs import JobStore
from workflow_engine.store.runs import RunStore


class RunBundles:
    """Writes need no claim: a bundle counts only once a call's fenced end names its commit."""

    def __init__(self, store: JobStore | RunStore, run_id: str) -> None:
        self._link = store.link
        self._run_id = run_id

    async def save(self, commit: str, bundle: bytes, ref: str | None = None) -> None:
        data = codec.as_binary(bundle)
        request = {"runId": self._run_id, "commit": commit, "bundle": data, "ref": ref}
        await self._link.call_with_retry("save_bundle", request)

    async def load(self, commit: str) -> bytes | None:
        request = {"runId": self._run_id, "commit": commit}
        bundle: bytes | None = await self._link.call_with_retry("read_bundle", request)
        return bundle

    async def unpushed_refs(self, pushed: Collection[str] = ()) -> dict[str, str]:
        request = {"runId": self._run_id, "pushed": list(pushed)}
        return codec.as_dict(await self._link.call_with_retry("unpushed_refs", request))
