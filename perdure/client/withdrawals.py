"""Makes a change to a tenant's grants (its limits, secrets and consents) hold on every worker.

A withdrawal is also counted in Temporal, so that a restore of the database can't undo it unnoticed.
"""

import asyncio

from temporalio.client import Client as Temporal
from temporalio.common import WorkflowIDConflictPolicy

from perdure.client.link import Link
from perdure.client.temporal import ignoring_missing_workflow, reaching
from perdure.errors import Unavailable
from perdure.logs import about, logger
from perdure.messages.positions import workflow_id
from perdure.messages.revisions import REVISION_MEMO, REVISION_WORKFLOW, revision_id
from perdure.messages.signals import WAKE
from perdure.store.tenants import quotas, tenants


async def propagate(link: Link, tenant: str, *, withdrawn: bool) -> None:
    """Wait until no worker can use the old grants, and then wake the tenant's blocked runs.

    Pass `withdrawn` if the change may have taken something away, so that the revision is raised.
    """
    await asyncio.sleep(tenants.LEASE_SECONDS)
    try:
        if withdrawn:
            await raise_revision(link, tenant)
        for run_id in await quotas.blocked_runs(link.database, tenant):
            temporal = await link.temporal()
            with about(tenant=tenant, run=run_id), ignoring_missing_workflow("wake"):
                async with reaching(temporal):
                    await temporal.get_workflow_handle(workflow_id(tenant, run_id)).signal(WAKE)
    except Unavailable as error:
        raise Unavailable(
            f"{error} The change holds, but Temporal must hear of it: repeat it later."
        ) from None


async def raise_revision(link: Link, tenant: str, *, reviewed: bool = False) -> None:
    """Raise the revision of the tenant's grants in PostgreSQL, and then its copy in Temporal.

    A database that is behind the copy was restored from a backup. It is left behind, unless a person has
    `reviewed` the grants.
    """
    temporal = await link.temporal()
    copy = await _revision_in_temporal(temporal, tenant)
    if copy > (await tenants.grants(link.database, tenant)).revision and not reviewed:
        with about(tenant=tenant):
            logger.info("The revision of the grants is not raised: the database is behind Temporal's copy.")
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


async def _revision_in_temporal(temporal: Temporal, tenant: str) -> int:
    with about(tenant=tenant), ignoring_missing_workflow("read the revision of the grants from"):
        async with reaching(temporal):
            described = await temporal.get_workflow_handle(revision_id(tenant)).describe()
        return int(await described.memo_value(REVISION_MEMO, 0))
    return 0
