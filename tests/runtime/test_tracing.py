"""Traces, as a receiver of OTLP gets them."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.lab import META, clean_environment
from tests.support.otlp import Collector
from tests.support.waiting import event_of, until
from workflow_engine.core.settings import Settings
from workflow_engine.core.workers import Capabilities, WorkerInfo
from workflow_engine.machine.otel import span_exporters
from workflow_engine.runtime.fleet.tracing import Tracing

SCRIPT = """phase('Look');
    const call = ['run_command', {command: `until [ -e ${args} ]; do sleep 0.02; done # secret`}];
    const use = `[[use ${JSON.stringify(call)}]] [[rounds 3]]`;
    await parallel([1, 2, 3, 4].map(n => () => agent(`secret ${n} ${use}`, {label: `part ${n}`})));
    await ask('A secret question?');
    await agent('secret [[fail]] [[error {"message": "a secret cause"}]]');"""
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.invalid"}


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


async def test_a_run_is_one_tree_across_workers_a_pause_and_a_replay(
    fleet, engine, model, collector, tmp_path
):
    (folder := tmp_path / "project").mkdir()
    variables = collector.variables | {"WFE_WORKSPACES": "*", "WFE_ALLOW": "host"}
    workers = [fleet.new_worker("--concurrency", 2, **variables).spawn() for _ in range(2)]
    names = {worker.ready().name for worker in workers}
    run = await engine.start(
        SCRIPT, meta=META, args=str(tmp_path / "go"), workspace=folder, allow=["host"]
    )
    await until(lambda: len(collector.named("chat")) == 4)
    await run.pause()
    (tmp_path / "go").touch()

    async def calls_are_parked():
        return (await run.status()).counts.queued == 4

    await until(calls_are_parked)
    await engine.resume(run.id)
    await event_of(run, "agent-start", seq=5)
    await until(lambda: len(collector.spans) == 4 * 8)  # since a kill loses what is unsent
    fleet.owner_of(run).kill()
    await run.answer(5, "a secret answer")
    await run.result()
    resumed = await engine.resume(run.id)
    await resumed.result()
    parent = await engine.start("return 1", meta=META, workspaces=[str(folder)])
    [child] = (await parent.result()).value
    for worker in workers:
        if worker.is_running:
            worker.stop()  # which sends all that it has

    spans = collector.named("", run.id)
    assert Counter(span.raw.name for span in spans) == {
        "invoke_workflow test": 1,
        "invoke_agent subagent": 5,
        "execute_tool ask": 1,
        "chat mock": 17,
        "execute_tool run_command": 12,
    }
    assert len(collector.named("chat")) == sum(model.stats()["prompts"].values())
    assert len({span.raw.span_id for span in spans}) == len(spans)
    assert b"secret" not in collector.bodies

    [root] = collector.named("invoke_workflow", run.id)
    calls = {s.attributes["wfe.call.seq"]: s for s in spans if "wfe.call.seq" in s.attributes}
    assert (root.raw.parent_span_id, root.attributes["wfe.run.id"]) == (b"", run.id)
    assert {call.raw.parent_span_id for call in calls.values()} == {root.raw.span_id}
    children = Counter(span.raw.parent_span_id for span in spans)
    assert [children[calls[seq].raw.span_id] for seq in range(1, 7)] == [7, 7, 7, 7, 0, 1]
    started, ended = (
        await event_of(run, "agent-start", seq=1),
        await event_of(run, "agent-end", seq=1),
    )
    times = calls[1].raw.start_time_unix_nano, calls[1].raw.end_time_unix_nano
    assert times == (started.time * 10**6, ended.time * 10**6)
    assert [calls[1].attributes[f"wfe.call.{key}"] for key in ("label", "phase")] == [
        "part 1",
        "Look",
    ]

    chats = collector.named("chat", run.id)
    assert {chat.resource["service.instance.id"] for chat in chats} == names
    tokens = sum(chat.attributes.get("gen_ai.usage.output_tokens", 0) for chat in chats)
    assert tokens == root.attributes["gen_ai.aggregated_usage.output_tokens"] == 80
    assert sorted(s.raw.name for s in spans if s.has_failed) == [
        "chat mock",
        "invoke_agent subagent",
    ]
    assert calls[6].attributes["error.type"] == "refused"

    [successor] = collector.named("invoke_workflow", resumed.id)
    assert [link.span_id for link in successor.raw.links] == [root.raw.span_id]
    reused = [s for s in collector.named("", resumed.id) if s.attributes.get("wfe.call.reused")]
    assert len(reused) == 5
    assert not any("gen_ai.aggregated_usage.output_tokens" in span.attributes for span in reused)

    [repository] = collector.named(f"invoke_workflow {folder}", parent.id)
    assert [link.span_id.hex() for link in repository.raw.links] == [child["runId"]]


def test_an_embedded_run_is_sent_before_its_command_exits_with_content_if_asked(lab, collector):
    lab.env |= collector.variables | {
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
        "OTEL_SERVICE_NAME": "nightly",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=ops",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    script = "await agent('hello [[busy 1]] [[after 0]]'); await shell('exit 3'); throw Error('oh')"
    lab.run(script, "--allow", "host", "--workspace", "none")

    refused, answered = collector.named("chat")
    assert (refused.has_failed, answered.has_failed) == (True, False)
    [message] = json.loads(answered.attributes["gen_ai.output.messages"])
    assert message["parts"][0]["content"].startswith("re: hello")
    [command], [root] = collector.named("execute_tool shell"), collector.named("invoke_workflow")
    assert command.attributes["wfe.call.label"] == "exit 3"
    assert (command.attributes["process.exit.code"], command.has_failed) == (3, False)
    assert root.has_failed and "oh" in root.raw.status.message
    assert (root.resource["service.name"], collector.headers["x-team"]) == ("nightly", "ops")


def test_a_sampler_keeps_or_drops_a_run_by_its_id(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    info = WorkerInfo(name="w", pool="p", slots={}, capabilities=Capabilities.of(Settings(), {}))
    tracing = Tracing(None, info, [])
    for run_id, is_kept in [("1" * 16, True), ("e" * 16, False)]:
        with tracing.within_call(run_id, 7):
            assert tracing.provider.get_tracer("test").start_span("a").is_recording() == is_kept


@pytest.mark.parametrize(
    ("variables", "names", "warning"),
    [
        ({"OTEL_SERVICE_NAME": "alone"}, [], ""),
        (ENDPOINT, ["otlp_proto_http"], ""),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, [], ""),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, [], ""),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, [], "=http/protobuf"),
        ({"OTEL_TRACES_EXPORTER": "console, pigeon"}, ["console"], "'pigeon'; install"),
    ],
)
def test_the_variables_choose_the_exporters(monkeypatch, caplog, variables, names, warning):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [exporter.name for exporter in span_exporters()] == names
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_without_the_variables_a_worker_loads_no_tracer_or_exporter():
    program = """if True:
        import asyncio, sys
        from workflow_engine.worker import app
        async def build():
            settings = app.Settings(redis_url="redis://redis.invalid")
            can = app.capabilities_of(settings)
            info = app.WorkerInfo(name="", pool="", slots={}, capabilities=can)
            app.Runtime(settings, info, None, app.TaskEventPublisher)
        asyncio.run(build())
        print(list(sys.modules.keys() & {"opentelemetry.sdk.trace", "opentelemetry.exporter"}))"""
    output = subprocess.check_output([sys.executable, "-c", program], env=clean_environment())
    assert output == b"[]\n"
