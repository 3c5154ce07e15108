"""Decides whether a new call may start, by the tenant's policy, constraints, checks, consent and approval."""

from dataclasses import dataclass
from typing import Any, Literal

from perdure.activities.approvals import asking, gate, guarding, scopes
from perdure.activities.calls import constraints, repeats
from perdure.activities.calls.attempts import Invocation
from perdure.activities.calls.repeats import Repeats
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StartOver, Stop
from perdure.activities.tenants import limits
from perdure.activities.usercode import calling, hooks
from perdure.definitions import Action, Tool
from perdure.logs import logger
from perdure.store import payloads
from perdure.store.database import HasRelatives
from perdure.store.ledger import Ledger, footing, kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class NotCalled:
    """The call was not made. Its caller completes the position with this."""

    outcome: Literal["blocked", "rejected", "void", "kept", "simulated"]
    # Text for the model, or a stored result that stands in for the call's.
    value: Any
    entries: list[NewEntry]
    request_state: asking.RequestState | None = None


def invocation(ctx: ActivityContext, stream: Stream, action: Action, arguments: Stored) -> Invocation:
    """Build the `Invocation` for a call of a user's tool or step."""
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
) -> Entry | NotCalled | Stop:
    """Clear a new call, and make its first attempt if it may start.

    Returns the entry with its result, the reason why it was not made, or a `Stop` if the run must wait or
    look again. Requests up to entry `after` are ignored: they belong to a try that definitely did not happen.
    """
    ctx, stream = call.ctx, call.stream
    if forbidden := await limits.tool_refusal(ctx, action.name):
        return NotCalled(
            "blocked", forbidden, stream.withdrawal("the tenant may not make the call", ctx.epoch)
        )
    if refusal := await constraints.violated(ctx, action, call.values):
        return NotCalled(
            "blocked",
            refusal.text,
            refusal.entries + stream.withdrawal("a constraint blocks the call", ctx.epoch),
        )
    if action.changes_world and ctx.run.rehearsal:
        return await _simulate(call)
    if (action.changes_world or action.approval) and (stop := await guarding.guard(ctx, stream)):
        return stop
    request = stream.last(kinds.Request, after=after)
    # A request that only seeks consent to a repeat does not gate the call: it lapses if the earlier effect is
    # gone.
    gated = bool(request and not request.facts.consent)
    predicate_error = ""
    if not request:
        gated, predicate_error = await _needs_approval(call, action)
    needs_person = gated or bool(request)
    known = Repeats()
    if action.changes_world:
        # In a run that has relatives, the database refuses an intent that was made without looking at them.
        # It does not refuse a retried run's `retry` entry, so such a run always looks.
        with_relatives = needs_person or bool(
            ctx.epoch or ctx.retried_at or ctx.runtime.forked.get(ctx.run_uid)
        )
        known = await repeats.find(call, with_relatives)
    if not (gated or known.earlier):
        if not request or await _consent_is_moot(call, action, after):
            return await _attempt_ungated(call, known)
        gated = True
    shown = {"description": action.description, "compressed": compressed} | known.shown()
    if predicate_error:
        shown["why"] = f"{predicate_error} {shown.get('why', '')}".strip()
    question = gate.Question(
        "approval",
        action.name,
        await _for_approval(call),
        action.policy,
        _editable_schemas(call, action),
        shown,
        repeats_own=known.own.intent.seq if known.own else 0,
        repeats=known.shared,
        consent_only=not gated,
    )
    answer = await (gate.seek_for_step if call.is_step else gate.seek)(ctx, stream, question, after)
    if isinstance(answer, Stop):
        return answer
    if not answer.approved:
        return _not_approved(call, answer, known)

    async def spend_approval(ledger: Ledger) -> list[NewEntry]:
        if action.changes_world:
            await repeats.require_no_more(call, known, ledger)
        return await gate.spending(ctx, answer, ledger)

    return await call.attempt(known.permission(gated=True), spend_approval)


