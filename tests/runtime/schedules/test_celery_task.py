"""`wfe.start_run` on a stock Celery worker, with a broker and a result backend of the user's."""

import sys

from celery import Celery

from tests.support.nodes import RedisNode
from tests.support.waiting import PATIENCE, until

APP = """
from celery import Celery

app = Celery("own", broker="{url}", backend="{url}", include=["workflow_engine.celery_tasks"])

@app.task(name="files")
def files():
    return ["a.py"]
"""


async def test_a_chain_starts_a_run_and_a_redelivery_starts_no_other(fleet, engine, tmp_path):
    broker = RedisNode(tmp_path / "broker").start()
    command = [sys.executable, "-m", "celery", "-A", "own", "worker", "-c1", "-linfo"]
    stock = fleet.new_worker("--without-mingle", "--without-gossip", command=command)
    (stock.folder / "own.py").write_text(APP.format(url=broker.url))
    (stock.folder / "audit.js").write_text("return args")
    try:
        stock.spawn()
        fleet.add_worker()
        with Celery(broker=broker.url, backend=broker.url, set_as_current=False) as app:
            start = app.signature("wfe.start_run", kwargs={"script": "audit.js"})
            sent = (app.signature("files") | start).delay()
            run_id = sent.get(PATIENCE)
            assert (await (await engine.attach(run_id)).result()).value == ["a.py"]

            start.apply_async([["a.py"]], task_id=sent.id).forget()
            await until(lambda: stock.logs().count(f"'{run_id}'") == 2)
            assert [run.run_id async for run in engine.runs()] == [run_id]
            del sent  # while its backend is still there
        stock.stop()
    finally:
        broker.kill()
