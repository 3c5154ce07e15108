"""One attempt at a call that is cleared to start: its intent, the call itself, and the record of its result.

Each attempt begins by appending to the call's position. That entry is its fencing token: once anyone
else has appended there, the attempt can record only a `late` result. `recovery` decides what follows an
attempt that did not complete.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from temporalio import activity

from perdure.activities.approvals import coverage, own_effects
from perdure.activities.calls import late
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StartOver, taken_over, try_again
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling
from perdure.activities.usercode.calling import Result
from perdure.activities.usercode.services import UNTYPED
from perdure.definitions import Call
from perdure.definitions.functions import Function
from perdure.errors import Conflict, Unavailable
from perdure.logs import logger
from perdure.messages.plan import Effect
from perdure.protocol.calls import Contradiction, Refusal, State
from perdure.store import outages
from perdure.store.database import ConflictIsOpen, StaleEpoch, WriteConflict
from perdure.store.ledger import Ledger, footing, kinds, outside
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.store.ledger.history import CallHistory, event_topic
from perdure.values import Contract, Misfit, Stored

# A call that kills its worker must not be tried for ever.
MAX_CRASHES = 10
# One crash is usually chance. After this many, the call is kept apart from other runs' `once` calls.
_SUSPECT_CRASHES = 2
# How long a cancelled or draining activity lets an effect finish, so as not to leave it in doubt.
_GRACE_SECONDS = 10
# A worker that took this long to commit its intent may have been replaced, so it checks before it calls.
_STALL_SECONDS = 1

# Runs in the intent's transaction. It raises to prevent the call, or gives entries to commit with the intent.
Prepare = Callable[[Ledger], Awaitable[list[NewEntry]]]


def scheduled_at() -> float:
    """When Temporal scheduled this attempt.

    Attempts are ordered by this time, because a workflow reset restarts Temporal's attempt numbers.
    """
    return round(activity.info().current_attempt_scheduled_time.timestamp(), 3)


def yield_to_newer(attempt: Entry[kinds.Attempt]) -> None:
    """Give way if `attempt` was scheduled after this activity, as happens to a worker that was frozen."""
    if attempt.facts.scheduled > scheduled_at():
        raise taken_over()


@dataclass(frozen=True)
class Permission:
    """Why an attempt may go ahead, as its entry records it. `kinds.Retry` describes the fields."""

    gated: bool = False
    repeats: int = 0
    relatives: list[str] | None = None
    by: str = ""


@dataclass
class Invocation:
    """One call of a user's function, with its settings and the entries at its position."""

    ctx: ActivityContext
    stream: Stream
    tool: str
    effect: Effect
    function: Function
    arguments: Stored
    values: calling.Values
    timeout: float
    retries: int
    key_ttl: float | None = None
    reconcile: Function | None = None
    # The type that the function says it returns.
    returns: Contract | None = None
    # Whether it needs approval, whatever its arguments. The intent says so, for the audit.
    gated: bool = False
    # A step's failure fails the run but does not settle the call, so `retry` can run it again.
    is_step: bool = False
    # Entries to commit together with a successful completion.
    finish: Callable[[Stored], Awaitable[list[NewEntry]]] | None = None
    # Entries to commit just before the completion, whatever its outcome.
    on_completion: Callable[[Result], list[NewEntry]] | None = None
    # Runs in the transaction that opens each attempt, retries included. It raises to prevent the attempt.
    precondition: Callable[[Ledger], Awaitable[None]] | None = None
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The function has returned, and its result exists only in this process.
    _returned: bool = False
    _completing: tuple[Result, list[NewEntry]] | None = None

    @property
    def intent(self) -> Entry[kinds.Intent]:
        intent = self.stream.last(kinds.Intent)
        assert intent
        return intent

    @property
    def changes_world(self) -> bool:
        """Whether the call is an effect: `idempotent` or `once`."""
        # The class at the time of the intent governs, whatever the code says now.
        intent = self.stream.last(kinds.Intent)
        return (intent.facts.effect if intent else self.effect) in ("idempotent", "once")

    @property
    def is_guarded(self) -> bool:
        """Whether approvals, conflicts and undone effects can hold the call back.

        That is true of every effect but an undo, whose position is outside the plan and starts with "!".
        """
        return self.changes_world and not self.stream.position.startswith("!")

    async def history(self, ledger: Ledger | None = None) -> CallHistory:
        """The call's entries together with its callbacks.

        Callbacks are stored at other positions, so that they supersede no attempt.
        """
        key = self.intent.facts.key
        callbacks = await (ledger or self.ctx.ledger).about(event_topic(key)) if key else []
        return CallHistory.of(self.intent, [*self.stream, *callbacks])

    def new_entry(self, facts: kinds.Facts, payload: Any = ..., topic: str | None = None) -> NewEntry:
        return self.ctx.new_entry(facts, payload, topic=topic, position=self.stream.position)

    @property
    def key(self) -> str:
        """The idempotency key. A call that changes nothing has one only if its function can see it."""
        if intent := self.stream.last(kinds.Intent):
            return intent.facts.key
        return self.ctx.key(self.stream.position) if self.changes_world or self.function.injected else ""

    def _opening(self, permission: Permission) -> NewEntry:
        """The entry that starts the next attempt."""
        if intent := self.stream.last(kinds.Intent):
            retry = kinds.Retry(
                intent=intent.seq,
                changes_world=self.changes_world,
                scheduled=scheduled_at(),
                **vars(permission),
            )
            return self.new_entry(retry)
        facts = kinds.Intent(
            tool=self.tool,
            effect=self.effect,
            key=self.key,
            scheduled=scheduled_at(),
            gated=permission.gated or self.gated,
            repeats=permission.repeats,
            relatives=permission.relatives,
        )
        # A pure step's arguments are partitions, which the ledger has already.
        arguments = ... if self.is_step and self.effect == "pure" else self.arguments
        return self.new_entry(facts, arguments, topic="effect" if self.changes_world else None)

    async def attempt(
        self, permission: Permission, prepare: Prepare | None = None, checked: bool = True
    ) -> Entry[kinds.Report] | StartOver:
        """Commit an intent or a retry, call the function, and record its result.

        `checked` says that the approvals which cover the call have just been seen to hold.
        """
        intent = self.stream.last(kinds.Intent)
        if intent and (refusal := await limits.retry_refusal(self.ctx, self.tool, self.changes_world)):
            return await self.settle(Result("refused", refusal))
        if intent and intent.hash and not intent.value.same(self.arguments):
            message = f"The arguments of {self.tool} differ from those of its intent, entry {intent.seq}."
            await self.ctx.fail(message, "Deploy code that gives the recorded arguments, then retry the run.")
        async with self._quarantine():
            entry = await self._open_and_call(permission, prepare)
        if checked and self.is_guarded and isinstance(entry, Entry) and entry.facts.outcome == "ok":
            await own_effects.after_effect(self.ctx, entry)
        return entry

    def _quarantine(self) -> contextlib.AbstractAsyncContextManager[None]:
        quarantine = self.ctx.runtime.quarantine
        if self.effect == "once":
            return quarantine.once_call()
        return quarantine.suspect() if self._crashes() >= _SUSPECT_CRASHES else contextlib.nullcontext()

    async def _open_and_call(
        self, permission: Permission, prepare: Prepare | None
    ) -> Entry[kinds.Report] | StartOver:
        opening = self._opening(permission)
        # This reads the database, so it comes before the intent: a failure after that would put the call in
        # doubt.
        call = await self._make_call()
        loop = asyncio.get_running_loop()
        faults.reach("before_intent", self.ctx.input, self.tool)
        began = loop.time()
        attempt = await self._open(opening, prepare)
        if opening.kind == "retry":
            logger.info("The call of %s is attempted again, at entry %d.", self.tool, attempt.seq)
        faults.reach("after_intent", self.ctx.input, self.tool)
        if not self.changes_world:
            return await self._call(attempt, call)
        if loop.time() - began > _STALL_SECONDS:
            await self._append_own(self.new_entry(kinds.Stalled()), outlast_outage=True)
        # An effect that has begun is finished and recorded, even if Temporal gives up on the activity.
        work = self.ctx.runtime.detach(self._call(attempt, call))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if details and (details.cancel_requested or details.worker_shutdown):
                await asyncio.wait([work], timeout=_GRACE_SECONDS)
                if not self._returned:
                    work.cancel()
            raise

    async def _make_call(self) -> Call | None:
        """The `Call` to pass to the function, if it takes one."""
        progress = self.stream.last(kinds.Progress)
        resumed = progress and UNTYPED.restore(progress.value)
        number = len(self.stream.all(kinds.Attempt)) + 1
        return await calling.make_call(
            self.ctx, self.function, self.key, number, resumed, self._save_progress
        )

    async def _open(self, opening: NewEntry, prepare: Prepare | None) -> Entry:
        """Commit the entry that starts an attempt.

        A first attempt with nothing to prepare takes no lock, since the database refuses a second intent.
        """
        try:
            if not (prepare or self.precondition) and (opening.kind == "intent" or not self.changes_world):
                return (await self.ctx.commit([opening], self.stream))[0]
            async with self.ctx.ledger.locked() as ledger:
                if self.precondition:
                    await self.precondition(ledger)
                before = await prepare(ledger) if prepare else []
                if self.is_guarded and self.ctx.may_have_debts and await footing.obstacle(ledger, lock=True):
                    raise WriteConflict
                if opening.kind == "retry":
                    await self._judge(opening, ledger)
                return (await self.ctx.commit([*before, opening], self.stream, ledger))[-1]
        except ConflictIsOpen:
            logger.info("The call of %s is held back, because a conflict is open.", self.tool)
            raise WriteConflict from None

    async def _judge(self, entry: NewEntry, ledger: Ledger) -> list[NewEntry]:
        """Check an entry against the call's state machine. The caller holds the run's lock.

        Returns the conflict request to commit with it, if it contradicts what is recorded.
        """
        history = await self.history(ledger)
        succeeded = isinstance(entry.facts, kinds.Report) and entry.facts.outcome == "ok"
        if history.state is State.HAPPENED and not succeeded:
            # A callback has come in since the caller looked.
            raise WriteConflict
        following = history.judge(entry)
        if isinstance(following, Refusal):
            raise Conflict(f"{self.tool} can take no {entry.kind} entry: {following.why}.")
        return [outside.conflict(history, entry, following)] if isinstance(following, Contradiction) else []

    async def _call(self, attempt: Entry, call: Call | None) -> Entry[kinds.Report] | StartOver:
        """Run the function and record its result. Asks Temporal for a retry if one is due and safe."""
        key = self.key

        def record_late(work: "asyncio.Task[Result]") -> None:
            self.ctx.runtime.detach(late.record_when_done(self.ctx, attempt, work))

        on_late_result = record_late if self.changes_world else None
        self.ctx.runtime.keys_in_use.add(key)
        try:
            job = calling.Job(self.function, self.values(), call, self.returns)
            result = await calling.perform(self.ctx, job, self.timeout, on_late_result)
        finally:
            self.ctx.runtime.keys_in_use.discard(key)
        self._returned = True
        faults.reach("after_call", self.ctx.input, self.tool)
        if result.stored.problem and not self.changes_world and (self.is_step or not result.too_large):
            # Nothing is recorded of it, so a retry of the run makes the call again.
            await self.ctx.fail(f"{self.tool} returned a value that can't be stored:", result.stored.problem)
        if held := self._hold(attempt, result):
            return held
        entry = await self._record_in_the_end(attempt, result)
        failed = entry.facts if isinstance(entry.facts, kinds.Error) else None
        if isinstance(entry.facts, kinds.Completion) or (failed and failed.final):
            self._completed()
            return entry
        if failed and await self.may_repeat() and self.tries_left():
            failures = len(self.stream.all(kinds.Error, after=self._tries_counted_after()))
            raise try_again(f"{self.tool} failed; see ledger entry {entry.seq}.", calling.backoff(failures))
        # The call is deferred, in doubt or out of tries. `recovery` takes it from here.
        return StartOver()

    def _hold(self, attempt: Entry, result: Result) -> Entry[kinds.Report] | None:
        """Go on from a first attempt's success before it is committed, where `carrying` allows that."""
        if not (self.ctx.carrier.may_hold and result.outcome == "ok" and attempt.kind == "intent"):
            return None
        # Under an approval, `own_effects` must see the completion on record.
        if self.finish or self._writing.locked() or coverage.may_be_covered(self.ctx):
            return None
        if self.on_completion and (self.effect == "pure" or self._with_completion(result)):
            return None
        facts = kinds.Completion(intent=attempt.seq, tool=self.tool, outcome="ok", attempt=attempt.seq)
        completion = self.new_entry(facts, result.stored, "read" if self.effect == "read" else None)
        record = partial(self._record_in_the_end, attempt, result)
        held = self.ctx.hold(completion, self.stream, record, self._completed)
        if held and (self.effect == "once" or self.key_ttl):
            # A crash would leave this call in doubt, so its commit begins now.
            self.ctx.carrier.start_landing()
        return held.expect(kinds.Report) if held else None

    def _with_completion(self, result: Result) -> list[NewEntry]:
        """The entries of `on_completion`. That is called once, however often the commit is tried."""
        if self.on_completion and not (self._completing and self._completing[0] is result):
            self._completing = result, self.on_completion(result)
        return self._completing[1] if self._completing else []

    def _completed(self) -> None:
        faults.reach("after_completion", self.ctx.input, self.tool)

    async def _record_in_the_end(self, attempt: Entry, result: Result) -> Entry[kinds.Report]:
        """Record the result, however long the database is down."""
        async with self._writing:
            return await outages.outlast(lambda: self._record(attempt, result), self._named("The result"))

    def _named(self, what: str) -> str:
        return f"{what} of {self.tool} in the run {self.ctx.run.id!r}"

    async def _save_progress(self, value: Stored) -> None:
        async with self._writing:
            try:
                await self._append_own(self.new_entry(kinds.Progress(), value))
            except (WriteConflict, StaleEpoch):
                logger.info("The progress of %s is refused, since its attempt was superseded.", self.tool)
                raise Conflict("This attempt was superseded, so its progress is no longer saved.") from None

    async def _append_own(self, entry: NewEntry, outlast_outage: bool = False) -> None:
        """Append a `progress` or `stalled` entry, if this attempt still holds the position."""
        if outlast_outage:
            return await outages.outlast(lambda: self._append_own(entry), self._named("An attempt"))
        try:
            await self.ctx.commit([entry], self.stream)
        except WriteConflict:
            # The conflicting entry may be this attempt's own, committed just as the connection broke.
            unseen = [e for e in await self.ctx.ledger.at([entry.position]) if e.seq > self.stream.token]
            if not unseen or any(e.kind not in ("progress", "stalled") for e in unseen):
                raise
            self.stream.entries += unseen
            await self.ctx.commit([entry], self.stream)

    async def _record(self, attempt: Entry, result: Result) -> Entry[kinds.Report]:
        """Record this attempt's result, as a late one if the attempt has been superseded."""
        token = self.stream.token
        try:
            return await self.settle(result, attempt=attempt.seq)
        except (WriteConflict, StaleEpoch) as lost:
            await late.record(self.ctx, attempt, result)
            if isinstance(lost, StaleEpoch):
                raise
            # This attempt must not go on to settle the call: Temporal may no longer be listening to it.
            raise taken_over(0.25) from None
        except Unavailable:
            # The transaction may have failed after its entries were added to the stream.
            self.stream.entries[:] = [entry for entry in self.stream if entry.seq <= token]
            raise

    async def settle(
        self,
        result: Result,
        before: Sequence[NewEntry] = (),
        *,
        attempt: int = 0,
        by: str = "",
        final: bool = False,
        gave_up: bool = False,
    ) -> Entry[kinds.Report]:
        """Record a result: that of the `attempt` which began at that entry, or one given `by` someone else.

        An error settles the call only if it is `final`.
        """
        report = kinds.Report(
            intent=self.intent.seq, tool=self.tool, outcome=result.outcome, attempt=attempt, by=by
        )
        after: list[NewEntry] = []
        if result.outcome == "later":
            entry = self.new_entry(report.extend(kinds.Deferred, seconds=result.value))
        elif result.outcome == "error" and not final:
            error = report.extend(kinds.Error, timed_out=result.timed_out, gave_up=gave_up)
            entry = self.new_entry(error, result.value)
        elif result.outcome != "ok" and self.is_step:
            entry = self.new_entry(report.extend(kinds.Error, final=True, not_done=True), result.value)
        else:
            before = [*before, *self._with_completion(result)]
            topic = "read" if self.intent.facts.effect == "read" and result.outcome != "error" else None
            entry = self.new_entry(report.extend(kinds.Completion), result.stored, topic)
            after = await self.finish(result.stored) if self.finish and result.outcome == "ok" else []
        # The state machine accepts a first attempt's own success in any state, so that needs no lock.
        if (result.outcome == "ok" and attempt == self.intent.seq) or not self.changes_world:
            entries = await self.ctx.commit([*before, entry, *after], self.stream)
        else:
            async with self.ctx.ledger.locked() as ledger:
                after += await self._judge(entry, ledger)
                entries = await self.ctx.commit([*before, entry, *after], self.stream, ledger)
        return entries[len(before)].expect(kinds.Report)

    def _tries_counted_after(self) -> int:
        """The entry after which tries are counted: the latest retry of the run, or decision on this call."""
        decision = self.stream.last(kinds.Decision)
        return max(self.ctx.retried_at, decision.seq if decision else 0)

    def _crashes(self) -> int:
        """How many of the counted attempts have recorded no error."""
        start = self._tries_counted_after()
        return len(self.stream.all(kinds.Attempt, after=start)) - len(
            self.stream.all(kinds.Error, after=start)
        )

    def tries_left(self) -> bool:
        """Whether the call is still within its limits on failures and on crashes."""
        failures = len(self.stream.all(kinds.Error, after=self._tries_counted_after()))
        return failures <= self.retries and self._crashes() <= MAX_CRASHES

    async def may_repeat(self) -> bool:
        """Whether another attempt is safe without asking a person or the reconcile hook."""
        if "once" in (self.intent.facts.effect, self.effect):
            return False
        if self.key_ttl is None or not self.changes_world:
            return True
        return (await self.ctx.ledger.now() - self.intent.at).total_seconds() < self.key_ttl

    def misfit(self, result: Stored) -> str | None:
        """Why a step could not write this result, if it could not."""
        try:
            if self.is_step and self.returns:
                self.returns.admit(result)
        except Misfit as error:
            return str(error)
        return None
