"""Makes a `Tool` of a hosted loop's tool call, which then takes the same way as any other."""

import json
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from perdure.activities.calls import tool
from perdure.activities.calls.json_arguments import schema_contract
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.carrying import Carrier
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled
from perdure.activities.hosted.loop import Asked, Loop
from perdure.activities.run_or_replay import run_or_replay
from perdure.activities.usercode.calling import Result
from perdure.activities.usercode.services import UNTYPED
from perdure.definitions import Call, Hosted, Tool
from perdure.definitions.arguments import by_name
from perdure.definitions.injected import current_call
from perdure.errors import ToolError
from perdure.frameworks import interface
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.outcomes import Outcome
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream

_WANTS_APPROVAL = "Not run yet: the tool asks for a person's approval."
# The framework validates a call's arguments, and may take more than their schema says.
_ANY_ARGUMENTS = schema_contract({}, "A hosted tool")


def wants_approval(done: Entry[kinds.Completion]) -> bool:
    return done.facts.outcome == "refused" and str(done.payload).endswith(_WANTS_APPROVAL)


def runs_agent(hosted: Hosted, call: interface.ToolCall) -> bool:
    """Whether the call only clears the way for an agent, whose own calls are then recorded."""
    listed = hosted.listed.get(call.name)
    return call.name in hosted.nested or (call.runs_agent and (not listed or listed.effect == "pure"))


async def attempt(loop: Loop, asked: Asked, carrier: Carrier | None) -> Outcome:
    """Take a call as far as it can go now, in the loop's own activity."""
    ctx = loop.ctx
    at = ctx.input.at_step(ctx.path).replace(turn=asked.turn, clock=ctx.clock or ctx.input.clock)
    handler = partial(settle, loop, asked)
    outcome = await run_or_replay(ctx.runtime, Activity.TOOL, handler, at.at_call(asked.index), carrier)
    ctx.clock = max(ctx.clock, outcome.clock)
    return outcome


async def settle(loop: Loop, asked: Asked, ctx: ActivityContext) -> Handled:
    """Run the call at the context's position, unless it has a completion."""
    [stream] = await ctx.tail.streams(ctx.ledger, ctx.position)
    loop.record.streams[ctx.position] = stream
    if done := stream.last(kinds.Completion):
        ctx.clock = done.seq
        return outcomes.Done()

    def changed_dependencies(result: Result) -> list[NewEntry]:
        changes = loop.deps.changes()
        return [ctx.new_entry(kinds.DependenciesChanged(), changes)] if changes else []

    recorded = {"name": asked.call.name, "arguments": asked.call.arguments}
    try:
        if not isinstance(json.loads(asked.call.arguments), dict):
            recorded["problem"] = "The arguments must be a JSON object"
    except (ValueError, RecursionError):
        recorded["problem"] = "The arguments are not valid JSON"
    requested = RequestedCall(ctx, stream, loop.record.frame(asked.turn), recorded)
    return await tool.users_tool(
        requested, loop.hosted, callable_tool(loop, asked, stream), changed_dependencies
    )


def callable_tool(loop: Loop, asked: Asked, stream: Stream) -> Tool:
    """The tool whose function makes this call through the framework. `stream` has the call's entries."""
    call, hosted = asked.call, loop.hosted
    code = hosted.tool(call.name, call.schema, call.runs_agent)

    async def target(perdure_call: Call, **arguments: Any) -> Any:
        if runs_agent(hosted, call):
            return "The agent may start."
        # What was recorded is what runs, be it an approver's edit or what the loop asked for last time.
        now = by_name(code.arguments.parse(call.arguments))
        changed = {name: value for name, value in arguments.items() if now.get(name, ...) != value}
        approved = any(each.facts.gated for each in stream.all(kinds.CallAttempt))
        loop.enter(asked.variables)
        loop.made.add(stream.position)
        current_call.set(perdure_call)
        try:
            return await call.run(to_jsonable_python(changed), approved)
        except interface.NeedsApproval:
            raise ToolError("Not run: it asks again for approval." if approved else _WANTS_APPROVAL) from None

    code.function.target, code.description, code.arguments = target, call.description, _ANY_ARGUMENTS
    code.result = UNTYPED
    code.approval = call.needs_approval or code.approval
    code.timeout = min(code.timeout, call.timeout or code.timeout)
    return code
