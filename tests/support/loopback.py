"""The HTTP server behind the mocks that run in the test's own process."""

import sys
import threading
from http.server import ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Serves from a thread, on a free port, until it is stopped. Handlers read `server.mock`."""

    request_queue_size = 1024

    def __init__(self, handler, mock=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.mock, self.url = mock, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def __exit__(self, *_):
        self.stop()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # A worker that is killed hangs up.
            super().handle_error(request, address)
