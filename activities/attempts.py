"""Intent, call, completion: the life of one call after it is cleared to start, through any crash.

Each attempt begins by appending to the call's position. That entry is its fencing token: once anyone
else has appended there, the attempt can record only `late` news.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity

from perdure.activities import asking, calling, events, faults, late, limits
from perdure.activities.approvals import holding, own_effects
from perdure.activities.calling import Result
from perdure.activities.site import Site, try_again
from perdure.definitions.functions import Function
from perdure.errors import Conflict, Unavailable
from perdure.messages.plan import Effect
from perdure.store import effects, waits
from perdure.store.database import Moved, Superseded
from perdure.store.entries import Draft, Entry, Stream
from perdure.values import Contract, Misfit, Stored

# A call that kills its worker must not be tried for ever.
MAX_CRASHES = 10
# How long a cancelled or draining activity lets an effect finish, so as not to leave it in doubt.
_GRACE_SECONDS = 10
# A worker that stalled this long after its intent may have been replaced, and looks before it calls.
_STALL_SECONDS = 1
_RECORDING_TRIES = 600


def scheduled_at() -> float:
    """Orders attempts, across resets too. Temporal's attempt numbers restart there."""
    return round(activity.info().current_attempt_scheduled_time.timestamp(), 3)


def yield_to_newer(attempt: Entry) -> None:
    if attempt.facts["scheduled"] > scheduled_at():
        raise try_again("A newer attempt has taken this call over.", 1)


