"""Perdure, on its default settings, as the role that owns no table."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from benchmarks.peers.contenders import Contender
from benchmarks.peers.workload import AGENTS, INSTRUCTIONS, MAX_TURNS, WINDOW, Job, file_record, pay, record
from benchmarks.rig import next_request
from perdure import Agent, Client, Model, Pipeline, connect, tool
from perdure.definitions import App
from perdure.settings import Settings
from perdure.store import migrate
from perdure.workers.agent import agent_worker
from perdure.workers.devstack.postgres import WORKER


def _pipelines(local: bool) -> dict[str, Pipeline]:
    filing, paying = tool(effect="idempotent")(file_record), tool(effect="once")(pay)
    steps = {
        name: [Agent("clerk", instructions=INSTRUCTIONS, tools=[used], model=model, max_turns=MAX_TURNS)]
        for name, used, model in [
            ("file_record", filing, None),
            ("trimmed", filing, Model(window=WINDOW)),
            ("pay", paying, None),
        ]
    }
    steps["sequence"] = [
        Agent(f"clerk{n}", instructions=INSTRUCTIONS, reads=[f"clerk{n - 1}"] if n else [])
        for n in range(AGENTS)
    ]
    return {name: Pipeline(name, steps=each, local_activities=local) for name, each in steps.items()}


@dataclass
class Perdure:
    client: Client
    pipelines: dict[str, Pipeline]

    async def run(self, job: Job) -> str:
        name = "sequence" if job.agents > 1 else "trimmed" if job.trimmed else job.tool
        run = await self.client.start(self.pipelines[name], job.brief, id=job.id)
        return str(await run.result())

    async def recover(self, job: Job) -> str:
        """The payment is in doubt, so the run stops for a person, who finds it at the bank and says so."""
        run = self.client.run(job.id)
        await self.client.resolve((await next_request(run)).id, happened=record(1), by="benchmark")
        return str(await run.result())


@asynccontextmanager
async def serve(name: str, local: bool) -> AsyncIterator[Contender]:
    await migrate(os.environ["BENCH_DATABASE_URL"], grant_to=WORKER)
    settings, pipelines = Settings(task_queue=name), _pipelines(local)
    async with (
        agent_worker(App(list(pipelines.values())), settings) as runtime,
        # One connection to Temporal for both, as the other contenders on Temporal have.
        await connect(settings=settings, temporal=runtime.temporal) as client,
    ):
        yield Perdure(client, pipelines)
