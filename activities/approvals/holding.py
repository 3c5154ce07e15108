"""Rechecks approvals after a wait, and asks again for any whose scope has changed."""

from dataclasses import replace
from typing import Any

from perdure.activities.approvals import gate, observations, own_effects, policies, scopes, used_approvals
from perdure.activities.approvals.observations import Recheck
from perdure.activities.approvals.used_approvals import UsedApproval
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StartOver, Stop
from perdure.definitions import Approval
from perdure.logs import logger
from perdure.store.ledger import kinds, live_changes
from perdure.store.ledger.entries import Entry, Stream

_LAPSED = "This was approved before, but something that the approval covered has changed since."
_MAY_HAVE_LANDED = " An earlier attempt at this call may have gone through."


async def question_of(ctx: ActivityContext) -> gate.Question:
    """What an `Approval` step asks."""
    code = ctx.code(Approval)
    arguments = ctx.approved_arguments(await ctx.reads())
    return gate.Question(
        "approval", "", arguments, code.policy, ctx.read_schemas(), {"description": code.description}
    )


async def hold(ctx: ActivityContext, checked_after: int = 0) -> Stop | None:
    """None if every `Approval` step before this one still holds.

    Each is checked if the run has waited since its last check, or if that was before entry `checked_after`.
    """
    if not (approvals := await used_approvals.covering(ctx)):
        return None
    known = await used_approvals.waits_since(ctx, approvals)
    for each in approvals:
        # While another step waits, any change seen after this effect is attributed to the effect. So the
        # approval is checked first, to be sure that nothing else has changed.
        due = each.lapse or known.waiting or each.waited(known) or each.checked_upto < checked_after
        if due and (stop := await _uphold(ctx, each, known.head)):
            return stop
    return None


async def hold_for_retry(ctx: ActivityContext, call: Stream) -> Stop | None:
    """As `hold`, before a further attempt at an effect. The call's own approval must hold too."""
    if stop := await hold(ctx, checked_after=call.token):
        return stop
    if (own := await used_approvals.of_call(ctx, call)) and (own.lapse or own.checked_upto < call.token):
        return await _uphold(ctx, own, call.token)
    return None


async def _uphold(ctx: ActivityContext, approval: UsedApproval, upto: int) -> Stop | None:
    """Check one approval again, or if it has lapsed, ask for it again."""
    request = await approval.request()
    question = await _question(approval, request)
    asker, stream = approval.ctx, approval.stream
    if lapse := approval.lapse:
        question = replace(question, changes=lapse.payload)
        renewed = await gate.require(asker, stream, question, asker.path, after=lapse.seq)
        if isinstance(renewed, Stop):
            return renewed
        await gate.use(asker, stream, renewed)
        return None
    # A workspace counts only if a person has changed it. The run's own commands void nothing.
    shown = request.payload["workspaces"]
    edited = {name: shown[name] for name in shown if await live_changes.edited(ctx.ledger, name, request.seq)}
    changes = await scopes.differences(asker, request.payload | {"workspaces": edited})
    changes += gate.changed_arguments(request, question)
    changed = [] if changes else await _changed_reads(ctx, approval, request)
    faults.reach("after_recheck", ctx.input, asker.name)
    if not changes and not changed:
        facts = kinds.Confirmed(upto=upto, shown=request.seq, seen=approval.baseline)
        await asker.commit([asker.new_entry(facts, position=stream.position)], stream)
        return None
    logger.info("The approval of %s has lapsed, because what it covered has changed.", asker.path)
    results = [each.new_entry(asker, stream.position) for each in changed]
    changes += [each.change() for each in changed]
    await asker.commit(
        [*results, asker.new_entry(kinds.Lapsed(), payload=changes, position=stream.position)], stream
    )
    # Start over, because a check may no longer pass, and a person must be asked about that first.
    return StartOver()


async def _changed_reads(ctx: ActivityContext, approval: UsedApproval, request: Entry) -> list[Recheck]:
    """Make the approval's reads again, and return the changes that the run's own effects don't explain."""
    expected = await approval.expected(request)

    async def read_again() -> list[Recheck]:
        rechecks = await observations.recheck(approval.ctx, expected)
        return await own_effects.unexplained(ctx, [each for each in rechecks if each.changed])

    changed = await read_again()
    for _ in range(own_effects.MOST_RECHECKS):
        if not changed or not await own_effects.wait_for_other_effects(ctx):
            break
        changed = await read_again()
    return changed


async def _question(approval: UsedApproval, request: Entry[kinds.Request]) -> gate.Question:
    """The question with which to renew an approval.

    For an `Approval` step that the deployed code still has, that code gives it. Otherwise it is the original.
    """
    ctx, facts = approval.ctx, request.facts
    shown: dict[str, Any] = {"why": _LAPSED + _MAY_HAVE_LANDED * bool(facts.tool)}
    if not facts.tool and isinstance(ctx.pipeline.code.get(ctx.name), Approval):
        question = await question_of(ctx)
        return replace(question, shown=question.shown | shown)
    shown["description"] = request.payload.get("description", "")
    arguments = request.value_in("arguments")
    return gate.Question("approval", facts.tool, arguments, policies.of_request(facts), shown=shown)
