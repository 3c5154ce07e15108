"""A contender's process. It holds the worker and the client, and times jobs from start to result."""

import asyncio
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.peers import control, workload
from benchmarks.peers.contenders import CONTENDERS, Contender
from benchmarks.peers.workload import Job


class Host:
    def __init__(self, contender: Contender) -> None:
        self._contender = contender

    async def run(self, jobs: list[dict[str, Any]]) -> dict[str, Any]:
        """Run the jobs all at once."""
        workload.calls.clear()
        began = time.perf_counter()
        answers = await asyncio.gather(*(self._contender.run(Job(**job)) for job in jobs))
        return {"seconds": time.perf_counter() - began, "answers": answers, "calls": workload.calls.total()}

    async def recover(self, job: dict[str, Any]) -> str:
        return await self._contender.recover(Job(**job))


async def main(socket: Path, name: str) -> None:
    module = import_module(f"benchmarks.peers.contenders.{CONTENDERS[name].module}")
    async with module.serve(name, **CONTENDERS[name].options) as contender:
        await control.answer(socket, Host(contender))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