@dataclass
class Invocation:
    site: Site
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
    # For a step. Its failure fails the run but does not settle the call, so `retry` can run it again.
    resumable: bool = False
    # Entries to commit together with a successful completion.
    finish: Callable[[Stored], Awaitable[list[Draft]]] | None = None
    # Entries to commit just before the completion, whatever its outcome.
    witness: Callable[[Result], list[Draft]] | None = None
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def intent(self) -> Entry:
        intent = self.stream.last("intent")
        assert intent
        return intent

    @property
    def _changes_world(self) -> bool:
        # The class at the time of the intent governs, whatever the code says now.
        return self.intent.facts["effect"] in ("idempotent", "once")

    @property
    def _needs_approvals(self) -> bool:
        """An undo is outside the plan, and no approval holds it back."""
        return self._changes_world and not self.stream.position.startswith("!")

    def draft(self, kind: str, facts: dict[str, Any], payload: Any = ..., topic: str | None = None) -> Draft:
        return self.site.draft(kind, facts, payload, topic=topic, position=self.stream.position)

    def opening(self, **facts: Any) -> Draft:
        """The entry that starts the next attempt."""
        facts["scheduled"] = scheduled_at()
        if intent := self.stream.last("intent"):
            return self.draft("retry", facts | {"intent": intent.seq})
        facts |= {"tool": self.tool, "effect": self.effect}
        if self.effect in ("idempotent", "once"):
            facts["key"] = self.site.key(self.stream.position)
            return self.draft("intent", facts, self.arguments, topic="effect")
        if self.function.injected:
            facts["key"] = self.site.key(self.stream.position)
        return self.draft(
            "intent", facts, ... if self.resumable and self.effect == "pure" else self.arguments
        )

    async def attempt(
        self,
        commit: Callable[[Sequence[Draft]], Awaitable[Any]] | None = None,
        checked: bool = True,
        **facts: Any,
    ) -> Entry:
        """Open an attempt, through `commit` if an approval is spent on it, and see it through.

        `checked` says that the approvals which cover it are known to hold.
        """
        intent = self.stream.last("intent")
        if intent and (refusal := await limits.retry_refusal(self.site, self.tool, self._changes_world)):
            return await self.settle(Result("refused", refusal))
        if intent and intent.hash and not intent.value.same(self.arguments):
            message = f"The arguments of {self.tool} differ from those of its intent, entry {intent.seq}."
            await self.site.fail(
                message, "Deploy code that gives the recorded arguments, then retry the run."
            )
        loop = asyncio.get_running_loop()
        faults.reach("before_intent", self.site.ref, self.tool)
        began = loop.time()
        opening = [self.opening(**facts)]
        await (commit(opening) if commit else self.site.commit(opening, self.stream))
        faults.reach("after_intent", self.site.ref, self.tool)
        if not self._changes_world:
            return await self._call()
        if loop.time() - began > _STALL_SECONDS:
            await self.site.commit([self.draft("stalled", {})], self.stream)
        # An effect that has begun is seen through and recorded, even if Temporal gives up on the activity.
        work = self.site.runtime.detach(self._call())
        try:
            entry = await asyncio.shield(work)
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if details and (details.cancel_requested or details.worker_shutdown):
                await asyncio.wait([work], timeout=_GRACE_SECONDS)
                work.cancel()
            raise
        if checked and self._needs_approvals and entry.facts["outcome"] == "ok":
            await own_effects.after_effect(self.site, entry)
        return entry

    async def _attempt_again(self, **facts: Any) -> Entry:
        checked = self._needs_approvals and not await self._follows_crash_at_once()
        if checked:
            await holding.hold_for_retry(self.site, self.stream)
        return await self.attempt(checked=checked, **facts)

    async def _follows_crash_at_once(self) -> bool:
        """Such an attempt is not checked again: the call may itself have changed what was approved."""
        last = [entry for entry in self.stream if entry.kind not in ("progress", "stalled")][-1]
        if last.kind not in ("intent", "retry"):
            return False
        return (
            await self.site.ledger.now() - self.stream.entries[-1].at
        ).total_seconds() < waits.STILL_SECONDS

    async def _call(self) -> Entry:
        attempts = self.stream.all("intent", "retry")
        progress = self.stream.last("progress")
        key = self.intent.facts.get("key", "")
        resumed = progress and calling.UNTYPED.restore(progress.value)
        call = await calling.make_call(
            self.site, self.function, key, len(attempts), resumed, self._save_progress
        )

        def straggle(work: "asyncio.Task[Result]") -> None:
            self.site.runtime.detach(late.record_when_done(self.site, self.intent, attempts[-1], work))

        straggler = straggle if self._changes_world else None
        self.site.runtime.keys_in_use.add(key)
        try:
            result = await calling.perform(
                self.function, self.values(), call, self.timeout, straggler, self.returns
            )
        finally:
            self.site.runtime.keys_in_use.discard(key)
        faults.reach("after_call", self.site.ref, self.tool)
        if result.stored.problem and not self._changes_world and (self.resumable or not result.too_large):
            # Nothing is recorded of it, so a retry of the run makes the call again.
            await self.site.fail(f"{self.tool} returned a value that can't be stored:", result.stored.problem)
        async with self._writing:
            entry = await self._record(attempts[-1], result)
        if entry.kind == "completion" or entry.facts.get("final"):
            faults.reach("after_completion", self.site.ref, self.tool)
            return entry
        if entry.kind == "error" and await self._may_repeat() and self._tries_left():
            failures = len(self.stream.all("error", after=self._round()))
            raise try_again(f"{self.tool} failed; see ledger entry {entry.seq}.", calling.backoff(failures))
        raise Moved

    async def _save_progress(self, value: Stored) -> None:
        async with self._writing:
            try:
                await self.site.commit([self.draft("progress", {}, value)], self.stream)
            except (Moved, Superseded):
                raise Conflict("This attempt was superseded, so its progress is no longer saved.") from None

    async def _record(self, attempt: Entry, result: Result) -> Entry:
        """The result exists only in this process, so a database that is down is waited for."""
        for _ in range(_RECORDING_TRIES):
            try:
                try:
                    return await self.settle(result, attempt=attempt.seq)
                except (Moved, Superseded) as lost:
                    if self._changes_world:
                        await late.record(self.site, self.intent, attempt, result)
                    if isinstance(lost, Superseded):
                        raise
                    # It must not go on to settle the call: Temporal may no longer be listening to it.
                    raise try_again("A newer attempt has taken this call over.", 0.25) from None
            except Unavailable:
                await asyncio.sleep(1)
        raise Unavailable("PostgreSQL stayed out of reach while a result waited to be recorded.")

    async def settle(
        self, result: Result, before: Sequence[Draft] = (), *, final: bool = False, **facts: Any
    ) -> Entry:
        facts |= {"intent": self.intent.seq, "tool": self.tool, "outcome": result.outcome}
        after: list[Draft] = []
        if result.outcome == "later":
            draft = self.draft("deferred", facts | {"seconds": result.value})
        elif result.outcome == "error" and not final:
            draft = self.draft(
                "error", facts | ({"timed_out": True} if result.timed_out else {}), result.value
            )
        elif result.outcome != "ok" and self.resumable:
            draft = self.draft("error", facts | {"final": True, "not_done": True}, result.value)
        else:
            before = [*before, *(self.witness(result) if self.witness else ())]
            observed = self.intent.facts["effect"] == "read" and result.outcome != "error"
            draft = self.draft("completion", facts, result.stored, topic="read" if observed else None)
            after = await self.finish(result.stored) if self.finish and result.outcome == "ok" else []
        return (await self.site.commit([*before, draft, *after], self.stream))[len(before)]

    async def recover(self) -> Entry:
        """Go on with a call that has an intent but no completion."""
        attempt = self.stream.all("intent", "retry")[-1]
        asked = await asking.look(self.site, self.stream, after=attempt.seq)
        if news := self._late_news(attempt) or await self._callback():
            unused = asked and asked.state == "open"
            before = [late.settled(asked.request)] if asked and unused else []
            before += [self.draft("continued", {})] if self.stream.last("waiting") else []
            outcome = news.facts.get("outcome", "ok")
            return await self.settle(Result.of(news.value, outcome), before, by=news.kind)
        if asked and asked.state != "void":
            return await self._follow_person(asked)
        last = self.stream.last("error", "deferred", after=attempt.seq)
        if last and last.kind == "deferred":
            key = self.intent.facts.get("key", "")
            event = await events.await_event(
                self.site, self.stream, key, last, last.facts["seconds"], "its callback"
            )
            if event is not None:
                before = [self.draft("continued", {})]
                return await self.settle(Result.of(event.value), before, by="event")
            timeout = Result("error", "Its callback did not come in time.", timed_out=True)
            await self.settle(timeout, [self.draft("continued", {})], gave_up=True)
            raise Moved
        if last is None:
            yield_to_newer(attempt)
        if await self._may_repeat() and self._tries_left() and not (last and last.facts.get("gave_up")):
            return await self._attempt_again()
        why = str(last.payload) if last else "Its worker stopped before the result was recorded."
        if not self._changes_world:
            return await self.settle(Result("error", f"Error: {why}"), final=True)
        under_way = self.intent.facts["key"] in self.site.runtime.keys_in_use
        return await self._doubt(
            why, trust_absence=not under_way and not (last and last.facts.get("timed_out"))
        )

    def _late_news(self, attempt: Entry) -> Entry | None:
        """Any attempt's success settles the call. A refusal does only if no other attempt came after it."""
        for entry in self.stream.all("late"):
            if entry.facts["outcome"] == "ok" or entry.facts["attempt"] == attempt.seq:
                return entry
        return None

    async def _callback(self) -> Entry | None:
        """A callback proves that the call happened, even if it comes early, late, or to a crashed attempt."""
        key = self.intent.facts.get("key")
        arrived = await self.site.ledger.about(events.topic(key)) if key else []
        return next((entry for entry in arrived if entry.kind == "event"), None)

    def _round(self) -> int:
        """Tries are counted afresh once a person, or `perdure retry`, has asked for more."""
        decision = self.stream.last("decision")
        return max(self.site.ref.since, decision.seq if decision else 0)

    def _tries_left(self) -> bool:
        start = self._round()
        failures = len(self.stream.all("error", after=start))
        crashes = len(self.stream.all("intent", "retry", after=start)) - failures
        return failures <= self.retries and crashes <= MAX_CRASHES

    async def _may_repeat(self) -> bool:
        if "once" in (self.intent.facts["effect"], self.effect):
            return False
        if self.key_ttl is None or not self._changes_world:
            return True
        return (await self.site.ledger.now() - self.intent.at).total_seconds() < self.key_ttl

    async def _doubt(self, why: str, trust_absence: bool) -> Entry:
        """`trust_absence` is false where the call is known to be able to land yet."""
        if not self.stream.last("doubt", after=self.stream.all("intent", "retry")[-1].seq):
            await self.site.commit([self.draft("doubt", {"intent": self.intent.seq}, why)], self.stream)
        asking_next = self.reconcile is None or self.stream.entries[-1].kind == "reconciled"
        if self.reconcile and not asking_next:
            call = await calling.make_call(self.site, self.reconcile, self.intent.facts["key"])
            found = await calling.perform(
                self.reconcile, self.values(), call, self.timeout, returns=self.returns
            )
            if found.outcome == "ok" and found.value is not None:
                return await self.settle(found, by="reconcile")
            if found.outcome == "refused" and trust_absence:
                if self._tries_left():
                    return await self._attempt_again(by="reconcile")
                return await self.settle(
                    Result("refused", f"Error: it did not happen. {why}"), by="reconcile"
                )
            said = (
                "found no trace of it, but it may still be under way" if found.outcome == "refused" else None
            )
            said = said or ("returned None" if found.outcome == "ok" else f"failed: {found.value}")
            await self.site.commit([self.draft("reconciled", {}, f"The reconcile hook {said}.")], self.stream)
        notes = [entry.payload for entry in self.stream.entries[-1:] if entry.kind == "reconciled"]
        notes += [entry.payload["why"] for entry in self.stream.entries[-1:] if entry.kind == "void"]
        return await asking.open_request(
            self.site, self.stream, effects.doubt(self.intent, " ".join([why, *notes]))
        )

    async def _follow_person(self, asked: asking.Asked) -> Entry:
        if asked.state == "open":
            raise asked.waiting()
        if asked.last.facts.get("retry"):
            return await self._attempt_again(by="person")
        if asked.state == "rejected":
            return await self.settle(
                Result("refused", f"Error: it did not happen. {asked.refusal()}"), by="person"
            )
        value = asked.happened
        # A worker that lacked the code may have recorded it unchecked.
        if problem := self.misfit(value):
            await self.site.commit(
                [late.settled(asked.request, f"The result given was unusable: {problem}.")], self.stream
            )
            raise Moved
        return await self.settle(Result.of(value), by="person")

    def misfit(self, result: Stored) -> str | None:
        """Why a step could not write this result, if it could not."""
        try:
            if self.resumable and self.returns:
                self.returns.admit(result)
        except Misfit as error:
            return str(error)
        return None
