"""An approval holds until it is used: after a wait it is checked again, and asked again if it has lapsed."""

from dataclasses import replace
from typing import Any

from perdure.activities.approvals import gate, given, observations, own_effects, scopes
from perdure.activities.approvals.given import Given
from perdure.activities.approvals.observations import Recheck
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.definitions import Approval
from perdure.store.database import WriteConflict
from perdure.store.ledger.entries import Entry, Stream

_LAPSED = "This was approved before, but something that the approval covered has changed since."
_MAY_HAVE_LANDED = " An earlier attempt at this call may have gone through."


async def question_of(ctx: ActivityContext) -> gate.Question:
    """What an `Approval` step asks."""
    code = ctx.code(Approval)
    arguments = ctx.approved_arguments(await ctx.reads())
    return gate.Question(
        "approval", None, arguments, code.roles, code.expires, shown={"description": code.description}
    )


async def hold(ctx: ActivityContext, checked_after: int = 0) -> None:
    """Returns if every `Approval` step before this one holds. Otherwise the run waits for a person, or ends.

    Each is checked if the run has waited since its last check, or if that was before entry `checked_after`.
    """
    if not (approvals := await given.covering(ctx)):
        return
    known = await given.waits_since(ctx, approvals)
    for each in approvals:
        # While another step waits, what this effect changes will be taken for the run's own doing.
        # So nothing else may have changed before it.
        if each.lapse or known.waiting or each.waited(known) or each.checked_upto < checked_after:
            await _uphold(ctx, each, known.head)


async def hold_for_retry(ctx: ActivityContext, call: Stream) -> None:
    """Before a further attempt at an effect: the approvals before it hold, and so does its own."""
    await hold(ctx, checked_after=call.token)
    if (own := await given.of_call(ctx, call)) and (own.lapse or own.checked_upto < call.token):
        await _uphold(ctx, own, call.token)


async def _uphold(ctx: ActivityContext, approval: Given, upto: int) -> None:
    request = await approval.request()
    question = await _question(approval, request)
    asker, stream = approval.ctx, approval.stream
    if lapse := approval.lapse:
        approval_result = await gate.require(
            asker, stream, replace(question, changes=lapse.payload), after=lapse.seq
        )
        if not approval_result.approved:
            raise approval_result.asked.ends_run(asker.path)
        await gate.use(asker, stream, approval_result, [])
        return
    # A workspace is left out: since the approval, only the run's own commands can have changed it.
    changes = await scopes.differences(asker, request.payload | {"workspaces": {}})
    changes += gate.changed_arguments(request, question)
    changed = [] if changes else await _changed_reads(ctx, approval, request)
    faults.reach("after_recheck", ctx.ref, asker.name)
    if not changes and not changed:
        facts = {"upto": upto, "shown": request.seq} | approval.carried()
        await asker.commit([asker.new_entry("confirmed", facts, position=stream.position)], stream)
        return
    new_entries = [each.new_entry(asker, stream.position) for each in changed]
    changes += [each.change() for each in changed]
    await asker.commit(
        [*new_entries, asker.new_entry("lapsed", payload=changes, position=stream.position)], stream
    )
    # From the start again: a check may no longer pass, and then it is put to a person first.
    raise WriteConflict


async def _changed_reads(ctx: ActivityContext, approval: Given, request: Entry) -> list[Recheck]:
    expected = await approval.expected(request)

    async def look() -> list[Recheck]:
        rechecks = await observations.recheck(approval.ctx, expected)
        return await own_effects.unexplained(ctx, [each for each in rechecks if each.changed])

    changed = await look()
    for _ in range(own_effects.MOST_LOOKS):
        if not changed or not await own_effects.settled(ctx):
            break
        changed = await look()
    return changed


async def _question(approval: Given, request: Entry) -> gate.Question:
    """By today's code for an `Approval` step that it still has. Otherwise as it was first asked."""
    ctx, facts = approval.ctx, request.facts
    shown: dict[str, Any] = {"why": _LAPSED + _MAY_HAVE_LANDED * ("tool" in facts)}
    if "tool" not in facts and isinstance(ctx.pipeline.code.get(ctx.name), Approval):
        question = await question_of(ctx)
        return replace(question, shown=question.shown | shown)
    shown["description"] = request.payload.get("description", "")
    arguments = request.value_in("arguments")
    return gate.Question(
        "approval", facts.get("tool"), arguments, facts.get("roles", ()), facts.get("expires"), shown=shown
    )
