import re

import pytest
from playwright.async_api import expect

from tests.support.lab import META
from tests.web.serving import MARKUP, row

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_live_run_is_followed_cancelled_and_resumed(server, page, gates):
    script = "phase('First'); await gated('one'); phase('Second'); return await gated('two')"
    run_id = server.begin(gates.prelude + script)
    await page.goto(server.link)
    await page.locator(f"a[href='/runs/{run_id}']").click()
    await expect(row(page, "First")).to_contain_text("running")

    gates.open("one")
    await expect(row(page, "First")).to_contain_text("completed")
    await expect(row(page, "Second")).to_contain_text("running")
    await page.get_by_role("button", name="Cancel run").click()
    await page.get_by_role("button", name="Keep it going").click()
    assert server.get(f"/runs/{run_id}/status")["status"] == "running"
    await page.get_by_role("button", name="Cancel run").click()
    await page.get_by_role("button", name="Cancel it").click()
    await expect(page.get_by_role("status")).to_have_text("cancelled")
    await expect(row(page, "Second")).to_contain_text("cancelled")
    assert server.result(run_id)["stopReason"] == "cancelled"

    gates.open()
    await page.get_by_role("button", name="Resume").click()
    await expect(row(page, "First")).to_contain_text("reused")
    await expect(page.get_by_role("region", name="Result")).to_contain_text("two")


@pytest.mark.parametrize(("address", "links"), [("https://forge.test/pull/7", 1), ("data:,x", 0)])
async def test_a_pull_request_is_a_link_only_to_the_web(server, page, address, links):
    async def with_pull_request(route):
        progress = await (await route.fetch()).json()
        progress["run"]["changes"] = {"pullRequest": address}
        await route.fulfill(json=progress)

    await page.route("**/runs/*/progress*", with_pull_request)
    await page.goto(server.page_of(server.begin("return 1")))
    await expect(page.get_by_role("region", name="Changes")).to_contain_text(address)
    await expect(page.get_by_role("link", name=address)).to_have_count(links)
    await page.unroute_all(behavior="ignoreErrors")


async def test_markup_shows_as_text_and_a_call_opens_by_keyboard(server, page):
    script = "phase(args); log(args); return await agent(`echo '${args}'`, {label: args})"
    run_id = server.begin(script, args=MARKUP, meta={"name": MARKUP, "description": MARKUP})
    await page.goto(server.page_of(run_id))
    await expect(page.locator("#result")).to_have_text(MARKUP)
    await expect(row(page, MARKUP)).to_contain_text("completed")

    await page.get_by_role("button", name=MARKUP).press("Enter")
    panel = page.get_by_role("dialog")
    await expect(panel.locator("pre")).to_have_text([f"echo '{MARKUP}'", MARKUP])
    await expect(page.locator("main img, main b, dialog img, dialog b")).to_have_count(0)
    child_id = server.get(f"/runs/{run_id}/calls/1")["childId"]
    task = f"http://127.0.0.1:5555/task/{child_id}"
    await expect(panel.get_by_role("link")).to_have_attribute("href", task)

    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name=MARKUP)).to_be_focused()


async def test_a_failure_is_found_among_more_calls_than_fit_a_page(server, page):
    script = """await parallel(Array.from({length: 105}, (_, i) => () =>
        agent(i === 103 ? 'echo out of paper >&2; exit 1' : 'echo ok', {label: `item ${i}`})))"""
    await page.goto(server.page_of(server.begin(script)))
    await expect(page.locator("#range")).to_have_text("1–100 of 105")  # noqa: RUF001

    await page.get_by_role("button", name="Next").click()
    await expect(page.locator("#calls tbody tr")).to_have_count(5)
    await page.get_by_role("combobox").select_option("failed")
    await expect(page.locator("#calls tbody tr")).to_have_text([re.compile("item 103.*of paper")])


async def test_the_list_needs_the_token_which_no_address_keeps(server, page, shared_fleet):
    async with shared_fleet.engine() as engine:
        await engine.schedules.add(
            "nightly", "return 1", meta=META, every="100d", subagent_provider="echo"
        )
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        await page.goto(server.url)
        await expect(page.get_by_role("alert")).to_contain_text("needs its token")

        await page.goto(server.link)
        await expect(row(page, "nightly")).to_contain_text("active")
        await engine.schedules.remove("nightly")

    await expect(page.get_by_text("No schedules")).to_be_visible()
    for address in [page.url, *addresses]:
        assert address.startswith(server.url)
        assert server.token not in address


async def test_a_page_shows_a_refusal_until_it_passes_and_repeats_no_line(server, page):
    run_id = server.begin("log('once'); await agent('echo hi')")
    await page.goto(server.page_of(run_id))
    await page.locator("#result-card").wait_for()

    outage = {"status": 503, "json": {"error": "Redis has not answered"}}
    await page.route("**/progress?*", lambda route: route.fulfill(**outage))
    await expect(page.get_by_role("alert")).to_contain_text("Redis has not answered")

    await page.unroute_all()
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert (await page.locator("#log").inner_text()).count("once") == 1
