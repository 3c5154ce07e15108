"""The client: starts runs, lists them, and decides requests. It needs no app code."""

import getpass
import uuid
from collections.abc import Collection
from typing import Any, Self

from pydantic import ValidationError
from temporalio.client import Client as Temporal

from perdure.client import checking
from perdure.client import residents as housing
from perdure.client.governance import Governance
from perdure.client.link import Link, new_nonce
from perdure.client.memory import MemoryHandle
from perdure.client.memory_records import ResidentSummary
from perdure.client.records import Request, RunSummary, Sent, Vm
from perdure.client.run import RunHandle
from perdure.definitions import Pipeline
from perdure.definitions.functions import is_name
from perdure.definitions.values import problems
from perdure.errors import Forbidden, InvalidInput, NotFound
from perdure.messages.positions import DEFAULT_TENANT, check_tenant, workflow_id
from perdure.messages.signals import WAKE, Decision, Verdict
from perdure.settings import Settings
from perdure.store import Database, catalog, requests, runs, vms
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
    """Connect by the environment's settings, or to the running `perdure dev`."""
    settings = settings or Settings.load()
    check_tenant(tenant)
    database = await Database.connect(settings.require_database_url(), settings.database_connections)
    try:
        await check_schema(database)
    except BaseException:
        await database.close()
        raise
    return Client(Link(settings, database, temporal), tenant, task_queue or settings.task_queue)


