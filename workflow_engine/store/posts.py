"""The posts that runs have due for their webhooks."""

import msgspec

from workflow_engine.core.options import WebhookEvent
from workflow_engine.store import codec
from workflow_engine.store.link import Link


class Post(codec.Record, kw_only=True):
    run_id: str
    webhook: str
    event: WebhookEvent
    position: int
    """The ledger's length when it was queued, which tells one wait from another."""
    tries: int = 0


class PostStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def take(self) -> dict[bytes, Post]:
        """Returns the posts that are due, by their stored text, and keeps them from others."""
        return {
            text: codec.decode(text, Post) for text in await self._link.request("take_posts", {})
        }

    async def end(self, text: bytes, retry_seconds: int | None) -> None:
        request: dict[str, object] = {"post": text.decode()}
        if retry_seconds is not None:
            post = codec.decode(text, Post)
            next_try = msgspec.structs.replace(post, tries=post.tries + 1)
            request |= {"nextTry": codec.as_text(next_try), "waitMs": retry_seconds * 1000}
        await self._link.request("end_post", request)
