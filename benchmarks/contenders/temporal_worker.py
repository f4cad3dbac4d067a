"""The programs as Temporal workflows, and a tuned worker for them: `ADDRESS NAME MODE`."""

import asyncio
import sys
import time
from datetime import timedelta

import uvloop
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import PollerBehaviorAutoscaling, UnsandboxedWorkflowRunner, Worker

from benchmarks.contenders import PATIENCE, SLOTS, STAMP_SECONDS, prompts

QUEUE = "benchmark"
SECOND = timedelta(seconds=1)
# Short timeouts would fire under load, so only recovery has them.
MODES = {"steady": {}, "recovering": {"sticky_queue_schedule_to_start_timeout": SECOND}}
RECOVERING = {"heartbeat_timeout": SECOND, "retry_policy": RetryPolicy(SECOND / 10)}


@activity.defn
async def echo(prompt):
    return prompt


@activity.defn
async def sleeper(prompt):
    await asyncio.sleep(1)
    return prompt


@activity.defn
async def stamper(prompt):
    await asyncio.sleep(STAMP_SECONDS)
    return time.time()


def call(child, prompt, **options):
    return workflow.execute_activity(
        child, prompt, start_to_close_timeout=PATIENCE * SECOND, **options
    )


@workflow.defn(name="empty")
class Empty:
    @workflow.run
    async def run(self, size):
        return 1


@workflow.defn(name="chain")
class Chain:
    @workflow.run
    async def run(self, size):
        value = "x"
        for _ in range(size):
            value = await call(echo, value)
        return value


@workflow.defn(name="fan_out")
class FanOut:
    @workflow.run
    async def run(self, size):
        return await asyncio.gather(*(call(echo, prompt) for prompt in prompts(size)))


@workflow.defn(name="sleepers")
class Sleepers:
    @workflow.run
    async def run(self, size):
        return await asyncio.gather(*(call(sleeper, prompt) for prompt in prompts(size)))


@workflow.defn(name="stamps")
class Stamps:
    @workflow.run
    async def run(self, size):
        return [await call(stamper, "x", **RECOVERING) for _ in range(size)]


async def work(client, **options):
    worker = Worker(
        client,
        task_queue=QUEUE,
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=SLOTS,
        max_concurrent_workflow_tasks=SLOTS,
        max_eager_activity_reservations_per_workflow_task=SLOTS,  # The default is 3.
        workflow_task_poller_behavior=PollerBehaviorAutoscaling(),
        activity_task_poller_behavior=PollerBehaviorAutoscaling(),
        **options,
    )
    async with worker:
        print(client.identity, "ready")
        await asyncio.Event().wait()


async def main(address, name, mode):
    await work(
        await Client.connect(address, identity=name),
        workflows=[Empty, Chain, FanOut, Sleepers, Stamps],
        activities=[echo, sleeper, stamper],
        **MODES[mode],
    )


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
