"""Holds a client's connections to PostgreSQL and Temporal, and starts and signals runs' workflows."""

import asyncio
import contextlib
import getpass
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHandle
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.service import RPCError

from perdure.client.temporal import connect_temporal, reaching
from perdure.errors import Conflict, Unavailable, error_from_code
from perdure.logs import about, logger
from perdure.messages.activities import INLINE_BYTES, SEALED, STORED, WORKFLOW_TASK_TIMEOUT
from perdure.messages.debts import DEBT_WORKFLOW, Pay, debt_workflow_id
from perdure.messages.positions import workflow_id
from perdure.messages.runs import Carry
from perdure.messages.signals import WAKE
from perdure.settings import Settings
from perdure.store import Database, catalog, payloads, sealed_signals
from perdure.store.ledger import drafts, kinds
from perdure.store.ledger.entries import NewEntry, of_kind
from perdure.store.ledger.runs import Run
from perdure.store.ledger.starters import Person
from perdure.store.notifications import Listener
from perdure.store.tenants import floods, quotas
from perdure.values import Stored
from perdure.values.masking import has_secrets

# A run that is queued in a flood starts after this long, even if its turn has not come.
_LONGEST_IN_FLOOD = timedelta(hours=1)


def new_nonce() -> str:
    """Return a random id by which the sender of a signal can find its outcome in the ledger."""
    return secrets.token_hex(16)


async def ticks(seconds: float | None, longest: float = 0.25) -> AsyncIterator[None]:
    """Pace a polling loop: yield at once, then at intervals that grow to `longest` seconds.

    It ends after `seconds`, or never if that is None.
    """
    loop = asyncio.get_running_loop()
    began = loop.time()
    while True:
        yield
        waited = loop.time() - began
        if seconds is not None and waited >= seconds:
            return
        # The interval is a tenth of the time waited so far, so polling adds at most that to a wait.
        await asyncio.sleep(min(max(waited / 10, 0.003), longest))


