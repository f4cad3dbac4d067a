"""Folder and git workspaces: choosing one, working in it, and publishing the edits."""

from workflow_engine.workspace.choosing import choose_workspace
from workflow_engine.workspace.desks import Desk, Edit
from workflow_engine.workspace.fingerprints import fingerprint
from workflow_engine.workspace.git import GitError
from workflow_engine.workspace.grants import granted, granted_here
from workflow_engine.workspace.runs import Conflict, RunWorkspace
from workflow_engine.workspace.tidying import tidy

__all__ = [
    "Conflict",
    "Desk",
    "Edit",
    "GitError",
    "RunWorkspace",
    "choose_workspace",
    "fingerprint",
    "granted",
    "granted_here",
    "tidy",
]
