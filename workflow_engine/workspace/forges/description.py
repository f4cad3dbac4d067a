"""The title and body of a pull request, in which no text from a user or a model can act."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workflow_engine.core.results import RunSummary
from workflow_engine.core.settings import Settings
from workflow_engine.core.workspaces import Changes
from workflow_engine.machine.secrets import mask_secrets

_MAX_BODY_LENGTH = 60_000  # GitHub takes 65,536 characters.
_MAX_TITLE_LENGTH = 100  # All three take 255, and each character may gain a break.
_MAX_LINE_LENGTH = 300
_MAX_LINES = 40
_SECTION = re.compile(r"<!-- wfe:run (\w+) -->.*?<!-- wfe:end -->", re.DOTALL)

# Code formatting is not enough: GitLab looks for closing keywords in the raw text, and a squash
# copies it to a commit message. So an invisible break goes inside whatever could be a reference,
# an address, a tag or a directive such as [skip ci].
_BREAK = "\u200b"
_ACTIVE = re.compile(r"[@#!<\[]|[&%~$:](?=\S)|(?<=[A-Z\d])-(?=\d)|(?<=\bgh)-|(?<=\bwww)(?=\.)")
_ACTIVE_IN_TITLE = re.compile(r"[*_\\]|(?<=\w)\.(?=\w)")


@dataclass(frozen=True)
class PullRequestText:
    run: RunSummary
    purpose: str
    """The description in the script's meta."""
    changes: Changes
    failures: Sequence[str]
    settings: Settings

    @property
    def title(self) -> str:
        """Its prefix keeps a name such as `Draft: x` from making it a draft."""
        name = self._inert(self.run.name, _MAX_TITLE_LENGTH)
        return "wfe: " + _ACTIVE_IN_TITLE.sub(rf"\g<0>{_BREAK}", name)

    def body(self, old: str) -> str:
        """Adds the run's section once. The oldest sections make room, and people's text stays."""
        if any(section[1] == self.run.run_id for section in _SECTION.finditer(old)):
            return old
        new = self._section()
        while len(old) + len(new) > _MAX_BODY_LENGTH and _SECTION.search(old):
            old = _SECTION.sub("", old, count=1).strip()
        return f"{old}\n\n{new}".strip()

    def _section(self) -> str:
        run, changes = self.run, self.changes
        calls = f"{run.agents_started:,} started, {run.agents_failed:,} failed"
        resumed = f", which resumed `{run.resumed_from}`" if run.resumed_from else ""
        parts = [
            f"<!-- wfe:run {run.run_id} -->",
            f"### Run `{run.run_id}`{resumed}",
            self._block([self.purpose]),
            f"**Changed:** {changes.diffstat or 'no files'}",
            self._block(changes.files or ()),
            f"**Calls:** {calls}. **Items dropped:** {run.items_dropped:,}",
            self._block(self.failures),
            f"**Cost:** {str(run.usage) or 'no tokens were reported'}",
            "<!-- wfe:end -->",
        ]
        return "\n\n".join(filter(None, parts))

    def _block(self, lines: Sequence[str]) -> str:
        """Each line starts with a dash, so that none can be a quick action or end the block."""
        shown = [f"- {self._inert(line, _MAX_LINE_LENGTH)}" for line in lines[:_MAX_LINES]]
        if len(lines) > _MAX_LINES:
            shown.append(f"and {len(lines) - _MAX_LINES:,} more")
        return "\n".join(["```text", *shown, "```"]) if shown else ""

    def _inert(self, text: str, length: int) -> str:
        line = " ".join(mask_secrets(text, self.settings).split())
        line = "".join(filter(str.isprintable, line)).replace("`", "'")
        line = _ACTIVE.sub(rf"\g<0>{_BREAK}", line)
        return line if len(line) <= length else line[: length - 1] + "…"
