"""An agent on pydantic-ai's Temporal integration, and its worker: `ADDRESS NAME MODEL_URL`.

Each request to the model and each tool call is an activity.
"""

import sys

import pydantic_ai
import uvloop
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from temporalio import workflow
from temporalio.client import Client

from benchmarks.contenders.agents import look_up
from benchmarks.contenders.temporal_worker import work

pydantic_ai.BANNER_ENABLED = False


def new_agent(model_url):
    model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=model_url, api_key="dummy"))
    return pydantic_ai.Agent(
        model, name="subagent", tools=[look_up], capabilities=[TemporalDurability()]
    )


@workflow.defn(name="agent")
class Subagent:
    agent: pydantic_ai.Agent

    @workflow.run
    async def run(self, task: str) -> str:
        return (await self.agent.run(task)).output


async def main(address, name, model_url):
    Subagent.agent = new_agent(model_url)
    await work(
        await Client.connect(address, identity=name, plugins=[PydanticAIPlugin()]),
        workflows=[Subagent],
        plugins=[AgentPlugin(Subagent.agent)],
    )


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
