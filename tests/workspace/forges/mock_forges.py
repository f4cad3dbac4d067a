"""Loopback stand-ins for the routes of GitHub and GitLab that the engine uses."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

from tests.support.loopback import LoopbackServer

TOKEN, READ_ONLY_TOKEN = "dummy-token-that-writes", "dummy-token-that-reads"
REPOSITORY_ID = 7


class MockForge:
    """`faults` holds the status, body and headers of the next answers."""

    def __init__(self):
        self.branches = {"trunk": "a" * 40, "wfe/x": "b" * 40}
        self.pulls, self.faults = [], []
        self.lets_duplicates_in = self.loses_an_answer = False
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = LoopbackServer(_Handler, self)
        self.table = {"kind": self.kind, "api_url": self._server.url, "token_env": "FORGE_TOKEN"}
        return self

    def __exit__(self, *_):
        self._server.stop()

    def add(self, branch, body="", state="open", source=REPOSITORY_ID, target="trunk"):
        pull = {"number": len(self.pulls) + 1, "branch": branch, "target": target, "body": body}
        self.pulls.append(pull | {"state": state, "source": source, "sha": self.branches[branch]})
        return self.pulls[-1]

    def answer(self, method, target, token, fields):
        path, _, query = target.partition("?")
        with self._lock:
            if self.faults:
                return self.faults.pop(0)
            if token not in (TOKEN, READ_ONLY_TOKEN):
                return 401, {"message": f"Bad credentials: {token}"}
            if method != "GET" and token != TOKEN:
                return 403, {"message": "insufficient scope"}
            return self.route(method, path, dict(parse_qsl(query)), fields) or (404, {})

    def create(self, branch, target, body):
        is_taken = any(pull["state"] == "open" for pull in self.of(branch, REPOSITORY_ID))
        if branch == target or (is_taken and not self.lets_duplicates_in):
            return self.invalid_status, {"message": "Validation Failed"}
        pull = self.add(branch, body, target=target)
        return (502, {}) if self.loses_an_answer else (201, self.show(pull))

    def edit(self, number, body, closes):
        pull = self.pulls[int(number) - 1]
        pull.update(body=body, state="closed" if closes else pull["state"])
        return 200, self.show(pull)

    def of(self, branch, source=None):
        pulls = reversed(self.pulls)
        return [p for p in pulls if p["branch"] == branch and source in (None, p["source"])]


class MockGitHub(MockForge):
    kind, invalid_status = "github", 422

    def route(self, method, path, query, fields):
        match method, path.split("/")[1:]:
            case "GET", ["repos", "team", "old-name"]:
                return 301, {}, {"Location": "/repos/team/app"}
            case "GET", ["repos", "team", "app"]:
                names = {"full_name": "team/app", "owner": {"login": "team"}}
                return 200, {"id": REPOSITORY_ID, "default_branch": "trunk", **names}
            case "GET", ["repos", "team", "app", "branches", *name]:
                sha = self.branches.get("/".join(name))
                return sha and (200, {"commit": {"sha": sha}})
            case "GET", ["repos", "team", "app", "pulls"] if query["state"] == "all":
                return 200, [*map(self.show, self.of(query["head"].partition("team:")[2]))]
            case "POST", ["repos", "team", "app", "pulls"] if fields["title"]:
                return self.create(fields["head"], fields["base"], fields["body"])
            case "PATCH", ["repos", "team", "app", "pulls", number]:
                return self.edit(number, fields["body"], fields.get("state") == "closed")

    def show(self, pull):
        return {
            "number": pull["number"],
            "html_url": f"https://forge.example/pull/{pull['number']}",
            "state": "open" if pull["state"] == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull["state"] == "merged" else None,
            "head": {"sha": pull["sha"], "repo": {"id": pull["source"]}},
            "body": pull["body"] or None,
        }


class MockGitLab(MockForge):
    kind, invalid_status = "gitlab", 409

    def route(self, method, path, query, fields):
        match method, path.split("/")[1:]:
            case "GET", ["projects", "team%2Fapp"]:
                return 200, {"id": REPOSITORY_ID, "default_branch": "trunk"}
            case "GET", ["projects", "7", "repository", "branches", name]:
                sha = self.branches.get(unquote(name))
                return sha and (200, {"commit": {"id": sha}})
            case "GET", ["projects", "7", "merge_requests"]:
                return 200, [*map(self.show, self.of(query["source_branch"]))]
            case "POST", ["projects", "7", "merge_requests"] if fields["title"]:
                branches = fields["source_branch"], fields["target_branch"]
                return self.create(*branches, fields["description"])
            case "PUT", ["projects", "7", "merge_requests", iid]:
                return self.edit(iid, fields["description"], fields.get("state_event") == "close")

    def show(self, pull):
        return {
            "id": pull["number"] + 1000,
            "iid": pull["number"],
            "web_url": f"https://forge.example/-/merge_requests/{pull['number']}",
            "state": "opened" if pull["state"] == "open" else pull["state"],
            "sha": pull["sha"],
            "source_project_id": pull["source"],
            "description": pull["body"] or None,
        }


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        token = self.headers["Authorization"].removeprefix("Bearer ")
        status, body, *headers = self.server.mock.answer(self.command, self.path, token, fields)
        self.send_response(status)
        for header in dict(*headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = do_PUT = _serve

    def log_message(self, *_):
        pass
