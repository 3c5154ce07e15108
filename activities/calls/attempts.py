"""One attempt at a call that is cleared to start: its intent, the call itself, and the record of its result.

Each attempt begins by appending to the call's position. That entry is its fencing token: once anyone
else has appended there, the attempt can record only a `late` result. `recovery` decides what follows an
attempt that did not complete.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity

from perdure.activities.approvals import own_effects
from perdure.activities.calls import late
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext, try_again
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling
from perdure.activities.usercode.calling import Result
from perdure.definitions import Call
from perdure.definitions.functions import Function
from perdure.errors import Conflict, Unavailable
from perdure.messages.plan import Effect
from perdure.protocol.calls import Contradiction, Refusal, State
from perdure.store import outages
from perdure.store.database import ConflictIsOpen, StaleEpoch, WriteConflict
from perdure.store.ledger import Ledger, footing, outside
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.store.ledger.history import CallHistory, event_topic
from perdure.values import Contract, Misfit, Stored

# A call that kills its worker must not be tried for ever.
MAX_CRASHES = 10
# One crash is mostly chance. After this many, the call is kept apart from other runs' `once` calls.
_SUSPECT_CRASHES = 2
# How long a cancelled or draining activity lets an effect finish, so as not to leave it in doubt.
_GRACE_SECONDS = 10
# A worker that stalled this long after its intent may have been replaced, and looks before it calls.
_STALL_SECONDS = 1

# Runs in the intent's transaction. It raises to prevent the call, or gives entries to commit with the intent.
Prepare = Callable[[Ledger], Awaitable[list[NewEntry]]]


def scheduled_at() -> float:
    """Orders attempts, across resets too. Temporal's attempt numbers restart there."""
    return round(activity.info().current_attempt_scheduled_time.timestamp(), 3)


def yield_to_newer(attempt: Entry) -> None:
    if attempt.facts["scheduled"] > scheduled_at():
        raise try_again("A newer attempt has taken this call over.", 1)


