"""A receiver of OTLP over HTTP, on loopback."""

from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.loopback import LoopbackServer


@dataclass
class Received:
    raw: Span
    attributes: dict
    resource: dict

    @property
    def has_failed(self):
        return self.raw.status.code == Status.STATUS_CODE_ERROR


def _values(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies += body
        self.server.headers = self.headers
        self.server.spans += [
            Received(span, _values(span.attributes), _values(group.resource.attributes))
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(LoopbackServer):
    def __init__(self):
        self.spans, self.bodies = [], bytearray()
        super().__init__(_Handler)
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}

    def named(self, start, run_id=None):
        """Returns the spans whose names start so, of one run or of all."""
        spans = [s for s in self.spans if run_id is None or s.raw.trace_id.hex() == run_id * 2]
        return [span for span in spans if span.raw.name.startswith(start)]
