"""A worker's OpenTelemetry traces. Only a worker that has an exporter imports this.

The ids of a run's trace, of its span and of its calls' spans all follow from the run's id, so
workers agree on them without passing anything on. The spans of requests and tools are recorded
where they happen. Those of runs and calls outlive any worker, so the store queues each one as it
ends, and a worker that drives scripts exports it.
"""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, StatusCode, TraceFlags

from workflow_engine.core.calls import Call
from workflow_engine.core.queues import parse_task_id
from workflow_engine.core.results import Usage
from workflow_engine.core.workers import WorkerInfo
from workflow_engine.machine.otel import captures_content
from workflow_engine.store.records import SCRIPT_JOB
from workflow_engine.store.spans import CallSpan, EndedSpan, RunSpan
from workflow_engine.store.store import Store

logger = logging.getLogger(__name__)

_Attributes = Mapping[str, str | float | None]

_POLL_SECONDS = 1
_SPANS_A_BATCH = 256
_NANOSECONDS_A_MS = 1_000_000

_fixed_ids: ContextVar[SpanContext | None] = ContextVar("fixed_ids", default=None)


class _FixedIds(RandomIdGenerator):
    """The SDK takes a span's ids from its generator, and from nowhere else."""

    def generate_trace_id(self) -> int:
        return ids.trace_id if (ids := _fixed_ids.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return ids.span_id if (ids := _fixed_ids.get()) else super().generate_span_id()


class Tracing:
    def __init__(self, store: Store, info: WorkerInfo, exporters: Iterable[SpanExporter]) -> None:
        self.provider = TracerProvider(
            resource=_resource(info), id_generator=_FixedIds(), shutdown_on_exit=False
        )
        for exporter in exporters:
            self.provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self.provider.get_tracer("workflow-engine", info.version)
        self._store = store
        self._queues = list(info.slots)
        self._lock = asyncio.Lock()

    def within_call(self, run_id: str, seq: int) -> AbstractContextManager[Span]:
        """Makes the call's span the parent of the spans that begin inside."""
        return trace.use_span(NonRecordingSpan(self._ids_of(run_id, seq)))

    async def keep_exporting(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._export_ended()

    async def flush(self) -> None:
        await self._export_ended()
        await asyncio.to_thread(self.provider.force_flush)

    async def _export_ended(self) -> None:
        async with self._lock:
            try:
                for queue in self._queues:
                    while spans := await self._store.spans.take(queue, _SPANS_A_BATCH):
                        await asyncio.gather(*map(self._add, spans))
                        # While a collector is slow, the rest are safer in Redis than here.
                        await asyncio.to_thread(self.provider.force_flush)
            except Exception:
                logger.exception("could not export traces")

    async def _add(self, span: RunSpan | CallSpan) -> None:
        if isinstance(span, RunSpan):
            self._add_run(span)
        elif call := await self._store.runs.call(span.run_id, span.seq):  # unless it is pruned
            self._add_call(span, call)

    def _add_run(self, run: RunSpan) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": run.name,
            "wfe.run.parent": run.parent,
            "wfe.run.resumed_from": run.resumed_from,
        }
        links = self._links_to(run.parent, run.resumed_from)
        self._record(f"invoke_workflow {run.name}", run, SCRIPT_JOB, attributes, links)

    def _add_call(self, span: CallSpan, call: Call) -> None:
        if call.kind == "agent":
            operation, name, key = "invoke_agent", call.agent_type or "subagent", "agent"
        elif call.kind == "run":  # Its label is a repository's address.
            operation, name, key = "invoke_workflow", call.label, "workflow"
        else:
            operation, name, key = "execute_tool", call.kind, "tool"
        attributes = {
            "gen_ai.operation.name": operation,
            f"gen_ai.{key}.name": name,
            "gen_ai.request.model": span.model,
            "process.exit.code": span.exit_code,
            "wfe.call.seq": span.seq,
            "wfe.call.label": call.label if captures_content() or _has_own_label(call) else None,
            "wfe.call.phase": call.phase,
            "wfe.call.attempts": span.attempts,
            "wfe.call.reused": span.is_reused,
        }
        links = self._links_to(span.child_run_id)
        self._record(f"{operation} {name}", span, span.seq, attributes, links)

    def _links_to(self, *ids: str | None) -> list[Link]:
        """Returns a link for each of these that is the id of a run or a call."""
        jobs = (parse_task_id(other or "") for other in ids)
        return [Link(self._ids_of(*job)) for job in jobs if job]

    def _record(
        self, name: str, ended: EndedSpan, seq: int, own: _Attributes, links: list[Link]
    ) -> None:
        has_failed = ended.outcome in ("failed", "error")
        attributes = {
            **own,
            **_usage_attributes(ended.usage or Usage()),
            "error.type": (ended.error_type or "_OTHER") if has_failed else None,
            "wfe.run.id": ended.run_id,
            "wfe.outcome": ended.outcome,
            "wfe.worker": ended.worker,
        }
        run_span = NonRecordingSpan(self._ids_of(ended.run_id, SCRIPT_JOB))
        token = _fixed_ids.set(self._ids_of(ended.run_id, seq))
        try:
            span = self._tracer.start_span(
                name,
                Context() if seq == SCRIPT_JOB else trace.set_span_in_context(run_span),
                attributes={key: value for key, value in attributes.items() if value is not None},
                links=links,
                start_time=ended.started_at * _NANOSECONDS_A_MS,
            )
        finally:
            _fixed_ids.reset(token)
        if has_failed:
            span.set_status(StatusCode.ERROR, ended.error if captures_content() else None)
        span.end(ended.ended_at * _NANOSECONDS_A_MS)

    def _ids_of(self, run_id: str, seq: int) -> SpanContext:
        """Samplers decide by a trace's id, so every worker keeps or drops the same runs."""
        trace_id = int(run_id * 2, 16)
        decision = self.provider.sampler.should_sample(Context(), trace_id, "").decision
        is_sampled = decision is Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if is_sampled else TraceFlags.DEFAULT)
        return SpanContext(trace_id, int(run_id, 16) ^ seq, is_remote=False, trace_flags=flags)


def _resource(info: WorkerInfo) -> Resource:
    defaults = {
        "service.name": "workflow-engine",
        "service.version": info.version or "",
        "service.instance.id": info.name,
    }
    return Resource.create(defaults).merge(OTELResourceDetector().detect())


def _has_own_label(call: Call) -> bool:
    """A call that is given no label is labelled with the start of its prompt."""
    return not call.prompt.startswith(call.label.removesuffix("…"))


def _usage_attributes(usage: Usage) -> _Attributes:
    """These are not `gen_ai.usage.*`, which a backend would add to the requests' own."""
    return {
        "gen_ai.aggregated_usage.input_tokens": usage.input_tokens or None,
        "gen_ai.aggregated_usage.output_tokens": usage.output_tokens or None,
        "wfe.cost_usd": usage.cost_usd,
    }
