"""Starts the queued runs of tenants that flood the task queue, at a pace that leaves room for other tenants.

The pace needs no setting. It follows from how long a worker takes to open a run, which grows with the load
on the workers, on Temporal and on PostgreSQL alike.
"""

import asyncio
import time

from perdure.activities.core.runtime import Runtime
from perdure.client.link import Link
from perdure.messages.signals import WAKE
from perdure.store import processes
from perdure.store.tenants import floods

# How often the flooding tenants and the others are looked up.
_ROUND_SECONDS = 1.0
_POLL_SECONDS = 0.02
# An idle worker pauses for this many times as long as the last run took to open.
_PAUSE_FACTOR = 2.0
# Neither the wait for a run to open nor the pause lasts longer, so a flood always moves.
_LONGEST_SECONDS = 5.0


async def start_flooded_runs(runtime: Runtime, link: Link) -> float:
    """Start queued runs for one round, and return the seconds until the next round."""
    task_queue = runtime.settings.task_queue
    if not (tenants := await floods.flooding(link.database, task_queue)):
        return _ROUND_SECONDS
    others = {*runtime.serving, *await processes.served(link.database, task_queue)} - tenants
    until = time.monotonic() + _ROUND_SECONDS
    while tenants and time.monotonic() < until:
        for tenant in sorted(tenants):
            began, used = time.monotonic(), time.process_time()
            if not await _start_next(link, tenant, task_queue, 1 if others else floods.BACKLOG):
                tenants.remove(tenant)
            elif others:
                took = time.monotonic() - began
                await asyncio.sleep(pause(took, (time.process_time() - used) / took))
    return 0.0


def pause(took: float, busy: float) -> float:
    """Return the seconds between two starts. `busy` is the share of a core that this worker was using."""
    return min(_PAUSE_FACTOR * took / max(1 - busy, 0.1), _LONGEST_SECONDS)


async def _start_next(link: Link, tenant: str, task_queue: str, most: int) -> bool:
    """Start the tenant's next runs, and wait until they are open. Returns whether there were any."""
    if not (taken := await floods.take(link.database, tenant, task_queue, most)):
        return False
    until = time.monotonic() + _LONGEST_SECONDS
    waiting = await floods.still_unopened(link.database, tenant, taken)
    # Each has a workflow whose start is delayed. A start with a signal ends that delay.
    await asyncio.gather(*(link.start_workflow(run, signal=WAKE) for run in waiting))
    while waiting and time.monotonic() < until:
        await asyncio.sleep(_POLL_SECONDS)
        waiting = await floods.still_unopened(link.database, tenant, taken)
    return True