@dataclass
class Invocation:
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
    # For a step. Its failure fails the run but does not settle the call, so `retry` can run it again.
    resumable: bool = False
    # Entries to commit together with a successful completion.
    finish: Callable[[Stored], Awaitable[list[NewEntry]]] | None = None
    # Entries to commit just before the completion, whatever its outcome.
    witness: Callable[[Result], list[NewEntry]] | None = None
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The function has returned, and its result exists only in this process.
    _returned: bool = False

    @property
    def intent(self) -> Entry:
        intent = self.stream.last("intent")
        assert intent
        return intent

    @property
    def changes_world(self) -> bool:
        # The class at the time of the intent governs, whatever the code says now.
        intent = self.stream.last("intent")
        return (intent.facts["effect"] if intent else self.effect) in ("idempotent", "once")

    @property
    def is_guarded(self) -> bool:
        """Whether approvals, conflicts and undone effects can hold it back. An undo is outside the plan."""
        return self.changes_world and not self.stream.position.startswith("!")

    async def history(self, ledger: Ledger | None = None) -> CallHistory:
        """A callback is no entry at the position, since it must not supersede the attempt that it answers."""
        key = self.intent.facts.get("key")
        callbacks = await (ledger or self.ctx.ledger).about(event_topic(key)) if key else []
        return CallHistory.of(self.intent, [*self.stream, *callbacks])

    def new_entry(
        self, kind: str, facts: dict[str, Any], payload: Any = ..., topic: str | None = None
    ) -> NewEntry:
        return self.ctx.new_entry(kind, facts, payload, topic=topic, position=self.stream.position)

    def opening(self, **facts: Any) -> NewEntry:
        """The entry that starts the next attempt."""
        facts["scheduled"] = scheduled_at()
        if intent := self.stream.last("intent"):
            facts |= {"changes_world": True} if self.changes_world else {}
            return self.new_entry("retry", facts | {"intent": intent.seq})
        facts |= {"tool": self.tool, "effect": self.effect} | ({"gated": True} if self.gated else {})
        if self.effect in ("idempotent", "once"):
            facts["key"] = self.ctx.key(self.stream.position)
            return self.new_entry("intent", facts, self.arguments, topic="effect")
        if self.function.injected:
            facts["key"] = self.ctx.key(self.stream.position)
        return self.new_entry(
            "intent", facts, ... if self.resumable and self.effect == "pure" else self.arguments
        )

    async def attempt(self, prepare: Prepare | None = None, checked: bool = True, **facts: Any) -> Entry:
        """Open an attempt and see it through. `checked` says that the approvals which cover it hold."""
        intent = self.stream.last("intent")
        if intent and (refusal := await limits.retry_refusal(self.ctx, self.tool, self.changes_world)):
            return await self.settle(Result("refused", refusal))
        if intent and intent.hash and not intent.value.same(self.arguments):
            message = f"The arguments of {self.tool} differ from those of its intent, entry {intent.seq}."
            await self.ctx.fail(message, "Deploy code that gives the recorded arguments, then retry the run.")
        async with self._kept_apart():
            entry = await self._open_and_call(prepare, facts)
        if checked and self.is_guarded and entry.facts["outcome"] == "ok":
            await own_effects.after_effect(self.ctx, entry)
        return entry

    def _kept_apart(self) -> contextlib.AbstractAsyncContextManager[None]:
        quarantine = self.ctx.runtime.quarantine
        if self.effect == "once":
            return quarantine.once_call()
        return quarantine.suspect() if self._crashes() >= _SUSPECT_CRASHES else contextlib.nullcontext()

    async def _open_and_call(self, prepare: Prepare | None, facts: dict[str, Any]) -> Entry:
        opening = self.opening(**facts)
        # Before the intent, since this reads the database, and a failure after it would be a doubt.
        call = await self._make_call(opening)
        loop = asyncio.get_running_loop()
        faults.reach("before_intent", self.ctx.ref, self.tool)
        began = loop.time()
        attempt = await self._open(opening, prepare)
        faults.reach("after_intent", self.ctx.ref, self.tool)
        if not self.changes_world:
            return await self._call(attempt, call)
        if loop.time() - began > _STALL_SECONDS:
            await self._append_own(self.new_entry("stalled", {}), patient=True)
        # An effect that has begun is seen through and recorded, even if Temporal gives up on the activity.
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

    async def _make_call(self, opening: NewEntry) -> Call | None:
        key = (self.stream.last("intent") or opening).facts.get("key", "")
        progress = self.stream.last("progress")
        resumed = progress and calling.UNTYPED.restore(progress.value)
        number = len(self.stream.all("intent", "retry")) + 1
        return await calling.make_call(self.ctx, self.function, key, number, resumed, self._save_progress)

    async def _open(self, opening: NewEntry, prepare: Prepare | None) -> Entry:
        """A first attempt with nothing to prepare is one round trip. The database refuses a second intent."""
        try:
            if prepare is None and (opening.kind == "intent" or not self.changes_world):
                return (await self.ctx.commit([opening], self.stream))[0]
            async with self.ctx.ledger.locked() as ledger:
                before = await prepare(ledger) if prepare else []
                if self.is_guarded and self.ctx.may_have_debts and await footing.obstacle(ledger, lock=True):
                    raise WriteConflict
                if opening.kind == "retry":
                    await self._judge(opening, ledger)
                return (await self.ctx.commit([*before, opening], self.stream, ledger))[-1]
        except ConflictIsOpen:
            raise WriteConflict from None

    async def _judge(self, new_entry: NewEntry, ledger: Ledger) -> list[NewEntry]:
        """Put an entry to the state machine, under the run's lock. Returns the conflict that it raises."""
        history = await self.history(ledger)
        if history.state is State.HAPPENED and new_entry.facts.get("outcome") != "ok":
            # A callback has come in since the caller looked.
            raise WriteConflict
        following = history.judge(new_entry)
        if isinstance(following, Refusal):
            raise Conflict(f"{self.tool} can take no {new_entry.kind} entry: {following.why}.")
        return (
            [outside.conflict(history, new_entry, following)] if isinstance(following, Contradiction) else []
        )

    async def _call(self, attempt: Entry, call: Call | None) -> Entry:
        key = self.intent.facts.get("key", "")

        def straggle(work: "asyncio.Task[Result]") -> None:
            self.ctx.runtime.detach(late.record_when_done(self.ctx, attempt, work))

        straggler = straggle if self.changes_world else None
        self.ctx.runtime.keys_in_use.add(key)
        try:
            result = await calling.perform(
                self.function, self.values(), call, self.timeout, straggler, self.returns
            )
        finally:
            self.ctx.runtime.keys_in_use.discard(key)
        self._returned = True
        faults.reach("after_call", self.ctx.ref, self.tool)
        if result.stored.problem and not self.changes_world and (self.resumable or not result.too_large):
            # Nothing is recorded of it, so a retry of the run makes the call again.
            await self.ctx.fail(f"{self.tool} returned a value that can't be stored:", result.stored.problem)
        async with self._writing:
            entry = await outages.outlast(lambda: self._record(attempt, result), self._named("The result"))
        if entry.kind == "completion" or entry.facts.get("final"):
            faults.reach("after_completion", self.ctx.ref, self.tool)
            return entry
        if entry.kind == "error" and await self.may_repeat() and self.tries_left():
            failures = len(self.stream.all("error", after=self._round()))
            raise try_again(f"{self.tool} failed; see ledger entry {entry.seq}.", calling.backoff(failures))
        raise WriteConflict

    def _named(self, what: str) -> str:
        return f"{what} of {self.tool} in the run {self.ctx.run.id!r}"

    async def _save_progress(self, value: Stored) -> None:
        async with self._writing:
            try:
                await self._append_own(self.new_entry("progress", {}, value))
            except (WriteConflict, StaleEpoch):
                raise Conflict("This attempt was superseded, so its progress is no longer saved.") from None

    async def _append_own(self, new_entry: NewEntry, patient: bool = False) -> None:
        """Append a `progress` or `stalled` entry, if this attempt still holds the position."""
        if patient:
            return await outages.outlast(lambda: self._append_own(new_entry), self._named("An attempt"))
        try:
            await self.ctx.commit([new_entry], self.stream)
        except WriteConflict:
            # The entry that it was fenced by may be its own, committed just as the connection broke.
            unseen = [e for e in await self.ctx.ledger.at([new_entry.position]) if e.seq > self.stream.token]
            if not unseen or any(entry.kind not in ("progress", "stalled") for entry in unseen):
                raise
            self.stream.entries += unseen
            await self.ctx.commit([new_entry], self.stream)

    async def _record(self, attempt: Entry, result: Result) -> Entry:
        token = self.stream.token
        try:
            return await self.settle(result, attempt=attempt.seq)
        except (WriteConflict, StaleEpoch) as lost:
            await late.record(self.ctx, attempt, result)
            if isinstance(lost, StaleEpoch):
                raise
            # It must not go on to settle the call: Temporal may no longer be listening to it.
            raise try_again("A newer attempt has taken this call over.", 0.25) from None
        except Unavailable:
            # The transaction may have failed after its entries were added to the stream.
            self.stream.entries[:] = [entry for entry in self.stream if entry.seq <= token]
            raise

    async def settle(
        self, result: Result, before: Sequence[NewEntry] = (), *, final: bool = False, **facts: Any
    ) -> Entry:
        """Record a result: the attempt's own, or with `by`, one that the ledger or a hook has given."""
        facts |= {"intent": self.intent.seq, "tool": self.tool, "outcome": result.outcome}
        after: list[NewEntry] = []
        if result.outcome == "later":
            new_entry = self.new_entry("deferred", facts | {"seconds": result.value})
        elif result.outcome == "error" and not final:
            new_entry = self.new_entry(
                "error", facts | ({"timed_out": True} if result.timed_out else {}), result.value
            )
        elif result.outcome != "ok" and self.resumable:
            new_entry = self.new_entry("error", facts | {"final": True, "not_done": True}, result.value)
        else:
            before = [*before, *(self.witness(result) if self.witness else ())]
            observed = self.intent.facts["effect"] == "read" and result.outcome != "error"
            new_entry = self.new_entry("completion", facts, result.stored, topic="read" if observed else None)
            after = await self.finish(result.stored) if self.finish and result.outcome == "ok" else []
        # Whatever else has come in, the machine takes a first attempt's own success.
        plain = result.outcome == "ok" and facts.get("attempt") == self.intent.seq
        if plain or not self.changes_world:
            return (await self.ctx.commit([*before, new_entry, *after], self.stream))[len(before)]
        async with self.ctx.ledger.locked() as ledger:
            after += await self._judge(new_entry, ledger)
            return (await self.ctx.commit([*before, new_entry, *after], self.stream, ledger))[len(before)]

    def _round(self) -> int:
        """Tries are counted afresh once a person, or `perdure retry`, has asked for more."""
        decision = self.stream.last("decision")
        return max(self.ctx.ref.since, decision.seq if decision else 0)

    def _crashes(self) -> int:
        start = self._round()
        return len(self.stream.all("intent", "retry", after=start)) - len(
            self.stream.all("error", after=start)
        )

    def tries_left(self) -> bool:
        failures = len(self.stream.all("error", after=self._round()))
        return failures <= self.retries and self._crashes() <= MAX_CRASHES

    async def may_repeat(self) -> bool:
        """Whether another attempt needs nobody's word."""
        if "once" in (self.intent.facts["effect"], self.effect):
            return False
        if self.key_ttl is None or not self.changes_world:
            return True
        return (await self.ctx.ledger.now() - self.intent.at).total_seconds() < self.key_ttl

    def misfit(self, result: Stored) -> str | None:
        """Why a step could not write this result, if it could not."""
        try:
            if self.resumable and self.returns:
                self.returns.admit(result)
        except Misfit as error:
            return str(error)
        return None