class Client(Governance):
    """Sees one tenant. `by` defaults to the name of the user who runs the process."""

    def __init__(self, link: Link, tenant: str, task_queue: str) -> None:
        self._link = link
        self._database = link.database
        self.tenant = check_tenant(tenant)
        self.task_queue = task_queue

    def for_tenant(self, tenant: str) -> "Client":
        """A client for another tenant, on the same connections."""
        return Client(self._link, tenant, self.task_queue)

    async def close(self) -> None:
        await self._database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def pipelines(self) -> dict[str, dict[str, Any]]:
        """The pipelines served on the task queue, each with its plan and its partitions' JSON Schemas."""
        return await catalog.pipelines(self._database, self.task_queue)

    async def start(self, pipeline: Pipeline | str, input: Any = None, *, id: str | None = None) -> RunHandle:
        """Start a run. The same id with the same input gives the same run; with other input, `Conflict`."""
        name = pipeline if isinstance(pipeline, str) else pipeline.name
        run_id = f"{name}-{uuid.uuid4().hex[:12]}" if id is None else id
        workflow_id(self.tenant, run_id)
        given = checking.json_data(input, "The input")
        try:
            await self._check_start(pipeline, name, given)
        except (InvalidInput, NotFound):
            # A repeated start must still find its run after a deploy has changed the contract.
            if not await runs.has_started(self._database, self.tenant, run_id):
                raise
        await self._link.temporal()
        run = await runs.create(self._database, self.tenant, run_id, name, self.task_queue, given)
        if not run.ended:
            await self._link.drive(run, input=given)
        return RunHandle(self._link, self.tenant, run_id, None if isinstance(pipeline, str) else pipeline)

    async def _check_start(self, pipeline: Pipeline | str, name: str, given: Any) -> None:
        what = f"The input does not fit the pipeline {name!r}"
        if isinstance(pipeline, Pipeline):
            checking.by_code(pipeline, "input", given, what)
            return
        # Until a worker has served the queue nothing is known, and the run waits for one.
        served = await self.pipelines()
        if name in served:
            checking.by_schema(served[name], "input", given, what)
        elif served or not is_name(name):
            known = ", ".join(served) or "none"
            raise NotFound(
                f"There is no pipeline {name[:100]!r} on the task queue {self.task_queue!r}. It has: {known}."
            )

    def run(self, id: str, pipeline: Pipeline | None = None) -> RunHandle:
        """A handle on an existing run. Given its `pipeline`, `result()` is typed."""
        workflow_id(self.tenant, id)
        return RunHandle(self._link, self.tenant, id, pipeline)

    def resident(self, name: str) -> housing.ResidentHandle:
        """A handle on a resident, by its declared name or as NAME.INSTANCE."""
        return housing.ResidentHandle(self._link, self.tenant, self.task_queue, name)

    async def residents(self, *, after: str = "", limit: int = 100) -> list[ResidentSummary]:
        """By name. For the next page, pass the last one's `name` as `after`."""
        return await housing.page(self._link, self.tenant, after, limit)

    def memory(self, scope: str = "/") -> MemoryHandle:
        """A handle on the memory of a scope, and of those below it."""
        return MemoryHandle(self._link, self.tenant, scope)

    async def runs(
        self,
        *,
        status: str | None = None,
        pipeline: str | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[RunSummary]:
        """Newest first. For the next page, pass the last one's `number` as `before`."""
        if status is not None and status not in STATUSES:
            raise InvalidInput(f"There is no status {status[:50]!r}. Use one of: {', '.join(STATUSES)}.")
        if pipeline is not None and not is_name(pipeline):
            return []
        found = await runs.page(
            self._database, self.tenant, status, pipeline, before, checking.check_page(limit)
        )
        return [RunSummary.of(run) for run in found]

    async def inbox(self, *, after: int = 0, limit: int = 100) -> list[Request]:
        """Open requests, oldest first. For the next page, pass the last one's `number` as `after`."""
        found = await requests.inbox(self._database, self.tenant, after, checking.check_page(limit))
        return [Request.of(request) for request in found]

    async def request(self, id: str) -> Request:
        """One request, open or not."""
        return Request.of(await requests.find(self._database, self.tenant, id))

    async def vms(self, *, after: str = "", limit: int = checking.MAX_PAGE) -> list[Vm]:
        """The tenant's VMs. For the next page, pass the last one's `id` as `after`."""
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
    ) -> Sent:
        """Approve a call or a step, waive a failed check, or go on after a conflict.

        Pass `roles` if you have authenticated `by`: the request's roles are then enforced, and the
        decision is marked as vouched for. Waits up to `wait` seconds for a worker to record it.
        """
        return await self._decide(request, "approve", by, roles, wait, reason=reason)

    async def reject(
        self,
        request: str,
        *,
        by: str | None = None,
        reason: str = "",
        roles: Collection[str] | None = None,
        wait: float = DECISION_WAIT,
    ) -> Sent:
        """An agent is told the reason and goes on; a step ends the run. In doubt: "it did not happen"."""
        return await self._decide(request, "reject", by, roles, wait, reason=reason)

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
        """Give a call's result or a question's answer as `happened`, or have a call in doubt made again."""
        said = {} if happened is ... else {"happened": checking.json_data(happened, "The result")}
        return await self._decide(request, "resolve", by, roles, wait, reason=reason, retry=retry, **said)

    async def _decide(
        self,
        request_id: str,
        verdict: Verdict,
        by: str | None,
        roles: Collection[str] | None,
        wait: float,
        **said: Any,
    ) -> Sent:
        request = await requests.find(self._database, self.tenant, request_id)
        nonce = new_nonce()
        try:
            decision = Decision(
                id=request.id, decision=verdict, by=by or getpass.getuser(), nonce=nonce, **said
            )
        except ValidationError as error:
            raise InvalidInput(f"The decision is malformed: {problems(error)}.") from None
        needed = request.entry.facts.get("roles", [])
        if roles is not None and needed and set(needed).isdisjoint(roles):
            raise Forbidden(f"The request {request.id} needs one of these roles: {', '.join(needed)}.")
        requests.check_open(request, decision)
        run = await runs.by_uid(self._database, self.tenant, request.run)
        ledger = run.ledger(self._database)
        if roles is not None:
            decision.proof = requests.proof(ledger, decision)
        if run.ended:
            # What is left in doubt outlives the workflow, so nobody waits to be told.
            await requests.decide(ledger, decision, nonce)
            if not (await runs.current(ledger)).ended:
                await self._link.drive(run, signal=WAKE)
            return Sent(run=run.id, recorded=True)
        body = decision.model_dump(exclude_unset=True)
        recorded = await self._link.signal(
            run, verdict, body, lambda: requests.decided_by(ledger, request, nonce), wait
        )
        return Sent(run=run.id, recorded=recorded)
