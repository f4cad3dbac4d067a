"""`--batch` on real workers, against a mock of the three vendors' batch APIs."""

import json
from collections import Counter

import pytest

from tests.support.batch_vendors import MODELS, BatchVendors
from tests.support.fleet import Fleet
from tests.support.lab import META
from tests.support.priced_model import steps
from tests.support.repositories import write
from tests.support.waiting import events_of, until
from workflow_engine import WorkflowError
from workflow_engine.client.reports import report_run

FAN_OUT = "return parallel(args.map(([prompt, options]) => () => agent(prompt, options)))"
SETTINGS = 'allow = ["write"]\nworkspaces = ["*"]\n'
CHAT = '[models.chat]\nid = "openai-chat:gpt-5"\n'


@pytest.fixture(scope="module")
def shared_vendors():
    with BatchVendors() as vendors:
        yield vendors


@pytest.fixture
def vendors(shared_vendors):
    shared_vendors.reset()
    return shared_vendors


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, shared_vendors):
    settings = SETTINGS + shared_vendors.settings + CHAT
    with Fleet(tmp_path_factory.mktemp("fleet"), settings) as fleet:
        fleet.add_workers("all")
        yield fleet


@pytest.fixture
async def engine(shared_fleet):
    async with shared_fleet.engine() as engine:
        yield engine


def calls(*prompts, models=("anthropic",), **options):
    return [[prompt, {"model": model, **options}] for model in models for prompt in prompts]


async def start(engine, args, **options):
    return await engine.start(FAN_OUT, meta=META, args=args, batch=True, **options)


async def until_submitted(run, vendors, requests):
    async def is_waiting():
        holdup = (await run.status()).holdup or ""
        return sum(vendors.sizes) == requests and "waiting for batch" in holdup and holdup

    return await until(is_waiting, "the run to wait for its batches")


def assert_paid_once(vendors, *results):
    assert max(Counter(vendors.answered).values()) == 1
    cost = sum(result.usage.cost_usd or 0 for result in results)
    assert cost == pytest.approx(vendors.dollars, rel=0.001)


async def test_each_turn_of_many_calls_is_one_batch_for_each_vendor(engine, vendors, tmp_path):
    for name in "abc":
        write(tmp_path, {f"{name}.txt": f"MARK-{name}"})
    prompts = [steps(("read_file", {"path": f"{name}.txt"})) for name in "abc"]
    result = await (
        await start(engine, calls(*prompts, models=MODELS), workspace=tmp_path)
    ).result()
    assert result.value == ["MARK-a", "MARK-b", "MARK-c"] * 3
    assert vendors.sizes == [3] * 6
    assert_paid_once(vendors, result)
    saved = (await report_run(engine, result.run_id)).saved
    assert saved.batch_usd == pytest.approx(vendors.dollars, rel=0.001)
    assert f"${saved.batch_usd:.4f} by --batch" in saved.text


async def test_one_call_caches_a_shared_prefix_for_an_hour_before_the_rest_go(engine, vendors):
    rubric = f"{'Keep to the point.':<39}\n" * 200
    result = await (await start(engine, calls(*(f"{rubric}MARK-{n}" for n in range(5))))).result()
    assert result.value == [f"MARK-{n}" for n in range(5)]
    assert vendors.sizes == [1, 4]
    tokens = vendors.anthropic.tokens
    assert (tokens["5m"], tokens["read"]) == (0, 4 * tokens["1h"]) and tokens["1h"] >= 2000
    assert_paid_once(vendors, result)


async def test_a_bad_request_is_sent_again_or_fails_alone(engine, vendors):
    tries = Counter()

    def fate(text):
        tries[text] += 1
        once = next((word for word in ("expired", "overloaded") if f"MARK-{word}" in text), None)
        always = (
            "invalid" if "MARK-invalid" in text else "expired" if "MARK-never" in text else None
        )
        return always or (once if tries[text] == 1 else None)

    vendors.fate = fate
    prompts = [f"MARK-{word}" for word in ("good", "expired", "overloaded", "invalid", "never")]
    run = await start(engine, calls(*prompts, models=MODELS))
    result = await run.result()
    assert result.value == [*prompts[:3], None, None] * 3
    assert sorted(tries.values()) == sorted([1, 2, 2, 1, 3] * 3)
    errors = [end.error for end in await events_of(run, "agent-end") if end.error]
    assert sum("dislikes" in e for e in errors) == sum("expired" in e for e in errors) == 3
    assert_paid_once(vendors, result)


async def test_a_refused_batch_is_halved_or_sent_again(engine, vendors):
    refusals = [429]

    def on_create(batch):
        texts = list(map(json.dumps, batch.requests.values()))
        if batch.vendor == "anthropic":
            return 413 if len(texts) > 2 else None
        if batch.vendor == "google":
            return refusals.pop() if refusals else None
        bad = [line for line, text in enumerate(texts, 1) if "MARK-0" in text]
        batch.errors = [{"code": "invalid_request", "line": n, "message": "bad"} for n in bad]
        if len(texts) == 4:
            batch.errors = [{"code": "token_limit_exceeded", "message": "the queue is full"}]
        return None

    vendors.on_create = on_create
    prompts = [f"MARK-{n}" for n in range(4)]
    result = await (await start(engine, calls(*prompts, models=MODELS))).result()
    assert result.value == [*prompts, None, *prompts[1:], *prompts]
    assert_paid_once(vendors, result)


