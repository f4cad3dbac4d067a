"""The clients for GitHub and GitLab, against mocks, and what all three kinds share."""

import time

import pytest

from tests.workspace.forges.mock_forges import READ_ONLY_TOKEN, TOKEN, MockGitHub, MockGitLab
from workflow_engine.core.settings import Settings
from workflow_engine.workspace.forges import ForgeError, api, connect_forge, find_forge


@pytest.fixture(params=[MockGitHub, MockGitLab])
def mock(request, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    monkeypatch.setattr(api, "FIRST_PAUSE_SECONDS", 0.001)
    with request.param() as mock:
        yield mock


def connect(mock, name="app"):
    settings = Settings(forges={"forge.example": mock.table})
    return connect_forge(f"git@forge.example:team/{name}.git", settings)


async def propose(mock, body="text"):
    async with connect(mock) as forge:
        return await forge.propose("wfe/x", "trunk", "title", lambda _: body)


async def test_a_pull_request_is_opened_updated_and_followed_after_a_merge(mock):
    mock.add("wfe/x", "a fork's", source=99)
    first = await propose(mock, "one")
    assert (await propose(mock, "two")).url == first.url
    assert [pull["body"] for pull in mock.pulls] == ["a fork's", "two"]

    mock.pulls[1]["state"] = "merged"
    merged = await propose(mock)
    assert (merged.url, merged.state, merged.head) == (first.url, "merged", "b" * 40)
    mock.branches["wfe/x"] = "c" * 40
    assert (await propose(mock, "three")).number == 3

    mock.pulls[2]["state"] = "closed"
    assert (await propose(mock)).state == "closed"
    assert [pull["body"] for pull in mock.pulls] == ["a fork's", "two", "three"]


async def test_the_target_is_a_branch_or_else_the_default(mock):
    async with connect(mock) as forge:
        targets = [await forge.target_for(ref) for ref in ("wfe/x", "v1.0", None)]
    assert targets == ["wfe/x", "trunk", "trunk"]


@pytest.mark.parametrize("mock", [MockGitHub], indirect=True)
async def test_a_renamed_repository_is_followed(mock):
    async with connect(mock, "old-name") as forge:
        assert (await forge.propose("wfe/x", "trunk", "title", str)).number == 1


async def test_only_a_token_that_may_write_passes_and_none_is_quoted(mock, monkeypatch):
    async with connect(mock) as forge:
        await forge.check_token()
    refusals = {READ_ONLY_TOKEN: "403", "a-wrong-token": "401", "": "no token", "a\nb": "character"}
    for token, cause in refusals.items():
        monkeypatch.setenv("FORGE_TOKEN", token)
        with pytest.raises(ForgeError, match=cause) as refusal:
            async with connect(mock) as forge:
                await forge.check_token()
        assert "FORGE_TOKEN" in str(refusal.value)
        assert not token or token not in str(refusal.value)
    assert not mock.pulls


async def test_passing_faults_and_a_lost_answer_leave_one_pull_request(mock):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()))}
    mock.faults = [(503, {}), (429, {}, {"Retry-After": "0"}), (403, {}, spent)]
    mock.loses_an_answer = True
    assert (await propose(mock)).number == len(mock.pulls) == 1


async def test_a_lasting_fault_is_given_up(mock, monkeypatch):
    mock.faults = [(429, {}, {"Retry-After": "86400"})]
    with pytest.raises(ForgeError, match=r"429.*try again later"):
        await propose(mock)
    monkeypatch.setattr(api, "RETRY_SECONDS", 0.05)
    mock.faults = [(500, {})] * 100
    with pytest.raises(ForgeError, match=r"500.*try again later"):
        await propose(mock)
    mock.faults = [(200, ["something", "else"])]
    with pytest.raises(ForgeError, match="kind and api_url"):
        await propose(mock)


async def test_a_duplicate_that_the_forge_let_in_is_closed_and_never_counts(mock):
    def describe(_):
        if not mock.pulls:  # Another machine gets there between the search and the creation.
            mock.add("wfe/x", "text")
        return "text"

    mock.lets_duplicates_in = True
    async with connect(mock) as forge:
        assert (await forge.propose("wfe/x", "trunk", "title", describe)).number == 1
        assert [pull["state"] for pull in mock.pulls] == ["open", "closed"]
        mock.pulls[0]["state"] = "merged"
        assert (await forge.state_of("wfe/x")).state == "merged"


def test_a_remote_names_its_forge_and_repository():
    table = {"kind": "gitea", "api_url": "https://own.example/git/api/v1", "token_env": "OWN"}
    settings = Settings(forges={"Own.example": table, "own.example:81": table | {"token_env": "B"}})
    for url, expected in {
        "git@github.com:team/app.git": ("GH_TOKEN", "team/app"),
        "https://gitlab.com/team/web/app/": ("GITLAB_TOKEN", "team/web/app"),
        "https://own.example/git/team/app.git": ("OWN", "team/app"),
        "ssh://git@own.example:2222/git/app": ("OWN", "git/app"),
        "http://own.example:81/team/app": ("B", "team/app"),
    }.items():
        found, path = find_forge(url, settings)
        assert (found.token_env, path) == expected
    with pytest.raises(ForgeError, match=r'add a table \[forges."github.com.example"\]'):
        find_forge("https://github.com.example/team/app", settings)
