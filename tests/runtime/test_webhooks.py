"""A run's webhook hears of its failure, its questions and, if asked, its completion."""

from tests.support.lab import META
from tests.support.waiting import until


async def test_by_default_a_question_and_a_failure_are_posted_and_a_refused_post_is_repeated(
    fleet, engine, webhook
):
    fleet.add_worker(WFE_WEBHOOK_OPS=f"{webhook.url}/shaky")
    await (await engine.start("return 1", meta=META, webhook="ops")).result()
    run = await engine.start("throw Error(await ask('Why?'))", meta=META, webhook="ops")
    await until(lambda: len(webhook.posts) == 2)
    await run.answer(1, "because")
    await until(lambda: len(webhook.posts) == 3)
    refused, question, failure = webhook.posts
    assert (refused["id"], question["text"]) == (question["id"], f"Run {run.id} (test) asks: Why?")
    assert (failure["event"], failure["run"]["runId"]) == ("failed", run.id)
    assert "because" in failure["text"]
    await until(lambda: not fleet.redis.client.exists("wfe:posts"))


def test_an_embedded_run_posts_its_end_before_the_command_exits(lab, webhook):
    lab.env["WFE_WEBHOOK_OPS"] = webhook.url
    assert lab.run("return 1", "--webhook", "ops", "--webhook-on", "completed").returncode == 0
    assert [post["event"] for post in webhook.posts] == ["completed"]


async def test_a_run_that_holds_up_its_schedule_is_posted_once(fleet, engine, webhook):
    fleet.add_worker(WFE_WEBHOOK_OPS=webhook.url)
    hanging = "await new Promise(wake => setTimeout(wake, 1e8))"
    await engine.schedules.add("s", hanging, meta=META, every="1s", webhook="ops")

    async def has_skipped_thrice():
        return len((await engine.schedules.get("s")).fires) > 3

    await until(has_skipped_thrice)
    run_id = (await engine.schedules.pause("s")).fires[-1].run_id
    await until(lambda: webhook.posts)
    assert [post["text"] for post in webhook.posts] == [
        f"Schedule s skipped a fire: run {run_id} was still going"
    ]
    await (await engine.attach(run_id)).cancel()
    await engine.schedules.remove("s")


async def test_a_run_of_many_repositories_posts_how_many_failed(fleet, engine, webhook, tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        folder.mkdir()
    fleet.add_worker(WFE_WEBHOOK_OPS=webhook.url, WFE_WORKSPACES="*")
    await engine.start("throw Error()", meta=META, webhook="ops", workspaces=folders)
    [post] = await until(lambda: webhook.posts)
    assert "failed: 2 " in post["text"]
    await until(lambda: not fleet.redis.client.exists("wfe:posts"))
