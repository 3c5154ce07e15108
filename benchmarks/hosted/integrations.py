"""The frameworks' own ways of being durable, each with its model and tool calls recorded."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from dbos import DBOS
from dbos_openai_agents import DBOSRunner
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.hosted import agents_of
from benchmarks.peers.workload import file_record

# Runs the job with this brief, and returns the answer.
Contender = Callable[[str], Awaitable[str]]
_on_temporal: list[Any] = []


@workflow.defn(name="job")
class Job:
    @workflow.run
    async def run(self, brief: str) -> str:
        return await agents_of.run_pydantic_ai(_on_temporal[0], brief)


async def start(started: AsyncExitStack, database_url: str, temporal_address: str) -> dict[str, Contender]:
    DBOS(config={"name": "clerk", "system_database_url": database_url, "log_level": "WARNING"})
    step = DBOS.step()(file_record)
    pydantic = agents_of.of_pydantic_ai(step, name="on_dbos", capabilities=[DBOSDurability()])
    openai = agents_of.of_openai_agents(step)

    async def pydantic_on_dbos(brief: str) -> str:
        return await agents_of.run_pydantic_ai(pydantic, brief)

    async def openai_on_dbos(brief: str) -> str:
        return await agents_of.run_openai_agents(openai, brief, DBOSRunner)

    found: dict[str, Contender] = {
        "pydantic_ai on DBOS": DBOS.workflow()(pydantic_on_dbos),
        "openai_agents on DBOS": DBOS.workflow()(openai_on_dbos),
    }
    DBOS.launch()
    started.callback(DBOS.destroy)

    _on_temporal.append(agents_of.of_pydantic_ai(name="on_temporal", capabilities=[TemporalDurability()]))
    client = await Client.connect(temporal_address, plugins=[PydanticAIPlugin()])
    worker = Worker(
        client,
        task_queue="clerk",
        workflows=[Job],
        plugins=[AgentPlugin(_on_temporal[0])],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    await started.enter_async_context(worker)
    found["pydantic_ai on Temporal"] = lambda brief: client.execute_workflow(
        "job", brief, id=brief, task_queue="clerk"
    )

    saver = await started.enter_async_context(AsyncPostgresSaver.from_conn_string(database_url))
    await saver.setup()
    graph = agents_of.of_langchain(checkpointer=saver)
    found["langchain on its checkpointer"] = partial(agents_of.run_langchain, graph, durability="sync")
    return found
