import pytest

from workflow_engine.core.workspaces import FolderWorkspace, GitWorkspace
from workflow_engine.workspace import is_allowed, is_allowed_here


@pytest.mark.parametrize(
    ("glob", "url", "expected"),
    [
        ("*", "https://git.example.com/team/app", True),
        ("*", "/srv/app", True),
        ("*", "ext::sh -c true", False),
        ("", "/srv/app", False),
        ("https://git.example.com/team/*", "https://git.example.com/team/group/app.git", True),
        ("https://git.example.com/team/*", "https://git.example.com/team/../other/app", False),
        ("https://git.example.com/team/*", "https://git.example.com/team/%2e%2e/other", False),
        ("https://git.example.com/team", "https://git.example.com/team-two/app", False),
        ("https://git.example.com", "https://git.example.com:x@other.invalid/app", False),
        ("https://*.example.com/*", "https://other.invalid/.example.com/app", False),
        ("https://*.example.com/*", "https://other.invalid?.example.com/app", False),
        ("git@*.example.com:team/*", "git@git.example.com:team/app.git", True),
        ("git@*.example.com:team/*", "git@other.invalid:.example.com:team/app", False),
        ("/srv/*", "file:///srv/app.git", True),
        ("/srv/*", "file:///srv/%2e%2e/etc", False),
        ("/srv/*", "/srv/../etc", False),
        ("/srv/*", "/srv", False),
    ],
)
def test_a_glob_grants_what_it_names_and_what_lies_below(glob, url, expected):
    assert is_allowed(GitWorkspace(url=url, base="0" * 40), [glob]) is expected


def test_no_globs_grant_nothing():
    assert not is_allowed(FolderWorkspace(path="/srv/app"), [])


def test_a_link_cannot_lead_out_of_a_grant(tmp_path):
    (tmp_path / "open/app").mkdir(parents=True)
    (tmp_path / "open/link").symlink_to(tmp_path / "user")
    (tmp_path / "alias").symlink_to(tmp_path / "open")
    assert not is_allowed_here(
        FolderWorkspace(path=f"{tmp_path}/open/link"), [f"{tmp_path}/open/*"]
    )
    assert is_allowed_here(FolderWorkspace(path=f"{tmp_path}/open/app"), [f"{tmp_path}/alias/*"])