def _not_approved(call: Invocation, answer: gate.ApprovalResult, known: Repeats) -> NotCalled:
    """The result of a call whose request was rejected, has expired, or is void.

    If a person rejected a repeat, the run keeps the earlier effect.
    """
    earlier = known.earlier
    if answer.changes:
        text = "Not run: the approval is void, because what it covered has changed.\n"
        text += scopes.in_words(answer.changes) + "\nIf the call is still right, make it again to ask anew."
        return NotCalled("void", text, answer.entries)
    text, keeping = f"Not run. {answer.request_state.refusal()}", []
    if earlier and answer.request_state.status == "rejected":
        keeping = [call.new_entry(kept, topic=footing.KEPT) for kept in footing.keeping([earlier])]
    if earlier and earlier.status == "happened" and answer.request_state.status == "rejected":
        if call.is_step and earlier.intent.value.same(call.arguments):
            return NotCalled("kept", earlier.value, keeping)
        text += f" The earlier call still stands. It gave: {payloads.as_text(earlier.result)}"
    return NotCalled("rejected", text, keeping, answer.request_state)


async def _consent_is_moot(call: Invocation, action: Action, after: int) -> bool:
    """Whether the call can go on without the consent that was requested. If so, withdraw the request.

    It can't if a person has decided already, or if the call now needs approval anyway.
    """
    request_state = await asking.latest(call.ctx, call.stream, after)
    if (
        request_state is None
        or request_state.status not in ("open", "void")
        or (await _needs_approval(call, action))[0]
    ):
        return False
    if withdrawal := call.stream.withdrawal("the earlier call no longer stands", call.ctx.epoch):
        await call.ctx.commit(withdrawal, call.stream)
    return True


async def _attempt_ungated(call: Invocation, known: Repeats) -> Entry | StartOver:
    """Attempt a call that needs neither approval nor consent."""

    async def prepare(ledger: Ledger) -> list[NewEntry]:
        await repeats.require_no_more(call, known, ledger)
        return []

    try:
        return await call.attempt(known.permission(), None if known.theirs is None else prepare)
    except HasRelatives:
        logger.debug("The run has relatives, so the call is cleared again with their calls in view.")
        call.ctx.runtime.forked[call.ctx.run_uid] = True
        return StartOver()


async def _for_approval(call: Invocation) -> Stored:
    """The arguments to show an approver.

    A step's arguments are partitions as they were stored, which the deployed code may read differently.
    """
    if not call.is_step:
        return call.arguments
    reads = await call.ctx.reads()
    return call.ctx.approved_arguments({name: reads[name] for name in call.arguments.data})


def _editable_schemas(call: Invocation, action: Action) -> dict[str, dict[str, Any]]:
    """The schemas of the arguments that an approver could edit. An intent has fixed them for good."""
    if not action.policy.editable or call.stream.last(kinds.Intent):
        return {}
    return action.argument_schemas if isinstance(action, Tool) else call.ctx.read_schemas()


async def _needs_approval(call: Invocation, action: Action) -> tuple[bool, str]:
    """Whether the call needs approval, and the reason if that is only because its predicate failed."""
    if not action.approval or action.approval is True:
        return bool(action.approval), ""
    result = await hooks.run(call.ctx, action.approval, call.values(), action.timeout)
    if result.outcome != "ok":
        logger.warning("The approval predicate of %s failed, so a person is asked.", action.name)
        return True, f"The predicate that says whether this needs approval failed. {result.value}"
    return result.value not in (False, 0), ""


async def _simulate(call: Invocation) -> NotCalled | Stop:
    """Stand in for an effect in a rehearsal, with the parent's result if it made the same call.

    Otherwise a tool is said to have succeeded. A step gives None if its type allows, or else asks a person.
    """
    for effect in await repeats.rolled_back(call, call.ctx.ledger):
        if effect.status == "happened" and effect.intent.value.same(call.arguments):
            return NotCalled("simulated", effect.value, [])
    if not call.is_step:
        return NotCalled(
            "simulated", "Not carried out, because this run is a rehearsal. Go on as if it succeeded.", []
        )
    if not call.misfit(Stored(None)):
        return NotCalled("simulated", None, [])
    shown = {
        "arguments": call.arguments.shown(),
        "why": "This fork makes no real effects. Give a result to go on with.",
    }
    request_state = await asking.ask(call.ctx, call.stream, "stand_in", shown, tool=call.tool)
    if isinstance(request_state, Stop):
        return request_state
    if request_state.status != "resolved":
        return NotCalled("rejected", request_state.refusal(), [], request_state)
    if problem := call.misfit(request_state.happened):
        logger.info("The stand-in result does not fit the step's type, so a person is asked again.")
        withdrawal = request_state.request.follow(
            kinds.Void(request=request_state.id), {"why": f"the result was unusable: {problem}"}
        )
        await call.ctx.commit([withdrawal], call.stream)
        return StartOver()
    return NotCalled("simulated", request_state.happened, [])
