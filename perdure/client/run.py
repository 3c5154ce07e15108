"""A handle on one run: waiting for it, steering it and repairing it."""

import asyncio
import getpass
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Literal

from pydantic import ValidationError
from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from perdure.client import auditing, checking, previews
from perdure.client.costs import RunCosts
from perdure.client.link import new_nonce, require_open
from perdure.client.previews import Preview
from perdure.client.records import ConstraintRecord, Effect, Sent
from perdure.client.temporal import ignoring_missing_workflow, reaching
from perdure.context import registry
from perdure.definitions.files import declares_files
from perdure.definitions.pipeline import ResultT
from perdure.errors import Conflict, InvalidInput, NotFound, RunFailed, Unavailable
from perdure.logs import about, logger
from perdure.messages.positions import split_path, workflow_id
from perdure.messages.signals import CANCELLED_IN, RELOAD, WAKE, Event
from perdure.store.ledger import Ledger, effects, files, kinds, rollback, runs
from perdure.store.ledger.entries import RUN, NewEntry, of_kind
from perdure.store.ledger.starters import Person
from perdure.values import Stored, problems
from perdure.values.masking import has_secrets, masked_path

# Who makes a repair that is only previewed.
_NOBODY = Person("")


def _event_body(name: str, value: Stored, id: str | None, nonce: str) -> dict[str, Any]:
    try:
        return Event(name=name, value=value.data, id=id, nonce=nonce).model_dump(exclude_none=True)
    except ValidationError as error:
        raise InvalidInput(f"The event is malformed: {problems(error)}.") from None


