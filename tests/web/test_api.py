import re
from pathlib import Path
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.invariant import check_ledger
from tests.support.lab import META
from tests.support.waiting import wait_until
from tests.web.serving import messages

HALF_A_PAIR = "a\ud83d"


def metrics(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_run_is_started_and_its_calls_and_result_are_shown(server):
    script = (
        "phase('Ask'); return [await agent(`echo ${args}`), await agent('echo no >&2; exit 1')]"
    )
    run_id = server.begin(script, args="hello")

    assert server.result(run_id)["value"] == ["hello", None]
    report = server.get(f"/runs/{run_id}")
    assert [call["outcome"] for call in report["calls"]] == ["completed", "failed"]
    assert [phase["name"] for phase in report["byPhase"]] == ["Ask"]
    call = server.get(f"/runs/{run_id}/calls/1")
    assert (call["prompt"], call["answer"]) == ("echo hello", "hello")
    assert "no" in server.get(f"/runs/{run_id}/calls/2")["error"]


def test_args_that_are_left_out_are_undefined_and_null_is_null(server):
    script = "return String(args)"
    assert server.result(server.begin(script))["value"] == "undefined"
    assert server.result(server.begin(script, args=None))["value"] == "null"


def test_a_second_start_with_the_same_key_gives_the_first_run(server):
    def start(script):
        return server.post("/runs", {"script": script, "meta": META}, **{"Idempotency-Key": "k"})

    first, second, other = start("return 1"), start("return 1"), start("return 2")

    assert first.json()["runId"] == second.json()["runId"]
    assert server.http.get(second.headers["Location"]).json()["runId"] == first.json()["runId"]
    assert (other.status_code, other.json()["errorCode"]) == (400, "INVALID_ARGUMENT")


def test_pages_of_runs_leave_none_out_while_new_ones_start(server):
    for _ in range(5):
        server.begin("return 1")
    expected = [run["runId"] for run in server.get("/runs", limit=500)["runs"]]

    pages = [server.get("/runs", limit=2)]
    server.begin("return 1")
    while "next" in pages[-1]:
        pages.append(server.get("/runs", limit=2, before=pages[-1]["next"]))

    assert [run["runId"] for page in pages for run in page["runs"]] == expected


def test_events_pick_up_after_the_last_one_that_was_seen(server, gates):
    run_id = server.begin(gates.prelude + "log('a'); await gated('one'); log('b')")
    path = f"/api/runs/{run_id}/events"
    seen = []
    with server.http.stream("GET", path) as reply:
        for message in messages(reply):
            seen.append(message)
            if message[1]["type"] == "workflow/agent-start":
                break

    with server.http.stream("GET", path, headers={"Last-Event-ID": seen[-1][0]}) as reply:
        gates.open()
        seen += messages(reply)

    assert seen == list(messages(server.http.get(path)))
    check_ledger([event for _, event in seen])
    assert server.http.get(path, headers={"Last-Event-ID": seen[-1][0]}).status_code == 204


async def test_a_cancelled_run_is_resumed_without_paying_again(server, gates):
    run_id = server.begin(gates.prelude + "return [await gated('one'), await gated('two')]")
    gates.open("one")
    await gates.reached("two")
    assert server.http.get(f"/api/runs/{run_id}/result").status_code == 409

    server.post(f"/runs/{run_id}/cancel", {"reason": "enough"}).raise_for_status()
    assert server.result(run_id)["error"] == "workflow run cancelled: enough"
    gates.open()
    resumed = server.http.post(f"/api/runs/{run_id}/resume").json()

    assert resumed["resumedFrom"] == run_id
    assert server.result(resumed["runId"])["value"] == ["one", "two"]
    assert gates.counts() == {"one": 1, "two": 2}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"script": "return (", "meta": META}, "SCRIPT_PARSE"),
        ({"script": "return 1"}, "META_INVALID"),
        ({"script": "return 1", "meta": {"name": ""}}, "META_INVALID"),
        ({"script": 1, "meta": META}, "INVALID_ARGUMENT"),
        ({"script": "return 1", "meta": META, "args": float("nan")}, "INVALID_ARGUMENT"),
        ([], "INVALID_ARGUMENT"),
    ],
)
def test_bad_input_is_refused_with_its_code(server, body, code):
    reply = server.post("/runs", body)
    assert (reply.status_code, reply.json()["errorCode"]) == (400, code)


