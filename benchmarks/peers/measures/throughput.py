"""Turns a second: many runs started at once in one process, until the last has its result."""

from collections.abc import Sequence

from benchmarks.peers.arena import new_arena
from benchmarks.peers.contenders import SLOW
from benchmarks.peers.workload import Job
from benchmarks.rounds import Figures, Sample, interleave


async def measure(names: Sequence[str], rounds: int, runs: int, turns: int) -> Figures:
    async with new_arena(names) as arena:

        async def take(name: str) -> Sample:
            before = arena.cpu(name)
            seconds = await arena.run(name, *(Job(turns) for _ in range(runs)))
            return {"turns_a_second": runs * turns / seconds, **arena.cpu_since(name, before, runs * turns)}

        # As many at once, so that the pools are full.
        for name in names:
            await arena.run(name, *(Job(2) for _ in range(runs)))
        return await interleave(names, rounds, take, once=SLOW)
