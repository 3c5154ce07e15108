"""A long run: the time of its last turns, and the bytes that it leaves.

Each run has new servers, so that no other run's rows are written or deleted while it is weighed.
"""

import asyncio
import statistics
from collections.abc import Sequence
from functools import partial

from benchmarks.peers.arena import Arena, new_arena
from benchmarks.peers.contenders import SLOW
from benchmarks.peers.control import CallFailed
from benchmarks.peers.workload import RESULT_BYTES, Job
from benchmarks.rounds import Figures, Sample, interleave

# Long enough to hold several trims or rebuilds.
STRETCH = 100


async def trimmed(names: Sequence[str], rounds: int, turns: int) -> Figures:
    return await interleave(names, rounds, partial(_take, turns=turns, trim=True, budget=None), once=SLOW)


async def untrimmed(names: Sequence[str], rounds: int, turns: int, budget: float) -> Figures:
    """A run that is stopped gives the figures of the turn that it reached. The model refuses no size."""
    return await interleave(names, rounds, partial(_take, turns=turns, trim=False, budget=budget))


async def _take(name: str, turns: int, trim: bool, budget: float | None) -> Sample:
    async with new_arena([name]) as arena:
        await arena.run(name, Job(min(turns, 10), trimmed=trim))
        job, empty = Job(turns, trimmed=trim), await arena.stored(name)
        late = asyncio.create_task(_cpu_at(arena, name, job, max(turns - STRETCH, 0)))
        found: dict[str, float | str] = {}
        try:
            await asyncio.wait_for(arena.run(name, job), budget)
            found |= arena.cpu_since(name, await late, min(turns, STRETCH))
        except TimeoutError:
            found["stopped"] = f"out of time after {budget:g} s"
        except CallFailed as error:
            if trim:
                raise
            found["stopped"] = str(error)
        late.cancel()
        arena.processes[name].kill()
        seen = await arena.ask_world("account", job)
        grown = {part: size - empty[part] for part, size in (await arena.stored(name)).items()}
    times, reached = seen["times"][-STRETCH - 1 :], seen["turns"][-1]
    if not reached:
        raise CallFailed(f"{name} made no turn: {found['stopped']}")
    return {
        "ms": (times[-1] - times[0]) / (len(times) - 1) * 1000,
        "turn_reached": reached,
        **found,
        "request_kb": statistics.mean(seen["sizes"][-STRETCH:]) / 1000,
        "times_payloads": sum(grown.values()) / (reached * RESULT_BYTES),
        **{f"{part}_mb": size / 1e6 for part, size in grown.items()},
    }


async def _cpu_at(arena: Arena, name: str, job: Job, turn: int) -> dict[str, float]:
    await arena.ask_world("reach", job, turn=turn)
    return arena.cpu(name)
