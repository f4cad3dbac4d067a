"""What people see, on two workers with a plain `wfe flower` and `wfe serve`."""

import asyncio
import json
import re
from dataclasses import dataclass

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleet import Fleet
from tests.support.gates import SHELL_PROVIDER
from tests.support.lab import META, mock_settings
from tests.support.model_server import MockModel
from tests.support.nodes import WFE
from tests.support.repositories import Repository
from tests.support.waiting import event_of, events_of, until
from tests.web.serving import MARKUP, Server, row
from tests.worker.dashboard import Dashboard
from workflow_engine.mcp.tools import WorkflowTools

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]

GRANTS = {"WFE_ALLOW": "write,host", "WFE_WORKSPACES": "*"}
FAILS = "await agent('paid for once'); await agent('[[fail]]', {label: 'doomed'})"


@dataclass
class Site:
    fleet: Fleet
    server: Server
    flower: Dashboard

    @property
    def workers(self):
        return [node for node in self.fleet.workers if node.is_running and "worker" in node.command]

    def metrics(self):
        families = text_string_to_metric_families(self.server.http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def new_flower(fleet, **variables):
    return fleet.new_worker(command=(WFE, "flower"), FLOWER_PORT="0", **variables)


def add_workers(fleet):
    for worker in [fleet.new_worker(**GRANTS).spawn() for _ in range(2)]:
        worker.ready()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with MockModel() as model, Fleet(folder, mock_settings(model) + SHELL_PROVIDER) as fleet:
        flower = new_flower(fleet).spawn()
        add_workers(fleet)
        with Server(fleet.lab, folder / "server") as server:
            yield Site(fleet, server, Dashboard(flower.ready()))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine(site):
    async with site.fleet.engine() as engine:
        yield engine


@pytest.fixture
def start(site, engine, page):
    """Starts a run, and opens its page."""

    async def start(script, **options):
        run = await engine.start(script, **{"meta": META} | options)
        await page.goto(site.server.page_of(run.id))
        return run

    return start


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def amount(page, index):
    return page.locator("#totals .amount").nth(index)


async def test_terminate_revokes_in_flower_but_not_from_another_site(site, start, page, gates):
    run = await start(gates.prelude + "await gated('a')", subagent_provider="sh")
    await gates.reached("a")
    revoke = f"{site.flower.url}/api/task/revoke/{run.id}"
    same_origin = {"Sec-Fetch-Site": "same-origin"}
    for headers in ({}, {"Sec-Fetch-Site": "same-site"}, same_origin | {"Host": "evil.example"}):
        assert httpx2.post(revoke, headers=headers, trust_env=False).status_code == 401
    assert (await run.status()).status == "running"

    await page.goto(f"{site.flower.url}/task/{run.id}")
    await button(page, "Terminate").click()

    assert (await run.result()).stop_reason == "cancelled"


async def test_a_run_is_resumed_once_and_linked_both_ways(site, engine, start, page):
    run = await start(FAILS)
    await expect(page.get_by_role("status")).to_have_text("completed with problems")
    await button(page, "Resume").dblclick()
    await expect(row(page, "paid for once")).to_contain_text("reused")
    await expect(page.locator("#totals")).to_contain_text("saved 15 tokens by reuse")
    successor = page.url.rpartition("/")[2]

    await page.get_by_role("link", name=f"resumed from {run.id}").click()
    await expect(page.get_by_role("link", name=f"resumed as {successor}")).to_be_visible()
    await expect(button(page, "Resume")).to_be_hidden()
    assert [r.run_id async for r in engine.runs() if r.resumed_from == run.id] == [successor]

    await page.goto(f"{site.flower.url}/task/{successor}-1")
    await expect(page.locator("#task-page")).to_contain_text(re.compile("SUCCESS.*reused", re.S))


async def test_the_page_says_beforehand_why_it_cannot_resume(start, page):
    await start(FAILS, model="mock")
    await expect(page.locator("#obstacle")).to_contain_text(re.compile("--model mock.*wfe resume"))
    await expect(button(page, "Resume")).to_be_disabled()


async def test_the_owner_of_embedded_runs_resumes_one_that_had_a_model(lab, page):
    lab.config.write_text(lab.config.read_text().replace('model = "mock"\n', ""))
    run_id = json.loads(lab.run(FAILS, "--model", "mock", "--json").stdout)["runId"]
    with Server(lab, lab.folder / "server") as server:
        assert server.post(f"/runs/{run_id}/resume", {"script": "return 1"}).is_client_error
        await page.goto(server.page_of(run_id))
        await button(page, "Resume").click()
        await expect(row(page, "paid for once")).to_contain_text("reused")
        await expect(page.get_by_role("status")).to_have_text("completed with problems")


async def test_a_migration_shows_its_branch_commit_and_diffs(site, start, page, tmp_path):
    repository = Repository.create(tmp_path / "repository", {"a.txt": "old\n"})
    script = """await shell(`echo '${args}' > a.txt`, {label: 'first'});
        await shell('echo new > b.txt', {label: 'second'})"""
    options = {"workspace": repository.url, "branch": "next", "allow": ["write", "host"]}
    run = await start(script, args=MARKUP, **options)
    changes, card = (await run.result()).changes, page.get_by_role("region", name="Changes")

    await expect(card.locator("dd")).to_have_text([changes.branch, changes.commit, "next"])
    await expect(card.locator("summary code")).to_have_text(["a.txt", "b.txt"])
    await expect(card.locator(".added")).to_have_text([f"+{MARKUP}", "+new"])
    await button(page, "second").click()
    await expect(page.get_by_role("dialog")).to_contain_text(changes.commit)
    await expect(page.get_by_role("dialog").locator("summary code")).to_have_text(["b.txt"])
    await expect(page.locator("main img, main b")).to_have_count(0)


async def test_an_isolated_call_has_a_diff(site, engine, tmp_path):
    repository = Repository.create(tmp_path / "repository", {"a.txt": "old\n"})
    script = "await agent('echo new > a.txt', {isolation: 'worktree'})"
    options = {"workspace": repository.url, "allow": ["write", "host"], "subagent_provider": "sh"}
    run = await engine.start(script, meta=META, **options)
    await run.result()
    assert "-old\n+new" in site.server.get(f"/runs/{run.id}/diff", seq=1)["patch"]


async def test_dropped_items_failed_commands_and_a_rejected_branch_are_marked(
    site, start, page, tmp_path
):
    repository = Repository.create(tmp_path / "repository", {"a.txt": "old\n"})
    script = """await shell('echo new > a.txt'); await shell('exit 3', {label: 'tests'});
        await parallel([() => { throw new Error('no such row') }]); await ask('Go on?')"""
    run = await start(script, workspace=repository.url, branch="next", allow=["write", "host"])
    await expect(page.get_by_role("status")).to_have_text("waiting")
    repository.refuse_pushes("refs/heads/next")
    await run.answer(3, "yes")

    await expect(page.get_by_role("status")).to_have_text("completed with problems")
    await expect(row(page, "tests")).to_contain_text("exited with 3")
    causes = [
        "1 command exited with an error",
        "1 item dropped",
        "next could not be",
        "no such row",
    ]
    shown = site.fleet.lab.wfe("show", run.id, "--failed").stdout
    for cause in causes:
        await expect(page.locator("#problems")).to_contain_text(cause)
        assert cause in shown
    assert "exited with 3" in shown and "#1" not in shown
    await page.goto(f"{site.server.url}/?status=failed")
    await expect(row(page, run.id[:8])).to_contain_text("1 item dropped")


async def test_an_exit_code_is_shown_everywhere_and_is_no_failed_agent(site, engine, start, page):
    run = await start("return await shell('seq 2; exit 3', {label: 'tests'})", allow=["host"])
    result = await run.result()
    assert (result.value["exitCode"], result.agents_failed, result.commands_failed) == (3, 0, 1)

    await expect(row(page, "tests")).to_contain_text("exited with 3")
    await button(page, "tests").click()
    await expect(page.get_by_role("dialog").locator("pre")).to_have_text(["seq 2; exit 3", "1\n2"])
    assert "── stdout\n1\n2" in site.fleet.lab.wfe("show", run.id, 1).stdout
    watched = site.fleet.lab.wfe("watch", run.id)
    assert watched.returncode == 0 and "#1 exited with 3: tests" in watched.stderr
    assert "#1 exited with 3: tests" in site.fleet.lab.screen_of("watch", run.id)
    reply = await WorkflowTools(engine).call("workflow_result", {"runId": run.id})
    assert reply.data["commands"] == ["#1 tests: exited with 3"]
    await page.goto(f"{site.flower.url}/task/{run.id}-1")
    await expect(page.locator("#task-page")).to_contain_text("exited with 3")


async def test_a_trial_of_a_few_calls_is_started_over_http_and_extended_on_the_page(site, page):
    script = "await parallel([...'abcde'].map(name => () => agent(name)))"
    await page.goto(site.server.page_of(site.server.begin(script, pauseAfter=1)))
    await expect(page.locator("#holdup")).to_contain_text(re.compile("1 of the 5 .* 50 tokens in"))

    await button(page, "New budget…").click()
    await page.get_by_label("Calls until a pause").fill("2")
    await button(page, "Resume with it").click()
    await expect(page.locator("#holdup")).to_contain_text("3 of the 5")
    await button(page, "Resume").click()
    await expect(page.get_by_role("status")).to_have_text("completed")


async def test_the_counts_are_the_same_everywhere(site, engine, start, page, gates):
    script = "await parallel(Array.from({length: 150}, (_, i) => () => gated(`n${i}`)))"
    gates.open("n0", "n1", "n2")
    run = await start(gates.prelude + script, subagent_provider="sh", max_concurrent_agents=2)
    await gates.reached("n3", "n4")
    lab, counts = site.fleet.lab, {"done": 3, "running": 2, "queued": 145}

    for index, count in enumerate(counts.values()):
        await expect(amount(page, index)).to_have_text(str(count))
    await expect(page.locator("#phases")).to_contain_text("3 of 150")
    assert re.search(r" 3 +2 +145 ", lab.wfe("list", "--status", "running").stdout)
    assert "3 done, 2 running, 145 queued" in lab.wfe("show", run.id[:8]).stdout.splitlines()[1]
    reply = await WorkflowTools(engine).call("workflow_status", {"runId": run.id[:8]})
    assert reply.data["counts"] == counts

    await page.get_by_role("combobox").select_option("queued")
    await page.get_by_role("searchbox").fill("n149")
    await button(page, "n149").click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("queued.*n149", re.S))

    await run.cancel()
    await expect(page.get_by_role("dialog")).to_contain_text("never started")
    await expect(amount(page, 0)).to_have_text("5")
    await expect(page.locator("#totals")).to_contain_text("145 never started")
    assert "5 of the agents began; 145 never did" in lab.wfe("result", run.id).stderr


