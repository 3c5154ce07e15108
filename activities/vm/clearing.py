"""An agent worker's part in a held request: it asks for the approval, and rechecks it before the send."""

from dataclasses import replace

from perdure.activities.approvals import gate, guarding
from perdure.activities.calls import held_requests, http_arguments
from perdure.activities.calls.held_requests import HeldRequest
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, Stop, code_does_not_fit
from perdure.activities.llm import guest_model
from perdure.activities.usercode import hooks
from perdure.definitions import Agent, Allow, Command
from perdure.definitions.decorated import DEFAULT_TIMEOUT
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.store.ledger import footing, kinds
from perdure.store.ledger.entries import NewEntry
from perdure.values import Stored

_MOST_LOOKED_AT = 100


async def clear(ctx: ActivityContext) -> Handled:
    """Decide each request that the parked command at this position waits for.

    None is cleared until all are decided, so that each is rechecked after the last wait.
    """
    assert ctx.sandbox
    parked = (await ctx.ledger.stream(ctx.position)).last(kinds.MidCommand)
    decided = []
    for held in await held_requests.load(ctx.ledger, ctx.sandbox, parked.facts.held if parked else ()):
        if await held_requests.due(ctx, ctx.ledger, held) == "answer":
            continue
        if held.is_model_call:
            await guest_model.wait_for_room(ctx)
            decided.append((held, [held.new_entry(ctx, kinds.Cleared())]))
        elif isinstance(entries := await _decide(ctx, held), Stop):
            return entries
        else:
            decided.append((held, entries))
    for held, entries in decided:
        await ctx.commit(entries, held.stream)
    return outcomes.Done()


async def _decide(ctx: ActivityContext, held: HeldRequest) -> list[NewEntry] | Stop:
    """Return the entries that let a request be sent or refuse it, or else what the run must wait for."""
    # If it was cleared before, it could not be sent in time.
    earlier = held.stream.last(kinds.Cleared)
    if stop := await guarding.guard(ctx, held.stream, earlier.seq if earlier else 0):
        return stop
    rule = _rule(ctx, held)
    repeats = await held_requests.repeated(ctx, ctx.ledger, held)
    permission = repeats.permission()
    cleared = kinds.Cleared(repeats=permission.repeats, relatives=permission.relatives or [])
    asked = held.stream.last(kinds.Request)
    gated, why = (not asked.facts.consent, "") if asked else await _needs_approval(ctx, rule, held)
    if not (gated or asked or repeats.earlier):
        return [held.new_entry(ctx, cleared)]
    arguments = held.arguments
    if rule.policy.editable or rule.policy.amount:
        arguments = http_arguments.with_fields(arguments)
    shown = {
        "description": f"A program in the VM {ctx.sandbox} waits to send this request."
    } | repeats.shown()
    if gated and (again := await _sent_before(ctx, held)):
        why = f"{why} The run has sent this same request before, at entry {again}."
    if why := f"{why} {shown.get('why', '')}".strip():
        shown["why"] = why
    question = gate.Question(
        "approval",
        held.tool,
        Stored(arguments),
        rule.policy,
        {"json": {}} if "json" in arguments else {},
        shown,
        repeats_own=permission.repeats,
        repeats=repeats.keys,
        consent_only=not gated,
    )
    answer = await gate.seek_for_step(ctx, held.stream, question)
    if isinstance(answer, Stop):
        return answer
    state = answer.request_state
    if answer.approved:
        return [*answer.entries, held.new_entry(ctx, replace(cleared, approval=state.id))]
    refusal, kept = state.refusal(), []
    if repeats.earlier:
        refusal += " The same request was sent earlier, and still stands."
        keeping = footing.keeping([repeats.earlier]) if state.status == "rejected" else []
        kept = [replace(held.new_entry(ctx, each), topic=footing.KEPT) for each in keeping]
    facts = held.origin().extend(kinds.Egress, status=403)
    return [*kept, held.new_entry(ctx, facts, arguments | {"error": refusal, "sent": False})]


def _rule(ctx: ActivityContext, held: HeldRequest) -> Allow:
    """Find the deployed rule for a request. A step that shares a sandbox by name has none of its own."""
    for node in ctx.plan.steps.values():
        code = ctx.pipeline.code.get(node.name)
        if node.sandbox == ctx.node.sandbox and isinstance(code, Agent | Command) and code.sandbox:
            for each in code.sandbox.allow:
                if (rule := Allow(each) if isinstance(each, str) else each).host == held.entry.facts.rule:
                    return rule
    raise code_does_not_fit(f"The sandbox {ctx.node.sandbox!r} no longer allows {held.entry.facts.rule}.")


async def _needs_approval(ctx: ActivityContext, rule: Allow, held: HeldRequest) -> tuple[bool, str]:
    """Whether a person must approve, and the reason if that is only because the rule's predicate failed."""
    if rule.predicate is None:
        return bool(rule.approval) or held.entry.facts.needs_approval, ""
    values = {name: held.arguments[name] for name in ("method", "url", "headers")}
    values["body"] = await held.body(ctx.ledger)
    result = await hooks.run(ctx, rule.predicate, values, DEFAULT_TIMEOUT, key=ctx.key(held.stream.position))
    if result.outcome != "ok":
        logger.warning("The approval predicate for %s failed, so a person is asked.", rule.host)
        return True, f"The predicate that says whether this needs approval failed. {result.value}"
    return result.value not in (False, 0), ""


async def _sent_before(ctx: ActivityContext, held: HeldRequest) -> int | None:
    """Return the intent of an earlier call with this method, URL and body, as a retry after an error has."""
    same = ("method", "url", "body_sha256")
    for entry in reversed(await ctx.ledger.latest("effect", _MOST_LOOKED_AT)):
        if isinstance(entry.facts, kinds.HttpIntent) and all(
            entry.payload[k] == held.arguments[k] for k in same
        ):
            return entry.seq
    return None
