"""Everything that must hold before a tool or step may start: constraints, checks, consent and approval."""

from dataclasses import dataclass
from typing import Any

from perdure.activities.approvals import asking, gate, guarding, scopes
from perdure.activities.calls import constraints, repeats
from perdure.activities.calls.attempts import Invocation
from perdure.activities.calls.repeats import Repeats
from perdure.activities.core.context import ActivityContext
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling, hooks
from perdure.definitions import Action
from perdure.store import payloads
from perdure.store.database import HasRelatives, WriteConflict
from perdure.store.ledger import Ledger, footing
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class Stopped:
    """The call was not made. `outcome` is blocked, rejected, void, kept or simulated."""

    outcome: str
    # Text for the model, or a stored result that stands in for the call's.
    value: Any
    entries: list[NewEntry]
    asked: asking.RequestState | None = None


def invocation(ctx: ActivityContext, stream: Stream, action: Action, arguments: Stored) -> Invocation:
    return Invocation(
        ctx,
        stream,
        action.name,
        action.effect,
        action.function,
        arguments,
        calling.values_of(ctx, action, arguments),
        action.timeout,
        action.retries,
        action.key_ttl,
        action.reconcile,
        action.result,
        gated=action.approval is True,
    )


async def begin(
    call: Invocation, action: Action, after: int = 0, compressed: bool = False
) -> Entry | Stopped:
    """Start the call if it may start. Entries up to `after` are from a try that definitely did not happen."""
    ctx, stream = call.ctx, call.stream
    if forbidden := await limits.tool_refusal(ctx, action.name):
        return Stopped(
            "blocked", forbidden, stream.withdrawal("the tenant may not make the call", ctx.ref.epoch)
        )
    if refusal := await constraints.violated(ctx, action, call.values):
        return Stopped(
            "blocked",
            refusal.text,
            refusal.entries + stream.withdrawal("a constraint blocks the call", ctx.ref.epoch),
        )
    if action.changes_world and ctx.run.dry:
        return await _simulate(call)
    if action.changes_world or action.approval:
        await guarding.guard(ctx, stream)
    request = stream.last("request", after=after)
    # A request that only seeks consent to a repeat has no point once the earlier effect is gone.
    gated = bool(request and not request.facts.get("consent"))
    doubt = ""
    if not request:
        gated, doubt = await _needs_approval(call, action)
    asks = gated or bool(request)
    known = Repeats()
    if action.changes_world:
        # The database refuses an intent that has not looked at relatives, but not a retried run's `retry`.
        with_relatives = asks or bool(ctx.ref.epoch or ctx.ref.since or ctx.runtime.forked.get(ctx.ref.run))
        known = await repeats.find(call, with_relatives)
    earlier = known.earlier
    if not (gated or earlier):
        if request and not await _consent_is_moot(call, action, after):
            gated = True
        else:
            return await _unasked(call, known)

    shown = {"description": action.description, "compressed": compressed} | known.shown()
    if doubt:
        shown["why"] = f"{doubt} {shown.get('why', '')}".strip()
    facts = ({"repeats": known.own.intent.seq} if known.own else {}) | ({} if gated else {"consent": True})
    arguments = await _for_approval(call)
    question = gate.Question(
        "approval", action.name, arguments, action.roles, action.expires, facts, shown, repeats=known.shared
    )
    approval_result = await (gate.require if call.resumable else gate.seek)(ctx, stream, question, after)
    if approval_result.approved:

        async def prepare(ledger: Ledger) -> list[NewEntry]:
            if action.changes_world:
                await repeats.require_no_more(call, known, ledger)
            return await gate.spending(ctx, approval_result, ledger)

        return await call.attempt(prepare, gated=True, **known.facts())
    if approval_result.changes:
        text = "Not run: the approval is void, because what it covered has changed.\n"
        text += (
            scopes.in_words(approval_result.changes)
            + "\nIf the call is still right, make it again to ask anew."
        )
        return Stopped("void", text, approval_result.entries)
    text, keeping = f"Not run. {approval_result.asked.refusal()}", []
    if earlier and approval_result.asked.state == "rejected":
        keeping = footing.keeping(call.new_entry("kept", {}), [earlier])
    if earlier and earlier.status == "happened" and approval_result.asked.state == "rejected":
        if call.resumable and earlier.intent.value.same(call.arguments):
            return Stopped("kept", earlier.value, keeping)
        text += f" The earlier call still stands. It gave: {payloads.as_text(earlier.result)}"
    return Stopped("rejected", text, keeping, approval_result.asked)


async def _consent_is_moot(call: Invocation, action: Action, after: int) -> bool:
    """Withdraws a request for consent that nobody has decided, unless the call now needs approval anyway."""
    asked = await asking.look(call.ctx, call.stream, after)
    if asked is None or asked.state not in ("open", "void") or (await _needs_approval(call, action))[0]:
        return False
    if void := call.stream.withdrawal("the earlier call no longer stands", call.ctx.ref.epoch):
        await call.ctx.commit(void, call.stream)
    return True


async def _unasked(call: Invocation, known: Repeats) -> Entry:
    async def prepare(ledger: Ledger) -> list[NewEntry]:
        await repeats.require_no_more(call, known, ledger)
        return []

    try:
        return await call.attempt(None if known.theirs is None else prepare, **known.facts())
    except HasRelatives:
        call.ctx.runtime.forked.put(call.ctx.ref.run, True)
        raise WriteConflict from None


async def _for_approval(call: Invocation) -> Stored:
    """A step's intent holds its partitions as they were stored, which a deploy may read differently."""
    if not call.resumable:
        return call.arguments
    reads = await call.ctx.reads()
    return call.ctx.approved_arguments({name: reads[name] for name in call.arguments.data})


async def _needs_approval(call: Invocation, action: Action) -> tuple[bool, str]:
    """Whether it does, and the reason if that is only because its predicate failed."""
    if not action.approval or action.approval is True:
        return bool(action.approval), ""
    result = await hooks.run(call.ctx, action.approval, call.values(), action.timeout)
    if result.outcome != "ok":
        return True, f"The predicate that says whether this needs approval failed. {result.value}"
    return result.value not in (False, 0), ""


async def _simulate(call: Invocation) -> Stopped:
    """In a fork without real effects, the parent's result stands in where it made the same call."""
    for effect in await repeats.rolled_back(call, call.ctx.ledger):
        if effect.status == "happened" and effect.intent.value.same(call.arguments):
            return Stopped("simulated", effect.value, [])
    if not call.resumable:
        return Stopped(
            "simulated", "Not carried out, because this run is a rehearsal. Go on as if it succeeded.", []
        )
    if not call.misfit(Stored(None)):
        return Stopped("simulated", None, [])
    shown = {
        "arguments": call.arguments.shown(),
        "why": "This fork makes no real effects. Give a result to go on with.",
    }
    asked = await asking.ask(call.ctx, call.stream, "stand_in", shown, tool=call.tool)
    if asked.state != "resolved":
        return Stopped("rejected", asked.refusal(), [], asked)
    if problem := call.misfit(asked.happened):
        void = asked.request.follow(
            "void", {"request": asked.id}, {"why": f"the result was unusable: {problem}"}
        )
        await call.ctx.commit([void], call.stream)
        raise WriteConflict
    return Stopped("simulated", asked.happened, [])
