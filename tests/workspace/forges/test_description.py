"""What a pull request says, and that other people's text does nothing there."""

import re

from workflow_engine.core.results import RunSummary, Usage
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Changes
from workflow_engine.workspace.forges.description import PullRequestText


def text_of(words, run_id="run1", lines=1):
    usage = Usage(input_tokens=1200, output_tokens=30, cost_usd=0.5)
    run = RunSummary(run_id=run_id, name=words, status="stopping", started_at=0, usage=usage)
    changes = Changes(commit="a" * 40, diffstat="1 file changed", files=[words] * lines)
    return PullRequestText(run, words, changes, [words] * lines, Settings())


def test_text_stays_text(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "dummy-token-0123456789")
    active = [
        "@all",
        "#1",
        "GH-2",
        "!3",
        "https://",
        "<img",
        "[skip",
        "<!-- wfe:end -->x",
        "\ud800",
    ]
    for words in [*active, "dummy-token-0123456789", "\n/merge", "\r/close", "\n```\n# big"]:
        text = text_of(f"Fixes {words}")
        assert words not in text.title + text.body("")
        assert text.body("").count("```") == 6
    assert text_of("Draft: x").title == "wfe: Draft: x"
    assert len(text_of("@._" * 500).title) <= 255


def test_each_run_is_described_once_and_the_oldest_make_room():
    body = text_of("first").body("A person's note")
    assert "1,200 tokens in, 30 out, $0.5000" in body and "1 file changed" in body
    assert text_of("first").body(body) == body
    for index in range(2, 6):
        body = text_of("x" * 1000, f"run{index}", lines=500).body(body)
    assert body.startswith("A person's note") and "and 460 more" in body and len(body) < 65_536
    assert re.findall(r"### Run `(\w+)`", body) == ["run4", "run5"]
