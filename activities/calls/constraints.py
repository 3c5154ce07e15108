"""Checks a call against the run's constraints before it runs."""

from dataclasses import dataclass

from perdure.activities.core.context import ActivityContext
from perdure.activities.usercode import calling, hooks
from perdure.context import registry
from perdure.context.conversation import frame_of
from perdure.definitions import Action, Constraint, Tool
from perdure.definitions.arguments import by_name
from perdure.logs import logger
from perdure.messages.positions import position_of
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import NewEntry, Stream, of_kind
from perdure.values import Misfit


@dataclass(frozen=True)
class Violation:
    """Why a constraint blocks a call: the text for the model, and the entries that record it."""

    text: str
    entries: list[NewEntry]


@dataclass(frozen=True)
class Breach:
    """A constraint that a call would break. `text` finishes a sentence about the call."""

    rule: Constraint
    text: str
    # Whether the run's ledger knows of the constraint.
    registered: bool


async def violated(ctx: ActivityContext, action: Action, values: calling.Values) -> Violation | None:
    """The violation that blocks this call, or None if the constraints allow it."""
    if action.changes_world and ctx.call_index is not None and await _made_before_constraint(ctx):
        text = "Not run: a person has just added a constraint. If the call keeps to it, make it again."
        return Violation(text, [])
    return await _by_predicates(ctx, action, values)


async def missed(ctx: ActivityContext, turn: Stream) -> bool:
    """Whether a person has given the agent a constraint since the prompt of this turn was made."""
    frame = frame_of(turn)
    assert frame
    for entry in of_kind(
        await ctx.tail.about(ctx.ledger, registry.TOPIC, frame.facts.upto), kinds.Constraint
    ):
        if entry.facts.source == "person" and registry.rule_from(entry).applies(ctx.name, ctx.path):
            return True
    return False


async def _made_before_constraint(ctx: ActivityContext) -> bool:
    """Whether a person added a constraint after the prompt from which the model asked for this call.

    False if the call has a request, since a person then judges the call itself.
    """
    turn, own = await ctx.tail.streams(ctx.ledger, position_of(ctx.path, ctx.turn), ctx.position)
    return not own.last(kinds.Request) and await missed(ctx, turn)


async def broken(ctx: ActivityContext, action: Action, values: calling.Values) -> Breach | None:
    """The first active constraint whose predicate forbids a call with these values, or fails."""
    rules = [rule for rule in ctx.pipeline.constraints.values() if rule.covers(action, ctx.agent_name)]
    if not rules:
        return None
    known = await registry.load(ctx.ledger, ctx.run.constraints)
    for rule in rules:
        if rule.id in known and known[rule.id].status != "active":
            continue
        assert rule.allows
        result = await hooks.run(ctx, rule.allows, values(), action.timeout)
        if result.outcome != "ok" or not result.value:
            failed = f" Its predicate failed: {result.value}" if result.outcome != "ok" else ""
            return Breach(
                rule, f"would break the constraint {rule.id}: {rule.text}{failed}", rule.id in known
            )
    return None


async def _by_predicates(ctx: ActivityContext, action: Action, values: calling.Values) -> Violation | None:
    if not (breach := await broken(ctx, action, values)):
        return None
    rule = breach.rule
    logger.info("The constraint %s blocks the call of %s.", rule.id, action.name)
    entries = [ctx.new_entry(kinds.Violation(constraint=rule.id, tool=action.name))]
    if not breach.registered:
        # Deployed after the run began. Once registered, agents see it and a person can waive it.
        entries.append(registry.deployed(rule.id, rule.text, rule.agent))
    return Violation(f"Not run: it {breach.text}", entries)


async def screen_command(ctx: ActivityContext, index: int, tool: Tool) -> None:
    """Settle a VM call that a predicate forbids. It is done here because the VM worker has no app code."""
    if not any(rule.covers(tool, ctx.name) for rule in ctx.pipeline.constraints.values()):
        return
    command = ctx.at_call(index)
    turn, own = await ctx.ledger.streams(ctx.position, command.position)
    if own.entries:
        return
    recorded = turn.all(kinds.ModelReply)[-1].payload["calls"][index]
    try:
        values = by_name(tool.arguments.parse(recorded["arguments"]))
    except (Misfit, ValueError, RecursionError):
        logger.debug("The arguments of %s do not parse, so no constraint is checked.", tool.name)
        return  # The VM worker refuses it, and says why.
    if violation := await _by_predicates(command, tool, values.copy):
        blocked = command.new_entry(kinds.Completion(tool=tool.name, outcome="blocked"), violation.text)
        await command.commit([*violation.entries, blocked], own)
