"""The floor: the OpenAI SDK in a loop, with nothing durable."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from benchmarks.peers.contenders import Contender, chat
from benchmarks.peers.workload import TOOLS, Job


@dataclass
class BareLoop:
    tuned: bool

    async def run(self, job: Job) -> str:
        return await chat.converse(job, chat.ask, TOOLS, self.tuned)

    async def recover(self, job: Job) -> str:
        return await self.run(job)


@asynccontextmanager
async def serve(name: str, tuned: bool) -> AsyncIterator[Contender]:
    yield BareLoop(tuned)