async def test_a_failed_fire_is_found_in_two_actions_after_a_later_one_completes(
    site, engine, page, tmp_path
):
    flag = tmp_path / "fixed"
    script = f"if (await agent('ls {flag}') === null) throw new Error('the disk is missing')"
    await engine.schedules.add("nightly", script, meta=META, every="100d", subagent_provider="sh")
    for status in ("failed", "completed"):
        await engine.schedules.trigger("nightly")
        await until(lambda: site.server.get("/schedules/nightly")["fires"][0]["status"] == status)  # noqa: B023
        flag.touch()

    await page.goto(site.server.link)
    await expect(row(page, "1 of the last 2 fires failed")).to_be_visible()
    await page.get_by_role("link", name="nightly", exact=True).click()
    await row(page, "the disk is missing").get_by_role("link").click()
    await expect(page.locator("#error")).to_contain_text("the disk is missing")

    await page.get_by_role("link", name="schedule nightly").click()
    await page.get_by_role("link", name="All its runs").click()
    await expect(page.locator("#runs tbody tr")).to_have_count(2)
    await page.get_by_role("combobox", name="Status").select_option("error")
    await expect(page.locator("#runs tbody tr")).to_have_text([re.compile("schedule nightly")])
    await page.get_by_role("searchbox").fill("no such thing")
    await expect(page.locator("#runs")).to_have_text("No run matches")
    await engine.schedules.remove("nightly")


