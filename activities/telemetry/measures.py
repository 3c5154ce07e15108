"""Metrics. Their attributes hold names from the app's code, never a run's id or anyone's text."""

import asyncio
import os
from collections.abc import Iterable

from opentelemetry.metrics import CallbackOptions, Histogram, MeterProvider, Observation

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.telemetry.spans import chat_attributes
from perdure.context.conversation import frame_of
from perdure.errors import NotFound, Unavailable
from perdure.logs import logger
from perdure.messages.activities import Activity
from perdure.messages.positions import position_of
from perdure.store.ledger import kinds, pending, requests, runs
from perdure.store.ledger.entries import Entry, of_kind

# A violation within this many turns of a rebuild is attributed to the rebuild.
_JUST_AFTER = 3
_CALL_SECONDS = [0.01 * 2**power for power in range(14)]
_WAIT_SECONDS = [0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 86_400, 3 * 86_400, 7 * 86_400, 30 * 86_400]
_TOKENS = [4**power for power in range(14)]
_DIVERGENCES = {"reminded": "repeat", "blocked": "violation", "unknown": "invalid", "invalid": "invalid"}

Labels = dict[str, str]


class Measures:
    """Records Perdure's metrics from the entries that activities commit."""

    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter("perdure")

        def histogram(name: str, unit: str, description: str, bounds: Iterable[float]) -> Histogram:
            return meter.create_histogram(
                name, unit, description, explicit_bucket_boundaries_advisory=list(bounds)
            )

        self._resets = meter.create_counter("perdure.context.resets", "{reset}", "Contexts rebuilt")
        self._first_actions = meter.create_counter(
            "perdure.context.first_actions", "{action}", "First actions after a rebuild, by divergence"
        )
        self._violations = meter.create_counter(
            "perdure.constraint.violations", "{call}", "Calls that a constraint blocked"
        )
        self._tokens = histogram("gen_ai.client.token.usage", "{token}", "Tokens used", _TOKENS)
        self._token_parts = meter.create_counter(
            "perdure.model.tokens", "{token}", "Cached and thinking tokens"
        )
        self._cost = meter.create_counter("perdure.model.cost", "USD", "What model calls have cost")
        self._calls = histogram("gen_ai.client.operation.duration", "s", "Model calls", _CALL_SECONDS)
        self._resolutions = histogram(
            "perdure.intent.resolution_time", "s", "From an effect's intent to its completion", _WAIT_SECONDS
        )
        self._waits = histogram("perdure.request.wait", "s", "From a request to its decision", _WAIT_SECONDS)
        self._wakes = histogram("perdure.vm.wake_time", "s", "Waking a parked VM", _CALL_SECONDS)
        self._pending: dict[str, pending.Backlog] = {}
        meter.create_observable_gauge(
            "perdure.intent.pending", [self._counts], "{intent}", "Effects in doubt or awaiting a callback"
        )
        meter.create_observable_gauge("perdure.intent.pending_age", [self._ages], "s", "The oldest of them")

    def _counts(self, _: CallbackOptions) -> list[Observation]:
        return [Observation(each.count, {"perdure.pipeline": name}) for name, each in self._pending.items()]

    def _ages(self, _: CallbackOptions) -> list[Observation]:
        return [Observation(each.age, {"perdure.pipeline": name}) for name, each in self._pending.items()]

    async def watch_pending(self, runtime: Runtime) -> None:
        """Poll the database for pending intents, since a waiting run has no activity to report them."""
        interval = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "")
        seconds = max(int(interval) / 1000, 0.1) if interval.isdecimal() else 60
        idle = dict.fromkeys(runtime.app.pipelines, pending.Backlog(0, 0.0))
        while True:
            try:
                self._pending = idle | await pending.backlogs(runtime.database, runtime.settings.task_queue)
            except Unavailable as error:
                logger.warning("The metrics of pending intents are out of date. %s", error)
            await asyncio.sleep(seconds)

    async def record(self, ctx: ActivityContext, activity: Activity) -> None:
        """Record the metrics for the entries that one activity has committed."""
        labels = {"perdure.pipeline": ctx.plan.pipeline}
        labels |= {"gen_ai.agent.name": ctx.name} if ctx.agent_name else {}
        for entry in ctx.committed:
            match entry.facts:
                case kinds.Rebuild(reason=reason) if reason != "start":
                    self._resets.add(1, labels | {"perdure.reason": reason})
                case kinds.Violation(constraint=constraint):
                    age = await _turns_since_rebuild(ctx)
                    just_after = age is not None and age < _JUST_AFTER
                    which: dict[str, str | bool] = {
                        "perdure.constraint": constraint,
                        "perdure.after_rebuild": just_after,
                    }
                    self._violations.add(1, labels | which)
                case kinds.Woken(seconds=seconds, tier=tier):
                    self._wakes.record(seconds, labels | {"perdure.vm.tier": tier})
                case kinds.Expired(request=request):
                    await self.decided(ctx.runtime, ctx.tenant, request)
                case kinds.Completion(intent=intent) if intent:
                    await self._resolved(ctx, entry.expect(kinds.Completion), labels)
                case kinds.ModelReply() | kinds.ModelError():
                    self._model_call(ctx, entry.expect(kinds.Billed), labels)
        if (divergence := await _divergence(ctx, activity)) is not None:
            self._first_actions.add(1, labels | {"perdure.divergence": divergence})

    def _model_call(self, ctx: ActivityContext, end: Entry[kinds.Billed], labels: Labels) -> None:
        facts = end.facts
        labels = labels | chat_attributes(ctx, facts)
        if facts.cost:
            self._cost.add(float(facts.cost), labels | {"perdure.tenant": ctx.tenant})
        for kind, tokens in (("cached", facts.cached_tokens), ("thinking", facts.thinking_tokens)):
            if tokens:
                self._token_parts.add(tokens, labels | {"perdure.token.type": kind})
        if isinstance(facts, kinds.ModelError):
            labels["error.type"] = "context_overflow" if facts.overflow else "model_error"
        # An attempt that was lost began in another worker.
        if begun := [e for e in of_kind(ctx.committed, kinds.Attempt) if e.seq < end.seq]:
            self._calls.record((end.at - begun[-1].at).total_seconds(), labels)
        if any(facts.counted):
            for kind, tokens in zip(("input", "output"), facts.counted, strict=True):
                self._tokens.record(tokens, labels | {"gen_ai.token.type": kind})

    async def _resolved(
        self, ctx: ActivityContext, completion: Entry[kinds.Completion], labels: Labels
    ) -> None:
        number = completion.facts.intent
        known = [entry for entry in ctx.committed if entry.seq == number]
        [intent] = known or await ctx.ledger.numbered([number], bodies=False)
        if intent.topic == "effect":
            how = {"gen_ai.tool.name": intent.subject}
            how["perdure.resolved_by"] = completion.facts.by or "call"
            self._resolutions.record((completion.at - intent.at).total_seconds(), labels | how)

    async def decided(self, runtime: Runtime, tenant: str, request_id: str) -> None:
        """Record how long a request waited, now that it is decided or has expired."""
        try:
            request = await requests.find(runtime.database, tenant, request_id)
        except NotFound:
            return  # The signal was an event.
        ledger = (await runs.by_uid(runtime.database, tenant, request.run)).ledger(runtime.database)
        for entry in of_kind(await ledger.at([request.entry.position], bodies=False), kinds.AboutRequest):
            if entry.kind in ("decision", "expired") and entry.facts.request == request_id:
                labels = {"perdure.pipeline": request.pipeline, "perdure.request.kind": request.kind}
                labels["perdure.request.status"] = entry.facts.status_after
                self._waits.record((entry.at - request.entry.at).total_seconds(), labels)


