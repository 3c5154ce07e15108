"""Compares a restored database with Temporal and the snapshot store, which were not."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from uuid import UUID

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError

from perdure.activities.vm.custody import StoredKeys
from perdure.client.link import Link
from perdure.client.temporal import reaching
from perdure.errors import Conflict, InvalidInput, NotFound
from perdure.messages.debts import DEBT_WORKFLOW, debt_workflow_id
from perdure.messages.positions import split_workflow_id, workflow_id
from perdure.messages.residents import TASK_WORKFLOW
from perdure.messages.signals import RELOAD
from perdure.settings import Settings
from perdure.store import Database, keys, processes, restores
from perdure.store.ledger import runs
from perdure.store.restores import Gap, Kind
from perdure.vmhost import SnapshotStore
from perdure.vmhost.errors import SnapshotDamaged
from perdure.workers.vm import store_url

_PAGE = 500
_LIST_SECONDS = 3600
# A worker has had the workflow in its hands at each of these.
_WORK = (
    EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED,
    EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED,
    EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT,
    EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED,
    EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED,
)


@dataclass
class Reconciled:
    # The last moment of which the restored database knows.
    known_until: datetime | None
    gaps: list[Gap] = field(default_factory=list)


async def reconcile(settings: Settings, database: Database, known_until: datetime | None) -> Reconciled:
    """Record what the restore has left unknown, and hold back each run that could repeat an effect."""
    if working := [each for each in await processes.alive(database) if each.kind != "api"]:
        raise Conflict(
            f"A {working[0].kind} on {working[0].host} was up in the last {processes.ALIVE_SECONDS:g} s. "
            "Stop all workers and VM hosts first."
        )
    link = Link(settings, database)
    temporal = await link.temporal()
    if (since := await restores.begin(database, known_until)) is None:
        return Reconciled(None)
    comparison = _Comparison(link, temporal, since)
    await comparison.workflows_begun_since()
    for tenant in await database.tenants():
        await comparison.open_work_of(tenant)
    await restores.finish(database)
    return Reconciled(since, sorted(comparison.found, key=lambda gap: (gap.tenant, gap.run_id, gap.kind)))


@dataclass
class _Comparison:
    link: Link
    temporal: Client
    since: datetime
    found: set[Gap] = field(default_factory=set)

    async def workflows_begun_since(self) -> None:
        """Find the runs that the database lacks, and the ended ones that were repaired after the backup."""
        served = await restores.pipelines(self.link.database)
        served |= {(queue, name) for queue, _ in served for name in (TASK_WORKFLOW, DEBT_WORKFLOW)}
        async with reaching(self.temporal, _LIST_SECONDS):
            listed = self.temporal.list_workflows(f"StartTime > '{self.since.isoformat()}'")
            begun = {
                each.id: each async for each in listed if (each.task_queue, each.workflow_type) in served
            }
        for execution in begun.values():
            if execution.workflow_type == DEBT_WORKFLOW:
                await self._undos_begun_since(execution)
            else:
                await self._run_begun_since(execution)

    async def _run_begun_since(self, execution: WorkflowExecution) -> None:
        try:
            tenant, run_id = split_workflow_id(execution.id)
            run = await runs.find(self.link.database, tenant, run_id)
        except (InvalidInput, runs.NoLongerKept):
            return
        except NotFound:
            # One that Temporal's own tools have started, and that no worker has seen yet, lacks nothing.
            if await self._has_worked(execution.id):
                await self._note(tenant, run_id, "run", None)
            return
        if run.ended and run.key and await self._has_worked(execution.id):
            await self._hold_back(run)

    async def _undos_begun_since(self, execution: WorkflowExecution) -> None:
        uid = UUID(execution.id.removeprefix(debt_workflow_id("")))
        for tenant in await self.link.database.tenants():
            try:
                run = await runs.by_uid(self.link.database, tenant, uid)
            except NotFound:
                continue
            await self._note(tenant, run.id, "undos", uid)

    async def open_work_of(self, tenant: str) -> None:
        database = self.link.database
        async for run in self._open_runs(tenant):
            if await self._has_worked(workflow_id(tenant, run.id), if_unknown=run.opened):
                await self._hold_back(run)
            for machine in await run.ledger(database).machines():
                if machine.facts.snapshot and not await self._is_stored(tenant, machine.facts.snapshot):
                    await self._note(tenant, run.id, "snapshot", run.uid)
        for uid in await restores.owing(database, tenant):
            if await self._has_worked(debt_workflow_id(str(uid))):
                await self._note(tenant, (await runs.by_uid(database, tenant, uid)).id, "undos", uid)
        for resident, snapshot in await restores.residents_snapshots(database, tenant):
            if not await self._is_stored(tenant, snapshot):
                await self._note(tenant, resident, "snapshot", None)

    async def _open_runs(self, tenant: str) -> AsyncIterator[runs.Run]:
        # Holding a run back makes it a waiting one, so those go first.
        for status in ("waiting", "running"):
            before = None
            while page := await runs.page(self.link.database, tenant, status, None, before, _PAGE):
                for run in page:
                    yield run
                before = page[-1].number

    async def _has_worked(self, workflow: str, if_unknown: bool = False) -> bool:
        """Whether a worker may have done anything for a workflow since the backup."""
        handle = self.temporal.get_workflow_handle(workflow)
        try:
            async with reaching(self.temporal):
                described = await handle.describe()
                events = (await handle.fetch_history()).events
        except RPCError:
            return if_unknown
        raw, began = described.raw_description, events[0].workflow_execution_started_event_attributes
        # An activity that is under way leaves no event.
        if raw.pending_activities or raw.pending_workflow_task.HasField("started_time"):
            return True
        if began.continued_execution_run_id and described.start_time > self.since:
            return True
        moment = self.since.timestamp() * 1e6
        return any(each.event_type in _WORK and each.event_time.ToMicroseconds() > moment for each in events)

    @cached_property
    def _store(self) -> SnapshotStore:
        settings = self.link.settings
        return SnapshotStore(
            store_url(settings), StoredKeys(self.link.database, keys.master_key(settings.master_key))
        )

    async def _is_stored(self, tenant: str, snapshot: str) -> bool:
        try:
            await self._store.snapshot_bytes(tenant, snapshot)
        except (SnapshotDamaged, FileNotFoundError, ValueError, LookupError):
            return False
        return True

    async def _hold_back(self, run: runs.Run) -> None:
        gap = await self._note(run.tenant, run.id, "calls", run.uid)
        await restores.hold_back(self.link.database, run, gap)
        if not run.ended:
            await self.link.ensure_workflow(run, signal=RELOAD)

    async def _note(self, tenant: str, run_id: str, kind: Kind, uid: UUID | None) -> Gap:
        gap = Gap(tenant, run_id, kind, self.since)
        await restores.note(self.link.database, gap, uid)
        self.found.add(gap)
        return gap
