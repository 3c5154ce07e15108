"""Time a turn: one run from start to result, over its turns. Every request holds the whole history."""

import statistics
from collections.abc import Sequence

from benchmarks.peers.arena import new_arena
from benchmarks.peers.workload import Job
from benchmarks.rounds import Figures, Sample, interleave


async def measure(names: Sequence[str], rounds: int, turns: int) -> Figures:
    async with new_arena(names) as arena:

        async def take(name: str) -> Sample:
            job, before = Job(turns), arena.cpu(name)
            seconds = await arena.run(name, job)
            cpu = arena.cpu_since(name, before, turns)
            sizes = (await arena.ask_world("account", job))["sizes"]
            return {"ms": seconds / turns * 1000, **cpu, "request_kb": statistics.mean(sizes) / 1000}

        for name in names:
            await arena.run(name, Job(min(turns, 20)))
        return await interleave(names, rounds, take)
