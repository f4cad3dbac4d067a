"""The routes and fields of each kind of forge."""

from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import count
from typing import Any
from urllib.parse import quote

from workflow_engine.core.forges import PullRequest, PullRequestState
from workflow_engine.workspace.forges.forge import DUPLICATE_MARK, Forge


class GitHub(Forge):
    @staticmethod
    def _route_of(path: str) -> str:
        return f"repos/{quote(path)}"

    async def _request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        route = self._route_of(self._repository["full_name"])  # It may have been renamed.
        return await self._api.request(method, f"{route}/{path}", body, **query)

    async def _branch_commit(self, branch: str) -> str:
        return str((await self._request("GET", f"branches/{quote(branch)}"))["commit"]["sha"])

    async def _list(self, branch: str) -> list[PullRequest]:
        head = f"{self._repository['owner']['login']}:{branch}"
        found = await self._request("GET", "pulls", head=head, state="all", per_page=100)
        return [self._parse(each) for each in found if self._is_own(each)]

    async def _create(self, branch: str, target: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": target, "title": title, "body": body}
        return self._parse(await self._request("POST", "pulls", fields))

    async def _edit(self, number: int, body: str, *, close: bool = False) -> None:
        fields = {"body": body} | ({"state": "closed"} if close else {})
        await self._request("PATCH", f"pulls/{number}", fields)

    def _is_own(self, pull: dict[str, Any]) -> bool:
        return bool((pull["head"]["repo"] or {}).get("id") == self._repository["id"])

    @staticmethod
    def _parse(pull: dict[str, Any]) -> PullRequest:
        state: PullRequestState = "merged" if pull["merged_at"] else pull["state"]
        head, body = pull["head"]["sha"], pull["body"] or ""
        return PullRequest(pull["number"], pull["html_url"], state, head, body)


class Gitea(GitHub):
    """Gitea's API follows GitHub's, but cannot list the pull requests of one branch."""

    async def check_token(self) -> None:
        if not self._repository["permissions"]["push"]:
            raise self._api.weak_token(f"the token may only read {self._repository['full_name']}")
        await super().check_token()

    async def _branch_commit(self, branch: str) -> str:
        return str((await self._request("GET", f"branches/{quote(branch)}"))["commit"]["id"])

    async def _list(self, branch: str) -> list[PullRequest]:
        if still_open := [each async for each in self._scan(branch, "open")]:
            return still_open
        # This asks for all, or it would miss one that has been opened since the first scan.
        async for newest in self._scan(branch, "all"):
            if DUPLICATE_MARK not in newest.body:
                return [await self._with_merged_head(newest)]
        return []

    async def _scan(self, branch: str, state: str) -> AsyncIterator[PullRequest]:
        """Yields the branch's pull requests, newest first."""
        for page in count(1):
            if not (pulls := await self._request("GET", "pulls", state=state, page=page, limit=50)):
                return
            for pull in pulls:
                # The label keeps the name of a branch that has been deleted, and `ref` does not.
                if pull and pull["head"]["label"] == branch and self._is_own(pull):
                    yield self._parse(pull)

    async def _with_merged_head(self, pull: PullRequest) -> PullRequest:
        """Gitea can report the branch's present tip as the head of a merged pull request."""
        if pull.state != "merged":
            return pull
        [ref] = await self._request("GET", f"git/refs/pull/{pull.number}/head")
        return replace(pull, head=ref["object"]["sha"])


class GitLab(Forge):
    @staticmethod
    def _route_of(path: str) -> str:
        return f"projects/{quote(path, safe='')}"

    async def _request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        route = f"projects/{self._repository['id']}"
        return await self._api.request(method, f"{route}/{path}", body, **query)

    async def _branch_commit(self, branch: str) -> str:
        found = await self._request("GET", f"repository/branches/{quote(branch, safe='')}")
        return str(found["commit"]["id"])

    async def _list(self, branch: str) -> list[PullRequest]:
        query = {"source_branch": branch, "state": "all", "per_page": 100}
        found = await self._request("GET", "merge_requests", None, **query)
        own = self._repository["id"]
        return [self._parse(each) for each in found if each["source_project_id"] == own]

    async def _create(self, branch: str, target: str, title: str, body: str) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": target, "title": title}
        fields["description"] = body
        return self._parse(await self._request("POST", "merge_requests", fields))

    async def _edit(self, number: int, body: str, *, close: bool = False) -> None:
        fields = {"description": body} | ({"state_event": "close"} if close else {})
        await self._request("PUT", f"merge_requests/{number}", fields)

    @staticmethod
    def _parse(merge: dict[str, Any]) -> PullRequest:
        # The other states are `opened`, and `locked` while it is being merged.
        has_ended = merge["state"] in ("merged", "closed")
        state: PullRequestState = merge["state"] if has_ended else "open"
        body = merge["description"] or ""
        return PullRequest(merge["iid"], merge["web_url"], state, merge["sha"], body)