async def test_a_full_context_is_summarised_in_a_batch_too(engine, vendors, tmp_path):
    write(tmp_path, {"a.txt": "MARK-a"})
    vendors.fate = lambda text: "too long" if "tool_result" in text else None
    prompt = steps(("read_file", {"path": "a.txt"}))
    # The summary's request repeats the plan, so the model calls a tool there and writes no notes.
    run = await start(engine, calls(prompt, maxTurns=2), workspace=tmp_path)
    result = await run.result()
    sent = [json.dumps(*batch.requests.values()) for batch in vendors.batches]
    assert ["notes alone" in text for text in sent] == [False, False, True, False]
    assert_paid_once(vendors, result)


async def test_a_resume_collects_what_a_cancelled_run_paid_for(engine, vendors):
    vendors.is_holding = True
    vendors.fate = lambda text: "canceled" if "MARK-unrun" in text else None
    first = await start(engine, calls("MARK-ran", "MARK-unrun", models=MODELS), max_cost=0.5)
    await until_submitted(first, vendors, 6)
    await first.cancel()
    await until(lambda: all(batch.is_cancelled for batch in vendors.batches), "the cancels")
    vendors.is_holding, vendors.fate = False, lambda text: None
    result = await (await engine.resume(first.id)).result()
    assert result.value == ["MARK-ran", "MARK-unrun"] * 3
    assert vendors.sizes == [2, 2, 2, 1, 1, 1]
    assert_paid_once(vendors, await first.result(), result)


async def test_a_paused_run_keeps_its_results_and_sends_nothing(engine, vendors, shared_fleet):
    vendors.is_holding = True
    run = await start(engine, calls("MARK-a", "MARK-b", timeoutMs=60_000))
    await until_submitted(run, vendors, 2)
    await run.pause()
    vendors.is_holding = False
    paused = f"wfe:{{{run.id}}}:paused"
    await until(lambda: shared_fleet.redis.client.scard(paused) == 2, "the results to be kept")
    result = await (await engine.resume(run.id)).result()
    assert (result.run_id, result.value, vendors.sizes) == (run.id, ["MARK-a", "MARK-b"], [2])


async def test_a_wrong_key_stops_the_run_and_a_resume_sends_the_batch_anew(engine, vendors):
    vendors.on_create = lambda batch: 401
    failed = await (await start(engine, calls("MARK-a", "MARK-b", "MARK-c"))).result()
    assert failed.stop_reason == "error" and "check MOCK_KEY" in failed.error
    vendors.on_create = lambda batch: None
    result = await (await engine.resume(failed.run_id)).result()
    assert (result.value, vendors.sizes) == (["MARK-a", "MARK-b", "MARK-c"], [3])


async def test_requests_in_a_batch_hold_their_room_in_the_budget(engine, vendors):
    run = await start(engine, calls(*(f"MARK-{n}" for n in range(4))), max_cost=0.07)
    result = await run.result()
    # Each reserves 4,096 tokens at $7.50 a million. At the live price only one would fit.
    assert (result.agents_failed, vendors.sizes) == (0, [2, 2])
    assert_paid_once(vendors, result)


@pytest.mark.parametrize(
    ("script", "options", "fault"),
    [
        ("return agent('x')", {"model": "chat"}, "openai-chat:gpt-5, which has no batch API"),
        ("return agent('x', {model: 'local'})", {}, "local, which has no batch API"),
        ("return agent('x')", {"subagent_provider": "echo"}, "echo, which sends no batches"),
    ],
)
async def test_it_is_refused_before_the_run_without_a_batch_api(engine, script, options, fault):
    with pytest.raises(WorkflowError, match=fault):
        await engine.start(
            f"export const meta = {json.dumps(META)}\n{script}", batch=True, **options
        )


async def test_no_batch_is_sent_twice_when_the_only_worker_is_killed(
    engine, vendors, shared_fleet, tmp_path
):
    vendors.is_holding = True
    edit = steps(("write_file", {"path": "new.txt", "content": "text"}))
    args = calls(f"MARK-a {edit}", "MARK-b")
    run = await start(engine, args, workspace=tmp_path, allow=["write"], max_cost=1)
    holdup = await until_submitted(run, vendors, 2)
    assert holdup.endswith(f"{vendors.batches[0].id} of {MODELS['anthropic']}, with 2 requests")
    assert (await run.status()).counts.running == 0
    shared_fleet.workers[-1].kill()
    vendors.is_holding = False
    shared_fleet.add_workers("all")
    result = await run.result()
    assert (result.value, vendors.sizes) == (["MARK-a", "MARK-b"], [2, 1])
    assert (tmp_path / "new.txt").read_text() == "text"
    assert_paid_once(vendors, result)