async def _turns_since_rebuild(ctx: ActivityContext) -> int | None:
    """The turns since the agent's last rebuild. None outside an agent, and before its first rebuild."""
    turn = ctx.turn
    if not turn:
        return None
    sent = ctx.runtime.conversations.get(ctx.cache_key)
    frame = (
        sent.frame
        if sent and sent.turn == turn
        else frame_of(await ctx.ledger.stream(position_of(ctx.path, turn)))
    )
    return turn - frame.facts.base if frame and frame.facts.base else None


async def _divergence(ctx: ActivityContext, activity: Activity) -> str | None:
    """How a first action after a rebuild departs from the ledger, if this activity settled one.

    The ledger predicts a valid action that repeats no finished effect and breaks no constraint.
    """
    position = position_of(ctx.path, ctx.turn, 0)
    acts = [e for e in ctx.committed if e.position == position and e.kind in ("intent", "completion")]
    acts = [entry for entry in acts if not (isinstance(entry.facts, kinds.Completion) and entry.facts.intent)]
    if activity == Activity.MODEL:
        acts += [entry for entry in ctx.committed if entry.kind in ("write", "invalid")]
    if not acts or await _turns_since_rebuild(ctx) != 0:
        return None
    act = acts[0]
    if act.kind == "invalid":
        return "invalid"
    if act.topic == "effect" and await pending.repeats(ctx.ledger, act.expect(kinds.Intent)):
        return "repeat"
    return _DIVERGENCES.get(act.facts.outcome, "none") if isinstance(act.facts, kinds.Completion) else "none"
