"""The client: starts runs, lists them, and decides requests. It needs no app code."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Self, get_args

from temporalio.client import Client as Temporal

from perdure.client import (
    auditing,
    checking,
    costs,
    deciding,
    exporting,
    request_records,
    uploading,
)
from perdure.client import residents as resident_handles
from perdure.client.access import Access
from perdure.client.costs import TenantCost
from perdure.client.exporting import ApprovalRecord
from perdure.client.governance import Governance
from perdure.client.link import Link
from perdure.client.memory import MemoryHandle
from perdure.client.memory_records import ResidentSummary
from perdure.client.records import Request, RunSummary, Sent, Vm
from perdure.client.residents import ResidentHandle
from perdure.client.run import RunHandle
from perdure.client.starting import Starting
from perdure.definitions import File, Pipeline
from perdure.definitions.files import check_size
from perdure.definitions.options import is_name
from perdure.definitions.pipeline import ResultT
from perdure.errors import InvalidInput
from perdure.messages.labels import checked_labels
from perdure.messages.positions import DEFAULT_TENANT, check_tenant, workflow_id
from perdure.messages.requests import RequestKindName
from perdure.settings import Settings
from perdure.store import Database, vms
from perdure.store.ledger import files, requests, runs
from perdure.store.ledger import labels as stored_labels
from perdure.store.schema import check_schema

STATUSES = ("running", "waiting", "completed", "rejected", "failed", "cancelled")
DECISION_WAIT = 10.0


async def connect(
    *,
    tenant: str = DEFAULT_TENANT,
    task_queue: str | None = None,
    settings: Settings | None = None,
    temporal: Temporal | None = None,
) -> "Client":
    """Return a `Client` for one tenant, using the environment's settings or the running `perdure dev`.

    It connects to PostgreSQL now, and to Temporal on first use unless you pass a `temporal` client. Raises
    `SetupError` if the database has not been migrated.
    """
    settings = settings or Settings.load()
    check_tenant(tenant)
    database = await Database.of(settings)
    link, task_queue = Link(settings, database, temporal), task_queue or settings.task_queue
    try:
        await check_schema(database)
        # In an outage, this says which pipelines' callbacks can safely be left with Temporal.
        await link.pipelines(task_queue)
    except BaseException:
        await database.close()
        raise
    return Client(link, tenant, task_queue)


class Client(Starting, Governance, Access):
    """Starts and lists one tenant's runs, decides its requests, and manages its limits and secrets.

    Get one from `connect`. Use it with `async with`, or call `close` when you are done. Wherever a method
    takes `by`, that names who acts, and defaults to the user who runs the process.
    """

    def __init__(self, link: Link, tenant: str, task_queue: str) -> None:
        self._link = link
        self._database = link.database
        self.tenant = check_tenant(tenant)
        self.task_queue = task_queue

    def for_tenant(self, tenant: str) -> "Client":
        """Return a client for another tenant, which shares this one's connections."""
        return type(self)(self._link, tenant, self.task_queue)

    async def close(self) -> None:
        """Close the connections to PostgreSQL, which this client's handles and `for_tenant` clients share."""
        await self._database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def upload(self, source: bytes | str | os.PathLike[str], *, name: str | None = None) -> File:
        """Store a file of up to 32 MiB, and return the `File` to put in a run's input or in an event.

        `source` is the file's path, or its bytes. `name` is by default the path's last part. An upload that
        no run takes within 24 hours is deleted.
        """
        if isinstance(source, bytes | bytearray):
            data, name = bytes(source), "file" if name is None else name
        else:
            path = Path(os.path.expanduser(source))
            data, name = await asyncio.to_thread(uploading.read, path), path.name if name is None else name
        name = uploading.checked_name(name)
        check_size(name, len(data))
        return File(path=name, sha256=await files.upload(self._database, self.tenant, data), size=len(data))

    async def cost(self, *, since: date | None = None, until: date | None = None) -> TenantCost:
        """Return what the tenant's model calls have cost on the UTC days from `since` to `until`, inclusive.

        By default that is the last 30 days.
        """
        return await costs.of_tenant(self._database, self.tenant, since, until)

    def run(self, id: str, pipeline: Pipeline[Any, ResultT] | None = None) -> RunHandle[ResultT]:
        """Return a handle on an existing run. If you pass its `pipeline`, `result()` is typed."""
        workflow_id(self.tenant, id)
        return RunHandle(self._link, self.tenant, id, pipeline)

    def resident(self, name: str) -> ResidentHandle:
        """Return a handle on a resident, by its declared name or as NAME.INSTANCE."""
        return ResidentHandle(self._link, self.tenant, self.task_queue, name)

    async def residents(self, *, after: str = "", limit: int = 100) -> list[ResidentSummary]:
        """List the residents by name. For the next page, pass the last one's `name` as `after`."""
        return await resident_handles.page(self._link, self.tenant, after, limit)

    def memory(self, scope: str = "/") -> MemoryHandle:
        """Return a handle on the memory records of a scope and of the scopes below it."""
        return MemoryHandle(self._link, self.tenant, scope)

    async def runs(
        self,
        *,
        status: str | None = None,
        pipeline: str | None = None,
        before: int | None = None,
        limit: int = 100,
        search: str | None = None,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[RunSummary]:
        """List runs, newest first. For the next page, pass the last one's `number` as `before`.

        Each word of `search` must begin a word of the run's id, its starter's name, its labels' values or its
        input. With `labels`, a run must have all of them.
        """
        if status is not None and status not in STATUSES:
            raise InvalidInput(f"There is no status {status[:50]!r}. Use one of: {', '.join(STATUSES)}.")
        if not _could_exist(pipeline, id):
            return []
        limit, labels = checking.check_page(limit), checked_labels(labels)
        found = await runs.page(
            self._database, self.tenant, status, pipeline, before, limit, search, id, labels
        )
        async with self._database.session(self.tenant) as connection:
            labelled = await stored_labels.of_runs(connection, [run.uid for run in found])
        return [RunSummary.of(run, labels=labelled[run.uid]) for run in found]

    async def inbox(
        self,
        *,
        after: int = 0,
        limit: int = 100,
        search: str | None = None,
        kind: str | None = None,
        pipeline: str | None = None,
        run: str | None = None,
        roles: Collection[str] | None = None,
        closed: bool = False,
    ) -> list[Request]:
        """List open requests, oldest first. For the next page, pass the last one's `number` as `after`.

        Each word of `search` must begin a word of the request's arguments, tool, step or run id. `roles`
        keeps those that one of them may decide. `closed` lists those that are not open, newest first.
        """
        if kind is not None and kind not in (known := get_args(RequestKindName)):
            raise InvalidInput(f"There is no kind {kind[:50]!r}. Use one of: {', '.join(known)}.")
        if not _could_exist(pipeline, run):
            return []
        deciders = None if roles is None else [each for each in roles if each.isprintable()]
        wanted = requests.Filter("closed" if closed else "open", search, kind, pipeline, run, deciders)
        found = await requests.page(self._database, self.tenant, wanted, after, checking.check_page(limit))
        return await request_records.describe(self._database, self.tenant, found)

    async def request(self, id: str) -> Request:
        """Return the request with this id, open or not. Raises `NotFound` if there is none."""
        found = await requests.find(self._database, self.tenant, id)
        return (await request_records.describe(self._database, self.tenant, [found]))[0]

    async def approvals(
        self,
        *,
        run: str | None = None,
        pipeline: str | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> AsyncIterator[ApprovalRecord]:
        """Yield each answer to a request, with its evidence and the effects that followed, oldest first.

        `since` and `until` are the first and last UTC day on which the requests were opened.
        """
        if _could_exist(pipeline, run):
            async for record in exporting.records(self._database, self.tenant, run, pipeline, since, until):
                yield record

    async def audit(self, id: str | None = None) -> auditing.Audit:
        """Check a run's ledger, or each of the tenant's, against the guarantees."""
        if id is not None:
            workflow_id(self.tenant, id)
        return await auditing.audit(self._database, self.tenant, id)

    async def vms(self, *, after: str = "", limit: int = checking.MAX_PAGE) -> list[Vm]:
        """List the tenant's VMs. For the next page, pass the last one's `id` as `after`."""
        return [
            Vm(**row)
            for row in await vms.page(self._database, self.tenant, after, checking.check_page(limit))
        ]

    async def approve(
        self,
        request: str,
        *,
        by: str | None = None,
        reason: str = "",
        roles: Collection[str] | None = None,
        wait: float = DECISION_WAIT,
        edits: Mapping[str, Any] | None = None,
    ) -> Sent:
        """Approve a call or a step, waive a failed check, or go on after a conflict.

        Under a quorum this is one vote. `edits` gives new values for editable fields, by name. A request
        that shows them then replaces this one, with this approval as its only vote.

        Pass `roles` if you have authenticated `by`: the request's roles are then enforced, and the
        decision is marked as vouched for. A pipeline with `decisions="api"` refuses it all the same.
        Waits up to `wait` seconds for a worker to record it.
        """
        said: dict[str, Any] = (
            {} if edits is None else {"edits": dict(edits) if isinstance(edits, Mapping) else edits}
        )
        return await deciding.send(
            self._link, self.tenant, request, "approve", by, roles, wait, reason=reason, **said
        )

    async def reject(
        self,
        request: str,
        *,
        by: str | None = None,
        reason: str = "",
        roles: Collection[str] | None = None,
        wait: float = DECISION_WAIT,
    ) -> Sent:
        """Reject a request. An agent is told the reason and goes on, while a rejected step ends the run.

        For a call in doubt it means "it did not happen". A failed undo is written off. `roles` and `wait` are
        as for `approve`.
        """
        return await deciding.send(self._link, self.tenant, request, "reject", by, roles, wait, reason=reason)

    async def resolve(
        self,
        request: str,
        *,
        happened: Any = ...,
        retry: bool = False,
        by: str | None = None,
        reason: str = "",
        roles: Collection[str] | None = None,
        wait: float = DECISION_WAIT,
    ) -> Sent:
        """Give a call's result or a question's answer as `happened`, or have a call made again.

        For a failed undo, `happened` says that it was undone by hand.
        """
        said: dict[str, Any] = {} if happened is ... else {"happened": happened}
        return await deciding.send(
            self._link, self.tenant, request, "resolve", by, roles, wait, reason=reason, retry=retry, **said
        )


def _could_exist(pipeline: str | None, run_id: str | None) -> bool:
    return (pipeline is None or is_name(pipeline)) and (run_id is None or run_id.isprintable())
