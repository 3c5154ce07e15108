"""A handle on one resident, for sending it messages and events and reading its tasks."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from perdure.client import checking, erasing, histories
from perdure.client.link import Link, ticks
from perdure.client.memory import MemoryHandle
from perdure.client.memory_records import Commitment, ResidentErasure, ResidentSummary, ResidentTask
from perdure.client.records import Vm
from perdure.client.temporal import reaching
from perdure.errors import InvalidInput, NotFound
from perdure.messages.activities import WORKFLOW_TASK_TIMEOUT
from perdure.messages.positions import workflow_id
from perdure.messages.residents import (
    RESIDENT_WORKFLOW,
    Happened,
    Said,
    check_resident,
    declared_name,
    resident_workflow_id,
    scope_of,
)
from perdure.messages.signals import WAKE
from perdure.store import catalog, residents, vms
from perdure.store.database import Connection
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.entries import RUN
from perdure.store.ledger.starters import Person
from perdure.store.memory import memories
from perdure.store.memory.memories import Editor
from perdure.store.residents import ResidentRow, TaskRow
from perdure.store.tenants import erasures, retention
from perdure.values import problems


async def page(link: Link, tenant: str, after: str, limit: int) -> list[ResidentSummary]:
    checking.check_page(limit)
    async with link.database.session(tenant) as connection:
        found = await residents.page(connection, after and check_resident(after), limit)
    return [ResidentSummary(**row) for row in found]


class ResidentHandle:
    """Sends messages and events to a resident, which is a long-lived agent, and reads its tasks.

    Get one from `Client.resident`. The resident is created by the first message or event that it is sent.
    """

    def __init__(self, link: Link, tenant: str, task_queue: str, name: str) -> None:
        self._link, self._database, self._task_queue = link, link.database, task_queue
        self.tenant, self.name = tenant, check_resident(name)

    def __repr__(self) -> str:
        return f"<resident {self.name}>"

    @property
    def memory(self) -> MemoryHandle:
        """A handle on the resident's own memory, whose scope is `/` followed by the resident's name."""
        return MemoryHandle(self._link, self.tenant, scope_of(self.name))

    async def send(
        self, text: str, *, id: str | None = None, by: str | None = None, on_behalf_of: str | None = None
    ) -> ResidentTask:
        """Queue a user's message, and return its task without waiting for the answer.

        Sending the same `id` and text again returns the same task. With other text, it raises `Conflict`.
        `by` and `on_behalf_of` are as for `Client.start`.
        """
        try:
            said = Said(text=text, id=id)
        except ValidationError as error:
            raise InvalidInput(f"The message is malformed: {problems(error)}.") from None
        return await self._post(said, self._link.starters(by, on_behalf_of))

    async def notify(self, name: str, value: Any = None, *, id: str | None = None) -> ResidentTask:
        """Queue an event, and return its task. Memory trusts its value as outside text, not as a user's."""
        try:
            happened = Happened(name=name, value=checking.json_data(value, "The event's value"), id=id)
        except ValidationError as error:
            raise InvalidInput(f"The event is malformed: {problems(error)}.") from None
        return await self._post(happened)

    async def _post(self, body: Said | Happened, senders: Sequence[Person] = ()) -> ResidentTask:
        await self._check_declared()
        temporal = await self._link.temporal()
        id = body.id or residents.own_id(uuid.uuid4().hex)
        async with self._database.transaction(self.tenant) as connection:
            resident = await ResidentRow.lock_or_create(connection, self.tenant, self.name, self._task_queue)
            if isinstance(body, Said):
                task = await resident.post_message(id, body.text, senders)
                withdrawn = []
            else:
                editor = await Editor.open(connection, self.name)
                task, withdrawn = (
                    await resident.post_event(editor, id, body.name, body.value),
                    editor.withdrawn,
                )
            shown = await self._describe(connection, task)
        async with reaching(temporal):
            await temporal.start_workflow(
                RESIDENT_WORKFLOW,
                id=resident_workflow_id(self.tenant, self.name),
                task_queue=resident.task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                start_signal=WAKE,
            )
        await self.memory._alert_runs(withdrawn)
        return shown

    async def _check_declared(self) -> None:
        """Raise `NotFound` if the resident does not exist and the queue's workers don't declare it.

        Until a worker has served the queue nothing is known, so any name passes and its message waits.
        """
        async with self._database.session(self.tenant) as connection:
            if await ResidentRow.find(connection, self.name):
                return
        served = await catalog.pipelines(self._database, self._task_queue)
        known = [name for each in served.values() for name in each.get("residents", ())]
        if served and declared_name(self.name) not in known:
            raise NotFound(
                f"There is no resident {declared_name(self.name)!r} on the task queue {self._task_queue!r}. "
                f"It has: {', '.join(known) or 'none'}."
            )

    async def tasks(self, *, after: int = 0, limit: int = 100) -> list[ResidentTask]:
        """List tasks, oldest first. For the next page, pass the last one's `number` as `after`."""
        checking.check_page(limit, after)
        async with self._database.session(self.tenant) as connection:
            resident = await ResidentRow.find(connection, self.name)
            found = await resident.tasks(after, limit) if resident else []
            return [await self._describe(connection, task) for task in found]

    async def task_count(self) -> int:
        """Return how many tasks the resident has been given, which is the number of its latest."""
        async with self._database.session(self.tenant) as connection:
            resident = await ResidentRow.find(connection, self.name)
            return await resident.task_count() if resident else 0

    async def task(self, number: int) -> ResidentTask:
        """Return the task with this number as it is now, without waiting.

        Raises `NotFound` if there is none.
        """
        for task in await self.tasks(after=number - 1, limit=1) if 0 < number < 2**63 else ():
            return task
        raise NotFound(f"The resident {self.name!r} has no task {number}.")

    async def wait(self, number: int, timeout: float | None = None) -> ResidentTask:
        """Wait until a task has ended, however it ends, and return it.

        Raises `TimeoutError` after `timeout` seconds.
        """
        async with asyncio.timeout(timeout):
            async for _ in ticks(None):
                task = await self.task(number)
                if task.status not in ("queued", "running", "waiting"):
                    break
        return task

    async def vms(self) -> list[Vm]:
        """List the VMs that the resident keeps between its tasks."""
        async with self._database.session(self.tenant) as connection:
            resident = await ResidentRow.find(connection, self.name)
        found = (
            await vms.page(self._database, self.tenant, "", checking.MAX_PAGE, f"{resident.uid}/")
            if resident
            else []
        )
        return [Vm(**row) for row in found]

    async def commitments(self) -> list[Commitment]:
        """List what the resident has promised and not yet done, soonest first."""
        async with self._database.session(self.tenant) as connection:
            resident = await ResidentRow.find(connection, self.name)
            triggers = [each for each in await resident.triggers() if not each.schedule] if resident else []
            texts = {r.id: r.text for r in await memories.by_ids(connection, [each.id for each in triggers])}
        return [Commitment(id=t.id, text=texts[t.id], at=t.due_at, event=t.event) for t in triggers]

    async def erase(self, *, wait: float = erasing.ERASURE_WAIT) -> ResidentErasure:
        """Erase the resident for good: its queue, memory, runs, VMs and histories.

        If that has not finished after `wait` seconds, workers go on with it. A later message makes a new
        resident of the same name. Raises `NotFound` if there is none.
        """
        deadline, workflow = time.monotonic() + wait, resident_workflow_id(self.tenant, self.name)
        # Stopped first, or its workflow would make the resident anew.
        await histories.stop(await self._link.temporal(), workflow)
        if not (erased := await erasures.begin_resident(self._database, self.tenant, self.name)):
            raise NotFound(f"There is no resident {self.name!r}. `perdure residents` lists them.")
        await self.memory._wake([workflow_id(self.tenant, run.id) for run in erased.gone.alerted])
        for leftover in await retention.named(self._database, self.tenant, [workflow]):
            await erasing.delete_histories(self._link, leftover)
        receipts = [
            await erasing.carry_out(self._link, self.tenant, number, max(deadline - time.monotonic(), 0))
            for number in erased.numbers
        ]
        async for _ in ticks(max(deadline - time.monotonic(), 0)):
            if not (vms_left := await retention.named(self._database, self.tenant, erased.vms)):
                break
        return ResidentErasure(
            name=self.name,
            runs=[receipt.run for receipt in receipts if receipt.run],
            records=erased.gone.records,
            vms=len(erased.vms),
            finished=not vms_left and all(receipt.finished_at for receipt in receipts),
        )

    async def _describe(self, connection: Connection, task: TaskRow) -> ResidentTask:
        given = task.id if task.id.isprintable() else None
        shown = ResidentTask(number=task.number, id=given, kind=task.kind, status="queued", at=task.at)
        # The run's key is not known yet, so this ledger is opened without one.
        ledger = Ledger(self._database, self.tenant, task.run, b"", connection) if task.run else None
        run = await runs.current(ledger) if ledger else None
        shown.run = run.id if run else None
        if task.body is None or (run and run.key is None):
            shown.status = "erased"
            return shown
        shown.name, shown.text = task.body.get("name", ""), task.body.get("text", "")
        for commitment in await memories.by_ids(connection, [task.memory] if task.memory else []):
            shown.text = commitment.text
        if ledger is None or run is None:
            shown.status = "cancelled" if task.finished else "queued"
        elif not task.finished:
            # A task counts as running until its episode is written and its VMs are handed back to the
            # resident.
            shown.status = "waiting" if run.waiting else "running"
        else:
            shown.status = "waiting" if run.waiting else run.status
            ended = (await ledger.stream(RUN)).last(kinds.Ended)
            outcome = (ended.payload or {}) if ended and run.ended else {}
            shown.result = outcome.get("result")
            shown.error = " ".join(outcome[part] for part in ("message", "detail") if part in outcome) or None
        return shown
