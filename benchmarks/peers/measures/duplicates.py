"""Duplicate effects: a SIGKILL once the bank has taken a payment, and before its receipt has arrived."""

import asyncio
import contextlib
from collections.abc import Sequence

from benchmarks.peers.arena import Arena, new_arena
from benchmarks.peers.control import CallFailed
from benchmarks.peers.workload import Job
from benchmarks.rounds import Figures, Sample, summarize

_PATIENCE = 180


async def measure(names: Sequence[str], rounds: int) -> Figures:
    async with new_arena(names) as arena:

        async def kills(name: str) -> list[Sample]:
            return [await asyncio.wait_for(_take(arena, name), _PATIENCE) for _ in range(rounds)]

        # Nothing is timed, so all wait out their timeouts together.
        return dict(zip(names, map(summarize, await asyncio.gather(*map(kills, names))), strict=True))


async def _take(arena: Arena, name: str) -> Sample:
    job = Job(1, tool="pay")
    doomed = asyncio.create_task(arena.run(name, job))
    await arena.ask_world("first_payment", job)
    arena.processes[name].kill()
    with contextlib.suppress(CallFailed):
        await doomed
    await arena.processes[name].start()
    await arena.recover(name, job)
    return {"duplicates": (await arena.ask_world("account", job))["payments"] - 1}
