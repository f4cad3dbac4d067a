"""A webhook's receiver on loopback. Under /shaky it refuses the first post."""

import json
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posts = self.server.posts
        posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        is_back = self.path.endswith("/shaky") and len(posts) > 1
        self.send_response(204 if self.path == "/s3cret" or is_back else 500)
        self.end_headers()


class Receiver(LoopbackServer):
    def __init__(self):
        self.posts = []
        super().__init__(_Handler)
        self.url += "/s3cret"
