"""The rules that keep one pull request for a branch, on any kind of forge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from workflow_engine.core.forges import PullRequest
from workflow_engine.workspace.forges.api import ForgeApi, ForgeError

_INVALID = (400, 409, 422)
DUPLICATE_MARK = "<!-- wfe:duplicate -->"


class Forge(ABC):
    """One repository on a forge. A subclass has the routes of one kind of forge."""

    def __init__(self, api: ForgeApi, repository: dict[str, Any]) -> None:
        self._api = api
        self._repository = repository
        self._default_branch: str = repository["default_branch"]

    @classmethod
    async def load(cls, api: ForgeApi, path: str) -> Self:
        return cls(api, await api.request("GET", cls._route_of(path)))

    async def target_for(self, ref: str | None) -> str:
        """Returns `ref` if it names a branch, and otherwise the default branch."""
        name = (ref or "").removeprefix("refs/heads/")
        return name if name and await self._tip(name) else self._default_branch

    async def check_token(self) -> None:
        """Refuses a token that may not open pull requests.

        Not every token can be asked for its rights. So this asks for a pull request from a branch
        to itself, which is invalid for a good token and forbidden for a weak one.
        """
        try:
            await self._create(self._default_branch, self._default_branch, "wfe: token check", "")
        except ForgeError as error:
            if error.status not in _INVALID:
                raise
            if "must be a collaborator" in str(error):  # GitHub calls this invalid too.
                raise self._api.weak_token(str(error)) from None

    async def state_of(self, branch: str) -> PullRequest | None:
        """Returns the branch's open pull request, or else its newest, if it has had any."""
        found = [each for each in await self._list(branch) if DUPLICATE_MARK not in each.body]
        still_open = [each for each in found if each.state == "open"]
        if still_open:
            return min(still_open, key=lambda each: each.number)
        return max(found, key=lambda each: each.number, default=None)

    async def propose(
        self, branch: str, target: str, title: str, describe: Callable[[str], str]
    ) -> PullRequest:
        """Opens or updates the branch's pull request. One that was closed is returned as it is.

        `describe` turns the old body into the new one.
        """
        found = await self.state_of(branch)
        if found is None or await self._has_moved_on(branch, found):
            found = await self._open(branch, target, title, describe(""))
        if found.state == "open" and (body := describe(found.body)) != found.body:
            await self._edit(found.number, body)
        return found

    async def _has_moved_on(self, branch: str, last: PullRequest) -> bool:
        return last.state == "merged" and await self._tip(branch) not in (last.head, None)

    async def _open(self, branch: str, target: str, title: str, body: str) -> PullRequest:
        try:
            created = await self._create(branch, target, title, body)
        except ForgeError as error:
            # Another machine, or a try whose answer was lost, may have just opened it.
            found = await self.state_of(branch) if error.status in _INVALID else None
            if found and found.state == "open":
                return found
            raise
        # A forge's own check for duplicates can let two through that arrive together.
        first = await self.state_of(branch)
        if first and first.state == "open" and first.number < created.number:
            await self._edit(created.number, f"{DUPLICATE_MARK}\nSee {first.url}", close=True)
            return first
        return created

    async def _tip(self, branch: str) -> str | None:
        try:
            return await self._branch_commit(branch)
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    @staticmethod
    @abstractmethod
    def _route_of(path: str) -> str: ...

    @abstractmethod
    async def _branch_commit(self, branch: str) -> str: ...

    @abstractmethod
    async def _list(self, branch: str) -> list[PullRequest]:
        """Returns at least the branch's open pull requests, or else its newest, but no fork's."""

    @abstractmethod
    async def _create(self, branch: str, target: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    async def _edit(self, number: int, body: str, *, close: bool = False) -> None: ...
