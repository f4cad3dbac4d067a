"""What the standard OTEL_* variables ask for. Finding that out imports no part of OpenTelemetry."""

import logging
import os
from importlib.metadata import EntryPoint, entry_points

logger = logging.getLogger(__name__)

_HTTP = "http/protobuf"
_OTLP_EXPORTERS = {_HTTP: "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_OTLP_FIXES = {
    _HTTP: "pip install 'workflow-engine[otel]'",
    "grpc": "pip install opentelemetry-exporter-otlp-proto-grpc",
}


def span_exporters() -> list[EntryPoint]:
    """Returns the exporters that are asked for, and warns of any that cannot be had."""
    has_endpoint = _otlp_setting("ENDPOINT")
    names = _setting("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if names == "none" or _setting("OTEL_SDK_DISABLED") == "true":
        return []
    return [found for name in names.split(",") if (found := _find_exporter(name.strip()))]


def captures_content() -> bool:
    """Returns whether spans may hold prompts, answers and whatever may quote them."""
    choice = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return choice in ("true", "span_only", "span_and_event")


def _find_exporter(name: str) -> EntryPoint | None:
    fix = "install its package, or set OTEL_TRACES_EXPORTER=otlp"
    if name == "otlp":
        protocol = _otlp_setting("PROTOCOL") or _HTTP
        name = _OTLP_EXPORTERS.get(protocol, protocol)
        fix = _OTLP_FIXES.get(protocol, f"set OTEL_EXPORTER_OTLP_PROTOCOL={_HTTP}")
    found = next(iter(entry_points(group="opentelemetry_traces_exporter", name=name)), None)
    if found is None:
        logger.warning("no exporter of traces is installed for %r; %s", name, fix)
    return found


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