async def test_a_run_of_many_repositories_shows_how_each_one_stands(start, page, tmp_path):
    urls = [Repository.create(tmp_path / name, {name: ""}).url for name in "ab"]
    script = "if ((await shell('test -e b')).exitCode === 0) throw new Error('not here')"
    await start(script, workspaces=urls, allow=["host"])

    rows = page.get_by_role("region", name="Child runs").locator("tbody tr")
    await expect(rows).to_contain_text([re.compile("a/.*completed"), re.compile("b/.*not here")])
    await rows.get_by_role("link", name=urls[1]).click()
    await expect(page.get_by_role("status")).to_have_text("error")


async def test_a_short_id_opens_a_run_with_its_children_its_zone_and_the_end_of_its_log(
    site, engine, page
):
    script = "for (let i = 0; i < 99; i++) log(`${i}`); await ask('More?'); log('the last line')"
    run = await engine.start(script, meta=META)
    child = await engine.start("return 1", meta=META | {"name": "offspring"}, parent=run.id)
    await page.goto(site.server.page_of(run.id[:8]))
    await expect(page.locator("#facts")).to_contain_text(re.compile(r":\d\d( [AP]M)? [A-Z]{3}"))
    await expect(page.get_by_role("region", name="Child runs")).to_contain_text(child.id[:8])

    await expect(page.get_by_role("status")).to_have_text("waiting")
    await run.answer(1, "yes")
    await expect(page.locator("#log")).to_contain_text("the last line")
    is_at_end = (
        "box => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2"
    )
    assert await page.locator("#log").evaluate(is_at_end)


