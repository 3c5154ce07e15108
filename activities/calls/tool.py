"""The activity for one tool call: finds the tool and its arguments, then begins or recovers the call."""

from collections.abc import Callable

from perdure.activities.calls import builtin_tool, clearance, recovery, reminders
from perdure.activities.calls.clearance import NotCalled
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core import extensions
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, Stop, code_does_not_fit
from perdure.activities.usercode import calling
from perdure.context import conversation, parts
from perdure.definitions import Agent, Tool
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Contract, Misfit, Stored


async def tool(ctx: ActivityContext) -> Handled:
    """Run the tool call at this position, or replay its recorded completion."""
    requested = await RequestedCall.read(ctx)
    if done := requested.stream.last(kinds.Completion):
        ctx.clock = done.seq
        return outcomes.Handoff() if done.facts.handoff else outcomes.Done()
    agent = await extensions.agent_at(ctx)
    if requested.name in agent.tools:
        return await users_tool(requested, agent, agent.tools[requested.name])
    if builtin := builtin_tool.of(ctx, agent).get(requested.name):
        return await builtin.call(requested)
    return await _missing_tool(requested)


async def users_tool(
    requested: RequestedCall,
    agent: Agent,
    code: Tool,
    on_completion: Callable[[calling.Result], list[NewEntry]] | None = None,
) -> Handled:
    """Call one of the app's tools: recover the call if it has an intent, and otherwise clear and begin it."""
    ctx, stream = requested.ctx, requested.stream
    arguments = await _arguments(requested, code)
    if isinstance(arguments, outcomes.Done):
        return arguments
    call = clearance.invocation(ctx, stream, code, arguments)
    call.on_completion = on_completion
    for extension in ctx.runtime.extensions_of(agent):
        if answered := await extension.watch(requested, call):
            return answered
    result: Entry | NotCalled | Stop
    if stream.last(kinds.Intent):
        result = await recovery.recover(call)
    elif code.changes_world and not stream.entries and (reminder := await reminders.due(requested, call)):
        return await requested.complete(reminder, outcome="reminded")
    else:
        result = await clearance.begin(call, code, compressed=requested.frame.facts.compressed)
    if isinstance(result, NotCalled):
        entries = list(result.entries)
        if result.outcome == "void":
            entries.append(ctx.new_entry(kinds.Dropped(tool=code.name), call.arguments, topic="void"))
        return await requested.complete(result.value, entries, outcome=result.outcome)
    return outcomes.Done() if isinstance(result, Entry) else result


async def _missing_tool(requested: RequestedCall) -> outcomes.Done:
    """Handle a call of a tool that the agent does not have.

    If the prompt offered it, a deploy has removed it, and the run waits. Otherwise the model made it up, and
    is told so.
    """
    ctx = requested.ctx
    sent = await conversation.load(ctx.ledger, ctx.path, ctx.turn or 0)
    offered = [each["function"]["name"] for each in sent.setup.get("tools", ())]
    if requested.name in offered:
        raise code_does_not_fit(f"The agent {ctx.name!r} no longer has the tool {requested.name!r}.")
    known = ", ".join(offered) or "none"
    text = f"Not run. There is no tool named {parts.clip(requested.name, 100)!r}. You have: {known}."
    return await requested.complete(text, outcome="unknown")


async def _arguments(requested: RequestedCall, code: Tool) -> Stored | outcomes.Done:
    """The call's arguments, or `Done` if the call was completed as invalid or stale instead.

    The model's text is validated once. Later tries use what was recorded, since defaults can vary.
    """
    intent, request = requested.stream.last(kinds.Intent), requested.stream.last(kinds.Request)
    contract = code.arguments
    recorded = intent.value if intent else request and request.value_in("arguments")
    if not recorded:
        return await _from_model(requested, contract)
    if recorded.type == contract.declared.digest:
        return recorded if intent else contract.store(contract.restore(recorded))
    if not recorded.exact:
        # Release 0.1.0 kept only JSON, which lacks secrets and excluded fields. The model's text has them.
        try:
            again = contract.store(contract.parse(requested.recorded["arguments"]))
            if again.same(calling.without_bound(code, recorded)):
                return again if again.same(recorded) or not intent else recorded
        except (Misfit, ValueError):
            logger.debug("The model's arguments for %s no longer parse, so the record is used.", code.name)
    try:
        return contract.refresh(recorded)
    except Misfit:
        if intent:
            raise code_does_not_fit(
                f"The recorded arguments of {code.name!r} no longer fit its parameters."
            ) from None
    logger.info("The requested arguments of %s no longer fit, so the model's are parsed again.", code.name)
    return await _from_model(requested, contract)


async def _from_model(requested: RequestedCall, contract: Contract) -> Stored | outcomes.Done:
    parsed = await requested.arguments(contract)
    return parsed if isinstance(parsed, outcomes.Done) else await requested.stored(contract, parsed.value)