@dataclass
class Link:
    """The connections that a client and all of its handles share."""

    settings: Settings
    database: Database
    # Made on first use, so that reading a run needs only PostgreSQL.
    connected: Temporal | None = None
    # Whether every `by` is a person whom this process has authenticated. Only the HTTP API's server has.
    verifies: bool = False
    # For each task queue, its pipelines as this client last read them.
    _catalogs: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    _connecting: asyncio.Lock = field(default_factory=asyncio.Lock)

    @cached_property
    def draft_listener(self) -> Listener:
        return Listener(self.database.direct_url, drafts.CHANNEL)

    def person(self, by: str | None) -> Person:
        """Return who acts: `by`, or else the user who runs the process."""
        return Person(by or getpass.getuser(), self.verifies)

    def starters(self, by: str | None, on_behalf_of: str | None) -> list[Person]:
        """Return who asks for a run. In a container whose user has no name, that may be nobody."""
        people = [] if on_behalf_of is None else [Person(on_behalf_of)]
        with contextlib.suppress(KeyError, OSError):
            people.append(self.person(by))
        return people

    async def temporal(self) -> Temporal:
        async with self._connecting:
            self.connected = self.connected or await connect_temporal(self.settings)
        return self.connected

    async def handle(self, run: Run) -> WorkflowHandle[Any, Any]:
        return (await self.temporal()).get_workflow_handle(workflow_id(run.tenant, run.id))

    async def pipelines(self, task_queue: str) -> dict[str, dict[str, Any]]:
        """Read the descriptions of a task queue's pipelines, and keep them for `signal_without_database`."""
        self._catalogs[task_queue] = await catalog.pipelines(self.database, task_queue)
        return self._catalogs[task_queue]

    async def described(self, run: Run) -> dict[str, Any] | None:
        """Return the description of the run's pipeline that a worker last published, if there is one."""
        return (await self.pipelines(run.task_queue)).get(run.pipeline)

    async def ensure_workflow(
        self, run: Run, *, input: Any = ..., signal: str | None = None, body: Any = ...
    ) -> None:
        """Start the run's workflow unless it is running or a quota queues the run, and send it `signal`.

        With no `input`, the workflow takes everything from the ledger.
        """
        # A worker starts a queued run when its turn comes. A signal needs a workflow now, so it skips the
        # queue.
        if run.opened or signal:
            await self.start_workflow(run, input=input, signal=signal, body=body)
            return
        queue = await floods.queue_for(self.database, run)
        if queue == "quota" and not await quotas.admit(self.database, run):
            return
        # A flood needs no opting in, so a run in one has its workflow at once, for whoever signals it.
        delay = _LONGEST_IN_FLOOD if queue == "flood" and await floods.hold(self.database, run) else None
        await self._start(run.tenant, run.id, run.pipeline, run.task_queue, input, None, ..., delay)

    async def start_workflow(
        self, run: Run, *, input: Any = ..., signal: str | None = None, body: Any = ...
    ) -> None:
        """Do as `ensure_workflow`, but never queue the run."""
        await self._start(run.tenant, run.id, run.pipeline, run.task_queue, input, signal, body)

    async def _start(
        self,
        tenant: str,
        run_id: str,
        pipeline: str,
        task_queue: str,
        input: Any,
        signal: str | None,
        body: Any,
        delay: timedelta | None = None,
    ) -> None:
        inline = input is not ... and len(payloads.encode(input)) <= INLINE_BYTES
        temporal = await self.temporal()
        async with reaching(temporal):
            await temporal.start_workflow(
                pipeline,
                args=[input] if inline else [None, {"perdure": Carry().pack()}],
                id=workflow_id(tenant, run_id),
                task_queue=task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                start_signal=signal,
                start_signal_args=[] if body is ... else [body],
                start_delay=delay,
                request_eager_start=signal is None and delay is None,
                priority=Priority(fairness_key=tenant),
            )

    async def pay_debts(self, run: Run) -> None:
        """Start or wake the workflow that carries out the undos which the run owes."""
        temporal = await self.temporal()
        async with reaching(temporal):
            await temporal.start_workflow(
                DEBT_WORKFLOW,
                Pay(tenant=run.tenant, run=str(run.uid)).pack(),
                id=debt_workflow_id(str(run.uid)),
                task_queue=run.task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
                start_signal=WAKE,
                priority=Priority(fairness_key=run.tenant),
            )

    async def signal(
        self,
        run: Run,
        name: str,
        body: dict[str, Any],
        recorded: Callable[[], Awaitable[bool]],
        wait: float,
        exact: dict[str, Any] | None = None,
    ) -> bool:
        """Send a signal whose body has a nonce, and wait up to `wait` seconds for `recorded()` to be true.

        Returns whether it became true, and raises the worker's error if the signal was refused. `exact` is
        the exact form of the value in the body. It may hold secrets, so it never crosses Temporal.
        """
        ledger, nonce = run.ledger(self.database), body["nonce"]
        if exact or len(payloads.encode(body)) > INLINE_BYTES:
            [stored] = await ledger.append(
                [NewEntry(kinds.Signal(name=name), f"!signal:{nonce}", Stored(body, exact))]
            )
            body = {STORED: stored.seq}
        try:
            if run.opened:
                async with reaching(await self.temporal()):
                    await (await self.handle(run)).signal(name, body)
            else:
                # A plain signal would wait for the turn of a run that is queued.
                await self.start_workflow(run, signal=name, body=body)
        except RPCError:
            # The workflow has just ended, was terminated, or never began. A new one finds out which.
            with about(tenant=run.tenant, run=run.id):
                logger.debug("No open workflow took the signal %s, so it is sent again with a start.", name)
            await self.ensure_workflow(run, signal=name, body=body)
        async for _ in ticks(wait):
            # Temporal has the signal, so an error here would only make its sender send it twice.
            try:
                if await recorded():
                    return True
                for refusal in of_kind(await ledger.at([f"!refused:{nonce}"]), kinds.Refused):
                    with about(tenant=run.tenant, run=run.id):
                        logger.info("The signal %s was refused with the error %s.", name, refusal.facts.code)
                    raise error_from_code(refusal.facts.code, refusal.payload["reason"])
            except Unavailable:
                with about(tenant=run.tenant, run=run.id):
                    logger.debug("The ledger can't be read to see whether the signal %s is recorded.", name)
        return False

    async def signal_without_database(self, tenant: str, run_id: str, name: str, body: Stored) -> bool:
        """Leave a signal with Temporal while PostgreSQL is down. False if it can't be left there.

        A body that is large or not plain JSON, or that might hold a secret, is encrypted, which needs the
        master key.
        """
        temporal = await self.temporal()
        try:
            async with reaching(temporal):
                workflow = await temporal.get_workflow_handle(workflow_id(tenant, run_id)).describe()
        except RPCError:
            with about(tenant=tenant, run=run_id):
                logger.debug("The signal %s can't be left with Temporal, which does not know the run.", name)
            return False
        described = self._catalogs.get(workflow.task_queue, {}).get(workflow.workflow_type)
        sent = body.data
        if (
            body.exact
            or described is None
            or has_secrets(described)
            or len(payloads.encode(sent)) > INLINE_BYTES
        ):
            master = self.settings.master_key
            if not master or not (sealed := sealed_signals.seal(master, tenant, run_id, body)):
                return False
            sent = {SEALED: sealed}
        await self._start(tenant, run_id, workflow.workflow_type, workflow.task_queue, ..., name, sent)
        return True


def require_open(run: Run) -> None:
    """Raise `Conflict` if the run has ended."""
    if run.ended:
        raise Conflict(f"The run {run.id!r} is {run.status}.")