async def test_questions_get_forms_that_suit_their_schemas(site, start, page):
    script = """return await Promise.all([ask(args, {schema: {type: 'boolean'}}),
        ask('Which?', {schema: {type: 'string', enum: ['red', 'green']}}), ask('Why?'),
        ask('How many?', {schema: {type: 'integer'}})])"""
    run = await start(script, args=MARKUP)
    first, second, third, fourth = (page.get_by_role("form").nth(index) for index in range(4))
    await expect(first).to_contain_text(MARKUP)
    await expect(page.locator("#holdup")).to_contain_text("needs an answer")

    for text, refusal in [("three", "not JSON"), ('"three"', "does not fit")]:
        await fourth.get_by_role("textbox").fill(text)
        await expect(fourth.get_by_role("alert")).to_be_hidden()
        await button(fourth, "Answer").click()
        await expect(fourth.get_by_role("alert")).to_contain_text(refusal)
    await fourth.get_by_role("textbox").fill("3")
    await button(fourth, "Answer").click()
    await third.get_by_role("textbox").fill("12")
    await button(third, "Answer").click()
    await button(second, "green").click()
    await button(first, "No").click()

    assert (await run.result()).value == [False, "green", "12", 3]
    await expect(page.get_by_role("form")).to_have_count(0)


async def test_a_second_answer_and_a_pause_of_an_ended_run_are_refused(start, page):
    run = await start("return await ask('Ship it?', {schema: {type: 'boolean'}})")

    async def once_it_has_ended(route):
        if not (await run.status()).settled:
            await run.answer(1, True)
            await run.result()
        await route.continue_()

    await page.route(re.compile("/(answer|pause)$"), once_it_has_ended)
    await button(page, "No").click()
    await expect(page.get_by_role("alert")).to_contain_text("it was answered")
    await expect(page.get_by_role("status")).to_have_text("completed")
    await button(page, "Dismiss").click()
    assert (await run.result()).value is True

    run = await start("return await ask('Ship it?')")
    await button(page, "Pause").click()
    await expect(page.get_by_role("status")).to_have_text("completed")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be paused")


async def test_a_run_is_paused_and_goes_on_with_a_new_budget(engine, start, page, gates):
    script = gates.prelude + "await gated('a'); return await gated('b')"
    run = await start(script, subagent_provider="sh", budget=100)
    await gates.reached("a")
    await button(page, "Pause").click()
    await expect(page.locator("#holdup")).to_contain_text("it is paused")
    gates.open()
    await expect(row(page, "queued")).to_contain_text("b")

    await button(page, "New budget…").click()
    await page.get_by_label("Output tokens").fill("5000")
    await button(page, "Resume with it").click()

    await expect(page.locator("#result")).to_have_text("b")
    assert run.id in page.url and gates.counts() == {"a": 1, "b": 1}
    assert (await engine.store.runs.config(run.id)).budget == 5000