class RunHandle(RunCosts, Generic[ResultT]):
    """Waits for, inspects, steers and repairs one run.

    Get one from `Client.start` or `Client.run`. Wherever a method takes `by`, that names who acts, and
    defaults to the user who runs the process.
    """

    async def result(self, timeout: float | None = None) -> ResultT:
        """Wait for the run to end, and return its output.

        The output has the pipeline's type if the handle was given the `Pipeline`, and is JSON data otherwise.
        Raises `RunFailed` unless the run completed, and `TimeoutError` after `timeout` seconds.
        """
        async with asyncio.timeout(timeout):
            run = await self._wait()
        ended = (await run.ledger(self._link.database).stream(RUN)).all(kinds.Ended)[-1]
        if run.status != "completed":
            raise RunFailed(self._error_text(ended), run.status)
        output = self._pipeline and self._pipeline.plan.output
        value = ended.value_in("result")
        result: ResultT = (
            self._pipeline.contracts[output].restore(value) if self._pipeline and output else value.data
        )
        return result

    async def _wait(self) -> runs.Run:
        run, outages = await self._run(), 0
        while not run.ended:
            # The ledger says whether the run has ended. Temporal only says when to look.
            try:
                await (await self._link.handle(run)).result()
            except (WorkflowFailureError, RPCError, Unavailable) as error:
                with about(tenant=self.tenant, run=self.id):
                    logger.debug("The wait for the workflow ended with %s.", type(error).__name__)
            try:
                run, outages = await self._run(), 0
            except Unavailable:
                if (outages := outages + 1) > 60:
                    raise
                with about(tenant=self.tenant, run=self.id):
                    logger.info("PostgreSQL is unavailable (try %d). The run will be read again.", outages)
            if not run.ended:
                await asyncio.sleep(1)
        return run

    async def send(self, name: str, value: Any = None, *, id: str | None = None, wait: float = 10.0) -> Sent:
        """Send an event to a `Wait` step, or the result of a call that finishes later, named by its key.

        A call's result is recorded whatever the run's status. While PostgreSQL is down, Temporal holds the
        event if it can, and `recorded` is false. Otherwise this raises `Unavailable`.
        """
        nonce = new_nonce()
        try:
            run, ledger = await self._open()
            if run.ended and not (isinstance(name, str) and await effects.with_key(ledger, name)):
                require_open(run)
            schema = await self._event_schema(run, ledger, name)
        except Unavailable:
            given = checking.stored(value, "The event's value")
            held = Stored(_event_body(name, given, id, nonce), given.exact)
            if not await self._link.signal_without_database(self.tenant, self.id, "event", held):
                raise
            with about(tenant=self.tenant, run=self.id):
                logger.info("PostgreSQL is unavailable, so the event was left with Temporal.")
            return Sent(run=self.id, recorded=False)
        given = checking.stored(value, "The event's value", schema)
        body = _event_body(name, given, id, nonce)
        position = f"!event:{ledger.digest([name, id]) if id else nonce}"

        async def recorded() -> bool:
            arrived = of_kind(await ledger.at([position], bodies=False), kinds.Delivered)
            return any(entry.facts.signal == nonce for entry in arrived)

        return Sent(
            run=run.id, recorded=await self._link.signal(run, "event", body, recorded, wait, given.exact)
        )

    async def _event_schema(self, run: runs.Run, ledger: Ledger, name: Any) -> dict[str, Any]:
        """Return the schema that says which of an event's fields to mask. The worker does the validation."""
        described = await self._link.described(run)
        if not has_secrets(described) or not isinstance(name, str) or not name.isprintable():
            return {}
        intent = await effects.with_key(ledger, name)
        return (
            checking.result_schema(described, intent)
            if intent
            else checking.partition_schema(described, name)
        )

    async def cancel(
        self, *, undo: bool = False, by: str | None = None, previewed: str | None = None
    ) -> None:
        """Cancel the run. No new call starts after this returns, except to undo an effect.

        With `undo`, the undo of each of the run's effects becomes a debt, which workers then carry out.
        With `previewed`, the id of a `Preview`, it raises `Conflict` if the run has changed since that.
        """
        temporal = await self._link.temporal()
        _, ledger = await self._open()
        async with ledger.locked() as ledger:
            await previews.require_current(ledger, previewed)
            run = await runs.cancel(ledger, self._link.person(by), undo)
        if not (await self._run()).ended:
            # Temporal's cancellation would miss a workflow that is just ending, or that was cancelled before
            # a rollback. Such a workflow is told to reload the run from the ledger.
            # So is one whose start is delayed, which would otherwise hear of it only in its turn.
            reload = run.ended or run.epoch or not run.opened
            await self._link.ensure_workflow(run, signal=RELOAD if reload else None)
            with about(tenant=self.tenant, run=self.id), ignoring_missing_workflow("cancel"):
                async with reaching(temporal):
                    await (await self._link.handle(run)).cancel(reason=f"{CANCELLED_IN}{run.epoch}")

    async def retry(self, *, by: str | None = None, previewed: str | None = None) -> None:
        """Resume a failed run where it stopped. A run whose workflow was lost gets a new one.

        `previewed` is as for `cancel`.
        """
        await self._link.temporal()
        run, ledger = await self._open()
        async with ledger.locked() as ledger:
            await previews.require_current(ledger, previewed)
            resumed = await runs.resume(ledger, self._link.person(by))
        # A reload would cut short the calls of a run that is under way.
        await self._link.ensure_workflow(run, signal=RELOAD if resumed else WAKE)

    async def rollback(
        self,
        to: int | str,
        *,
        undo: bool = False,
        values: dict[str, Any] | None = None,
        by: str | None = None,
        previewed: str | None = None,
    ) -> list[Effect]:
        """Go back to just after entry `to`, or to the start of the step of that name, and run on from there.

        Returns the outside effects that the run has gone back past. They still stand, unless `undo`
        runs their hooks; `show()` lists what is left. `values` are corrected partitions, as for `fork`.
        `previewed` is as for `cancel`.
        """
        await self._link.temporal()
        run, ledger = await self._open()
        corrected, versions = await self._corrections(run, values)
        async with ledger.locked() as locked:
            await previews.require_current(locked, previewed)
            await rollback.rollback(locked, to, undo, self._link.person(by), corrected, versions)
        standing = [Effect(**effect.describe()) for effect in await effects.rolled_back(ledger)]
        await self._link.ensure_workflow(run, signal=RELOAD)
        return standing

    async def fork(
        self,
        id: str,
        *,
        at: int | str | None = None,
        values: dict[str, Any] | None = None,
        effects: bool = False,
        by: str | None = None,
        previewed: str | None = None,
    ) -> "RunHandle[ResultT]":
        """Start a new run from this one's past, with `values` as corrected partitions.

        `at` is as for `rollback`; by default, where the last corrected partition was written. Unless
        `effects` is true, the fork only simulates calls that would change the world. Raises
        `Conflict`, with the place to cut instead, if a choice, list or approval of an old value would stay.
        """
        workflow_id(self.tenant, id)
        await self._link.temporal()
        run, ledger = await self._open()
        corrected, versions = await self._corrections(run, values)
        async with ledger.locked() as ledger:
            await previews.require_current(ledger, previewed)
            child = await rollback.fork(ledger, id, at, corrected, versions, effects, self._link.person(by))
        await self._link.ensure_workflow(child)
        return RunHandle(self._link, self.tenant, id, self._pipeline)

    async def preview_cancel(self, *, undo: bool = False) -> Preview:
        """Say which effects `cancel` would have undone, and which would stand.

        It raises as `cancel` would.
        """
        return await self._preview(lambda ledger: runs.cancel(ledger, _NOBODY, undo))

    async def preview_retry(self) -> Preview:
        """Do as `preview_cancel`, for `retry`."""
        return await self._preview(lambda ledger: runs.resume(ledger, _NOBODY))

    async def preview_rollback(
        self, to: int | str, *, undo: bool = False, values: dict[str, Any] | None = None
    ) -> Preview:
        """Do as `preview_cancel`, for `rollback`."""
        corrections = await self._corrections(await self._run(), values)
        return await self._preview(lambda ledger: rollback.rollback(ledger, to, undo, _NOBODY, *corrections))

    async def preview_fork(
        self, *, at: int | str | None = None, values: dict[str, Any] | None = None
    ) -> Preview:
        """Say which effects a fork would go on from, and which stand although it would be before them."""
        run, ledger = await self._open()
        return await previews.of_fork(ledger, at, (await self._corrections(run, values))[0])

    async def _preview(self, repair: Callable[[Ledger], Awaitable[object]]) -> Preview:
        run, ledger = await self._open()
        return await previews.tried(ledger, repair, await self._link.described(run))

    async def _corrections(
        self, run: runs.Run, values: dict[str, Any] | None
    ) -> tuple[dict[str, Stored], dict[str, int]]:
        """Check corrected values against their schemas. Return them, and the version of each schema."""
        described = await self._link.described(run)
        corrected, versions = {}, {}
        for name, value in (values or {}).items():
            schema = checking.partition_schema(described, name)
            corrected[name] = given = checking.stored(value, f"The value of {name!r}", schema)
            if has_secrets(schema) and (path := masked_path(given.whole())):
                raise InvalidInput(f"The value of {name!r} has a secret's mask at {path}. Give the secret.")
            checking.check_json_schema(schema, given, f"The value does not fit {name!r}", strict=True)
            if declares_files(schema):
                await files.require(
                    self._link.database, self.tenant, given.data, run.ledger(self._link.database)
                )
            versions[name] = (
                (described or {}).get("partitions", {}).get(split_path(name)[0], {}).get("version", 1)
            )
        return corrected, versions

    async def audit(self) -> auditing.Audit:
        """Check the run's ledger against the guarantees."""
        return await auditing.audit(self._link.database, self.tenant, self.id)

    async def constrain(
        self, text: str, *, agent: str | None = None, by: str | None = None
    ) -> ConstraintRecord:
        """Add a constraint for every agent, for one by name, or for one task by its path (`draft[3]`)."""
        run, ledger = await self._open()
        require_open(run)
        if not 0 < len(text.strip()) <= registry.MAX_TEXT:
            raise InvalidInput(f"A constraint has 1 to {registry.MAX_TEXT} characters.")
        scope: registry.Scope = "run"
        if agent is not None:
            await self._check_agent(ledger, agent)
            scope = "task" if split_path(agent)[1] else "agent"
        rule = registry.Rule(
            registry.new_id(), text, "person", scope=scope, target=agent, by=by or getpass.getuser()
        )
        [entry] = await ledger.append([registry.adding("!constraint", rule)])
        return ConstraintRecord(**vars(registry.rule_from(entry.expect(kinds.Constraint))))

    async def waive(
        self,
        constraint: str,
        *,
        status: Literal["waived", "satisfied"] = "waived",
        reason: str = "",
        by: str | None = None,
    ) -> None:
        """Lift a constraint. It leaves the agents' contexts, and its predicate no longer blocks calls."""
        _, ledger = await self._open()
        if status not in ("waived", "satisfied"):
            raise InvalidInput("A constraint can be marked waived or satisfied.")
        async with ledger.locked() as ledger:
            rule = (await self._rules(ledger)).get(constraint)
            if rule is None:
                raise NotFound(
                    f"The run has no constraint {constraint[:100]!r}. `perdure constraints` lists them."
                )
            if rule.status != "active":
                raise Conflict(f"The constraint {rule.id} is {rule.status} already.")
            await ledger.append(
                [registry.closing("!constraint", rule, status, by or getpass.getuser(), reason)]
            )

    async def rebuild(self, agent: str | None = None) -> None:
        """Have an agent's context, or every agent's, rebuilt before its next turn."""
        run, ledger = await self._open()
        require_open(run)
        if agent is not None:
            await self._check_agent(ledger, agent)
        await ledger.append([NewEntry(kinds.RebuildRequest(target=agent), "!rebuild", topic="notice")])
