"""A webhook's receiver on loopback. Under /shaky it refuses the first post."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posts = self.server.posts
        posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        is_back = self.path.endswith("/shaky") and len(posts) > 1
        self.send_response(204 if self.path == "/s3cret" or is_back else 500)
        self.end_headers()


@contextmanager
def receiver():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}/s3cret"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
