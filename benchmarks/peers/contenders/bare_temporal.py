"""Temporal's floor: a workflow of one or four ordinary activities, which do nothing or ask the model."""

from contextlib import AbstractAsyncContextManager

from temporalio import activity, workflow

from benchmarks.peers.contenders import Contender, chat, temporal_worker
from benchmarks.peers.contenders.temporal_worker import TIMEOUT
from benchmarks.peers.workload import AGENTS, Job, calls


@activity.defn
async def echo(text: str) -> str:
    calls["echo"] += 1
    return text


@activity.defn
async def ask(text: str) -> str:
    return str((await chat.ask([{"role": "user", "content": text}], "file_record", tuned=True))["content"])


@workflow.defn(name="job")
class InSequence:
    @workflow.run
    async def run(self, job: Job, steps: list[str]) -> str:
        text = job.brief
        if job.tool == "pay":
            await workflow.execute_activity("pay", job.id, start_to_close_timeout=TIMEOUT)
            return text
        for step in steps:
            text = await workflow.execute_activity(step, text, start_to_close_timeout=TIMEOUT)
        return text


def serve(name: str, four: bool, asking: bool) -> AbstractAsyncContextManager[Contender]:
    steps = ["ask" if asking else "echo"] * (AGENTS if four else 1)
    return temporal_worker.serve(name, InSequence, [steps], activities=[echo, ask])
