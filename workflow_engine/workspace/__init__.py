"""Folder and git workspaces: choosing one, working in it, and publishing the edits."""

from workflow_engine.machine.git import GitError
from workflow_engine.workspace.allowlist import is_allowed, is_allowed_here
from workflow_engine.workspace.fingerprints import fingerprint
from workflow_engine.workspace.garbage import collect_garbage
from workflow_engine.workspace.merging import Conflict
from workflow_engine.workspace.resolve import resolve_workspace
from workflow_engine.workspace.runs import RunWorkspace
from workflow_engine.workspace.work_dirs import Edit, PrivateWorkDir, WorkDir

__all__ = [
    "Conflict",
    "Edit",
    "GitError",
    "PrivateWorkDir",
    "RunWorkspace",
    "WorkDir",
    "collect_garbage",
    "fingerprint",
    "is_allowed",
    "is_allowed_here",
    "resolve_workspace",
]