async def test_a_transcript_is_live(start, page, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    use = ["run_command", {"command": "until test -e go; do sleep 0.02; done"}]
    script = "await agent(args, {label: 'slow'})"
    await start(script, args=f"[[use {json.dumps(use)}]]", workspace=folder, allow=["host"])
    await button(page, "slow").click()
    panel = page.get_by_role("dialog")
    await expect(panel.get_by_role("heading", name="Transcript: tool-call")).to_be_visible()
    await expect(panel.locator(".badge")).to_have_text("running")

    (folder / "go").touch()
    await expect(panel.get_by_role("heading", name="Transcript: tool-result")).to_be_visible()


async def test_the_counters_outlive_their_runs_and_the_log_gives_a_cause(site, engine):
    before = site.metrics()
    first = await engine.start(FAILS, meta=META)
    await first.result()
    second = await engine.resume(first.id[:8])
    await second.result()
    for run in (second, first):
        await engine.delete(run.id)

    rises = {name: amount - before.get(name, 0) for name, amount in site.metrics().items()}
    counted = ("wfe_calls_total", "wfe_call_failures_total", "wfe_cache_hits_total")
    assert [rises[name,] for name in counted] == [3, 2, 1]
    assert [rises["wfe_tokens_total", kind] for kind in ("input", "output")] == [10, 5]

    def causes():
        lines = (line for worker in site.workers for line in worker.logs().splitlines())
        return [json.loads(line)["cause"] for line in lines if first.id in line and "cause" in line]

    assert "HTTP 400" in (await until(causes))[0]


async def test_a_frozen_or_stopped_server_is_in_view_and_all_recovers(site, engine, page, gates):
    script = gates.prelude + "for (let i = 0; i < 50; i++) log(`${i}`); await gated('a')"
    run = await engine.start(script, meta=META, subagent_provider="sh")
    await page.set_viewport_size({"width": 800, "height": 400})
    await page.goto(site.server.page_of(run.id))
    await page.locator("#log").scroll_into_view_if_needed()
    notice = page.get_by_role("alert").filter(has_text="not answering")

    site.server.freeze()
    await expect(notice).to_be_in_viewport()
    site.server.thaw()
    await expect(notice).to_have_count(0)

    port = site.server.url.rpartition(":")[2]
    site.server.stop()
    await button(page, "a").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_be_in_viewport()
    gates.open()
    site.server.command[site.server.command.index("--port") + 1] = port
    await asyncio.to_thread(site.server.start)
    await expect(page.get_by_role("dialog").locator(".badge")).to_have_text("completed")
    await expect(notice).to_have_count(0)


async def test_the_death_of_every_worker_is_in_view_and_flower_agrees_with_the_ledger(
    site, start, page, browser, gates
):
    script = "await agent('true'); await parallel([...'abcd'].map(name => () => gated(name)))"
    await page.set_viewport_size({"width": 800, "height": 400})
    run = await start(gates.prelude + script, subagent_provider="sh")
    await gates.reached(*"abcd")
    await page.locator("#calls").scroll_into_view_if_needed()
    for worker in site.workers:
        worker.kill()
    restarted = new_flower(site.fleet, FLOWER_BASIC_AUTH="me:open").spawn()

    await expect(page.get_by_text("no worker is answering")).to_be_in_viewport()
    await expect(page.locator("#calls .badge")).to_have_text(["completed", *["queued"] * 4])
    assert site.metrics()["wfe_oldest_holdup_seconds", "workers"] > 0
    add_workers(site.fleet)
    await event_of(run, "agent-retry", count=4)
    await expect(page.locator("#calls .badge")).to_have_text(["completed", *["running"] * 4])
    await expect(page.locator("#holdup")).to_be_hidden()

    flower = Dashboard(restarted.ready(), ("me", "open"))
    login = {"username": "me", "password": "open"}
    async with await browser.new_page(http_credentials=login) as arrival:
        await arrival.goto(f"{flower.url}/task/{run.id}")
        await button(arrival, "Terminate").click()
        assert (await run.result()).stop_reason == "cancelled"
    assert "Basic" in Dashboard(restarted).get("/api/tasks").headers["WWW-Authenticate"]

    ends = {e.child_id: (e.worker, e.time / 1000) for e in await events_of(run, "agent-end")}

    def ends_in_flower():
        tasks = flower.json(f"/api/tasks?search={run.id}-")
        return {id: (t["worker"], t["succeeded"] or t["revoked"]) for id, t in tasks.items()}

    await until(lambda: ends_in_flower() == ends, ends)
