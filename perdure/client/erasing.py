"""Finishes an erasure that has begun in PostgreSQL. Any process may repeat any of these steps."""

import asyncio
import time
from datetime import datetime

from pydantic import BaseModel
from temporalio.client import Client as Temporal

from perdure.client import histories
from perdure.client.link import Link, ticks
from perdure.logs import about
from perdure.messages.positions import DEFAULT_TENANT, workflow_id
from perdure.store.tenants import erasures, retention
from perdure.store.tenants.erasures import Task

ERASURE_WAIT = 300.0
_BATCH = 200
_AT_ONCE = 8


class Erasure(BaseModel):
    """The receipt for an erasure, with counts of what was removed and of what is left to remove.

    `run` is None if the whole tenant was erased.
    """

    number: int
    tenant: str
    run: str | None
    begun_at: datetime
    # None until everything has been removed.
    finished_at: datetime | None
    runs: int
    memories: int
    rows: int
    histories: int
    vms: int
    snapshot_bytes: int
    workflows_left: int
    vms_left: int
    # Runs that were forked from this one. Each has its own copy of the past.
    forks: list[str]
    # The numbers of the receipts of other runs, which were erased because they repeated a memory of this one.
    caused: list[int]
    # The number of undos that were still owed. They can't be carried out, since their arguments are erased.
    debts: int = 0


async def carry_out(link: Link, tenant: str, number: int, wait: float = ERASURE_WAIT) -> Erasure:
    """Delete the Temporal histories, wait for the VM hosts to do their part, and return the receipt.

    After `wait` seconds it returns an unfinished receipt, and workers take the erasure over.
    """
    deadline = time.monotonic() + wait
    database, temporal = link.database, await link.temporal()
    receipt = await _receipt(link, tenant, number)
    if receipt.run is None and tenant != DEFAULT_TENANT:
        # A workflow that no worker has opened is unknown to PostgreSQL, and holds its input all the same.
        prefix = workflow_id(tenant, "*").removesuffix("*")
        await erasures.add_workflows(database, tenant, number, await histories.ids_under(temporal, prefix))
    deleting: set[str] = set()
    slots = asyncio.Semaphore(_AT_ONCE)

    async def advance(task: Task) -> None:
        async with slots:
            with about(tenant=tenant, run=receipt.run):
                await _advance(link, temporal, task, deleting)

    async for _ in ticks(wait, longest=1):
        await asyncio.gather(*map(advance, await erasures.temporal_tasks(database, tenant, number, _BATCH)))
        await erasures.finish(database, tenant, number)
        receipt = await _receipt(link, tenant, number)
        if receipt.finished_at and not receipt.workflows_left:
            break
    for other in receipt.caused:
        await carry_out(link, tenant, other, max(deadline - time.monotonic(), 0))
    return receipt


async def _advance(link: Link, temporal: Temporal, task: Task, deleting: set[str]) -> None:
    """Stop one workflow and ask Temporal to delete its executions. Finish the task once none is found."""
    await histories.stop(temporal, task.name)
    found = await histories.executions(temporal, task.name)
    if not found:
        await erasures.finish_task(link.database, task)
        return
    await erasures.count_histories(link.database, task, len(found))
    for run_id in found:
        if run_id not in deleting:
            await histories.delete(temporal, task.name, run_id)
            deleting.add(run_id)


async def delete_histories(link: Link, leftover: retention.Leftover) -> None:
    """Have Temporal delete the histories of a run that has expired, or of a resident that was erased."""
    temporal = await link.temporal()
    for run_id in await histories.executions(temporal, leftover.name):
        # A resident of the same name may have begun afresh since.
        if leftover.kind != "resident" or await histories.began_by(
            temporal, leftover.name, run_id, leftover.since
        ):
            await histories.delete(temporal, leftover.name, run_id)
    await retention.finish(link.database, leftover)


async def _receipt(link: Link, tenant: str, number: int) -> Erasure:
    [row] = await erasures.receipts(link.database, tenant, number - 1, 1)
    return Erasure(**row)
