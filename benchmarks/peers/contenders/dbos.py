"""DBOS: the loop is an async workflow, and each model call and tool call is a step.

DBOS stores what steps return and not what they are given, so only what is sent needs trimming.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from dbos import DBOS, SetWorkflowID

from benchmarks.peers.contenders import Contender, chat
from benchmarks.peers.workload import TOOLS, Job

_ask = DBOS.step()(chat.ask)
_TOOLS = {name: DBOS.step()(body) for name, body in TOOLS.items()}


@DBOS.workflow()
async def agent(job: Job, tuned: bool) -> str:
    return await chat.converse(job, _ask, _TOOLS, tuned)


@dataclass
class Dbos:
    tuned: bool

    async def run(self, job: Job) -> str:
        with SetWorkflowID(job.id):
            return str(await agent(job, self.tuned))

    async def recover(self, job: Job) -> str:
        # Launching has already resumed it.
        return str(await (await DBOS.retrieve_workflow_async(job.id)).get_result())


@asynccontextmanager
async def serve(name: str, tuned: bool) -> AsyncIterator[Contender]:
    url = os.environ["BENCH_DATABASE_URL"]
    DBOS(config={"name": name, "system_database_url": url, "enable_otlp": False, "log_level": "WARNING"})
    DBOS.launch()
    try:
        yield Dbos(tuned)
    finally:
        DBOS.destroy()