@pytest.mark.parametrize("text", [b"{", b"\xff", b"[" * 100_000], ids=["cut", "binary", "deep"])
def test_a_body_that_is_not_json_is_refused(server, text):
    headers = {"Content-Type": "application/json"}
    reply = server.http.post("/api/runs", content=text, headers=headers)
    assert (reply.status_code, reply.json()["errorCode"]) == (400, "INVALID_ARGUMENT")


@pytest.mark.parametrize("path", ["/{}", "/{}/events", "/{}/calls/1", "?before={}"])
@pytest.mark.parametrize("run_id", ["0" * 16, "nonsense"])
def test_an_unknown_run_is_not_found(server, path, run_id):
    reply = server.http.get("/api/runs" + path.format(run_id))
    assert (reply.status_code, reply.json()["errorCode"]) == (404, "RUN_NOT_FOUND")


def test_half_a_surrogate_pair_comes_back_as_it_was_sent(server):
    script = """phase(args); log(args)
        const options = {label: args, schema: {title: args}}
        await agent(`echo '${JSON.stringify(args)}' # ${args}`, options)
        return {[args]: args}"""
    run_id = server.begin(script, args=HALF_A_PAIR)

    assert server.result(run_id)["value"] == {HALF_A_PAIR: HALF_A_PAIR}
    for part in ("", "/calls/1", "/events"):
        assert server.http.get(f"/api/runs/{run_id}{part}").status_code == 200


@pytest.mark.parametrize(
    "fields",
    [
        {"script": f"return '{HALF_A_PAIR}'"},
        {"script": HALF_A_PAIR},
        {
            "script": r"export const meta = {name: 'a', description: 'b', whenToUse: '\ud83d'}",
            "meta": None,
        },
        {HALF_A_PAIR: 1},
        {"meta": META | {"name": HALF_A_PAIR}},
        {"meta": META | {"whenToUse": HALF_A_PAIR}},
        {"meta": META | {HALF_A_PAIR: 1}},
        {"meta": META | {"phases": [{"title": "a", "detail": HALF_A_PAIR}]}},
    ],
    ids=ascii,
)
def test_half_a_surrogate_pair_anywhere_in_a_start_is_no_fault_of_the_server(server, fields):
    reply = server.post("/runs", {"script": "return 1", "meta": META, **fields})
    assert reply.status_code in (201, 400)


def test_half_a_surrogate_pair_in_a_reason_is_no_fault_of_the_server(server):
    reply = server.post(f"/runs/{server.begin('return 1')}/cancel", {"reason": HALF_A_PAIR})
    assert reply.status_code in (200, 400)


def test_escape_codes_are_spelled_out_in_replies_and_never_logged(server):
    codes = "\x1b[2J\x9b2J\u2028"
    script = "log(args); await agent(`echo '${args}'`, {label: args}); throw args"
    run_id = server.begin(script, args=codes)
    server.result(run_id)

    for part in ("", "/calls/1", "/result", "/events", quote(codes)):
        text = server.http.get(f"/api/runs/{run_id}{part}").text
        assert "2J" in text
        assert not {"\x1b", "\x9b", "\u2028"} & set(text)
    assert "2J" not in server.logs().replace(server.link, "")


def test_the_alert_rules_use_only_series_that_exist(server):
    rules = (Path(__file__).parents[2] / "deploy/alerts.yaml").read_text()
    used = re.findall(r'(wfe_\w+)(?:{\w+="(\w+)"})?', rules)
    assert used and {tuple(filter(None, series)) for series in used} <= metrics(server).keys()


async def test_metrics_count_workers_slots_and_open_calls(server, gates):
    queue = "wfe.agents.default"
    run_id = server.begin(gates.prelude + "await Promise.all([gated('a'), gated('b')])")
    await gates.reached("a", "b")

    found = metrics(server)
    assert found["wfe_workers",] == 1
    assert found["wfe_slots", queue] == 8
    wait_until(lambda: metrics(server)["wfe_open_calls", queue] == 2)
    gates.open()
    server.result(run_id)
    wait_until(lambda: metrics(server)["wfe_open_calls", queue] == 0)
