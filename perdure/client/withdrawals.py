"""Makes a change to a tenant's grants hold: on every worker, and after a restore of the database."""

import asyncio
import contextlib

from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from perdure.client.link import Link
from perdure.client.temporal import reaching
from perdure.errors import Unavailable
from perdure.messages.positions import workflow_id
from perdure.messages.revisions import REVISION_MEMO, REVISION_WORKFLOW, revision_id
from perdure.messages.signals import WAKE
from perdure.store.tenants import quotas, tenants


async def settle(link: Link, tenant: str, *, withdrawn: bool) -> None:
    """After a change. Returns once no worker can act on what came before it."""
    await asyncio.sleep(tenants.LEASE_SECONDS)
    try:
        if withdrawn:
            await record(link, tenant)
        for run_id in await quotas.blocked_runs(link.database, tenant):
            temporal = await link.temporal()
            with contextlib.suppress(RPCError):
                async with reaching(temporal):
                    await temporal.get_workflow_handle(workflow_id(tenant, run_id)).signal(WAKE)
    except Unavailable as error:
        raise Unavailable(
            f"{error} The change holds, but Temporal must hear of it: repeat it later."
        ) from None


async def record(link: Link, tenant: str, *, reviewed: bool = False) -> None:
    """Raise the revision in both places. A restored database stays behind until it has been `reviewed`."""
    temporal = await link.temporal()
    copy = await _copy(temporal, tenant)
    if copy > (await tenants.grants(link.database, tenant)).revision and not reviewed:
        return
    written, revision = 0, await tenants.raise_revision(link.database, tenant, copy)
    # Two changes at once may write their copies in either order.
    while written < revision:
        async with reaching(temporal):
            await temporal.start_workflow(
                REVISION_WORKFLOW,
                id=revision_id(tenant),
                task_queue=REVISION_WORKFLOW,
                memo={REVISION_MEMO: revision},
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
                static_summary="Never runs. Keep it: it shows when a restore undoes a revocation.",
            )
        written, revision = revision, (await tenants.grants(link.database, tenant)).revision


async def _copy(temporal: Temporal, tenant: str) -> int:
    with contextlib.suppress(RPCError):
        async with reaching(temporal):
            described = await temporal.get_workflow_handle(revision_id(tenant)).describe()
        return int(await described.memo_value(REVISION_MEMO, 0))
    return 0
