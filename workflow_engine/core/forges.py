"""Pull requests, and the `[forges.*]` tables of wfe.toml for the hosts that keep them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from workflow_engine.core.models import NonEmpty, SettingsTable


class ForgeTable(SettingsTable):
    kind: Literal["github", "gitlab", "gitea"]
    api_url: Annotated[str, Field(pattern=r"^https?://[^/\s]")]
    token_env: NonEmpty


PUBLIC_FORGES = {
    "github.com": {"kind": "github", "api_url": "https://api.github.com", "token_env": "GH_TOKEN"},
    "gitlab.com": {
        "kind": "gitlab",
        "api_url": "https://gitlab.com/api/v4",
        "token_env": "GITLAB_TOKEN",
    },
}
"""The tables that need not be written."""

PullRequestState = Literal["open", "merged", "closed"]
"""It is `merged` whatever the method was, and `closed` only if it was not merged."""


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: PullRequestState
    head: str
    """Its last commit. Once it is merged, this is the commit of its branch that was merged."""
    body: str
