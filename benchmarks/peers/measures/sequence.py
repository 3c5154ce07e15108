"""Four agents in sequence, one reply each, from start to result. A round is the median of several runs."""

import statistics
from collections.abc import Sequence

from benchmarks.peers.arena import new_arena
from benchmarks.peers.workload import AGENTS, Job
from benchmarks.rounds import Figures, Sample, interleave


async def measure(names: Sequence[str], rounds: int, runs: int) -> Figures:
    async with new_arena(names) as arena:

        async def take(name: str) -> Sample:
            before = arena.cpu(name)
            seconds = [await arena.run(name, Job(agents=AGENTS)) for _ in range(runs)]
            return {"ms": statistics.median(seconds) * 1000, **arena.cpu_since(name, before, runs)}

        for name in names:
            await take(name)
        return await interleave(names, rounds, take)
