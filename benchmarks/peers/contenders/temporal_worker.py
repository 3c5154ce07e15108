"""What the plugin and the bare workflows have alike: a worker whose own client starts runs eagerly."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.peers.contenders import Contender
from benchmarks.peers.workload import TOOLS, Job

# Also how long a killed worker's call waits to be retried.
TIMEOUT = timedelta(seconds=10)
ACTIVITIES = {name: activity.defn(body) for name, body in TOOLS.items()}


@dataclass
class OnTemporal:
    client: Client
    task_queue: str
    arguments: Sequence[Any]

    async def run(self, job: Job) -> str:
        answer = await self.client.execute_workflow(
            "job",
            args=[job, *self.arguments],
            id=job.id,
            task_queue=self.task_queue,
            request_eager_start=True,
        )
        return str(answer)

    async def recover(self, job: Job) -> str:
        return str(await self.client.get_workflow_handle(job.id).result())


@asynccontextmanager
async def serve(
    name: str,
    workflow: type,
    arguments: Sequence[Any],
    *,
    activities: Sequence[Callable[..., Any]] = (),
    plugins: Sequence[Any] = (),
) -> AsyncIterator[Contender]:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    # The sandbox stays on, but imports nothing anew for each run.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("benchmarks")
    async with Worker(
        client,
        task_queue=name,
        workflows=[workflow],
        activities=[*ACTIVITIES.values(), *activities],
        workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
    ):
        yield OnTemporal(client, name, arguments)
