"""The activities of a hosted agent.

The workflow treats it as any agent. But its model activity runs the whole loop, tool calls included, and
ends early only for calls that must wait or run in a VM. The workflow then sees to those, and asks again.
"""

import asyncio
from contextlib import aclosing
from typing import Any, NoReturn

from temporalio import activity

from perdure.activities.calls.json_arguments import schema_contract
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import Handled, StepError, code_does_not_fit
from perdure.activities.hosted import model_calls, tool_calls
from perdure.activities.hosted.dependencies import Dependencies
from perdure.activities.hosted.lanes import Lane
from perdure.activities.hosted.loop import STUCK_SECONDS, Asked, Halt, Loop, ModelFailure, answering
from perdure.activities.hosted.record import Record
from perdure.activities.llm import answer, model
from perdure.activities.usercode import calling
from perdure.context import conversation, parts
from perdure.definitions import Hosted, Tool
from perdure.definitions.functions import Function
from perdure.frameworks import interface
from perdure.messages import outcomes
from perdure.messages.positions import position_of, split_position
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream

_GIVEN = ("input", "item", "task")


async def run_loop(ctx: ActivityContext) -> Handled:
    """Run the loop from its start, and write its output if it gets to the end."""
    hosted, own = ctx.code(Hosted), await ctx.ledger.stream(ctx.path)
    if own.last(kinds.Write):
        return outcomes.Done()
    if activity.info().is_local:
        # A loop runs for long and makes `once` calls, so it needs an activity that sends heartbeats.
        return outcomes.Busy()
    if ctx.input.checkpoint_pending:
        return outcomes.NeedsCheckpoint()
    ctx.carrier.may_hold = True
    record = await Record.load(ctx)
    if not record.has_begun and await answer.needs_input_files(ctx):
        return outcomes.MoveFiles()
    if record.stream(ctx.turn or 0).last(kinds.ModelReply):
        await model.require_driver(ctx)
    settled = [stream.position for stream in record.streams.values() if stream.last(kinds.Completion)]
    async with aclosing(await _start(ctx, record, upto=None)) as loop:
        await loop.until_stopped()
        if loop.halts:
            return await _halted(loop, loop.halts[0])
        if loop.pending:
            return await _leave_to_workflow(loop)
        if not loop.has_ended:
            await ctx.fail(f"The loop of {ctx.path} asked for nothing in {STUCK_SECONDS:g} seconds.")
        if loop.error and not loop.failures and not loop.answered.issuperset(settled):
            raise _broken(loop)
        recorded = (position for each in record.within.values() for position in each)
        if why := next(iter(loop.failures.values()), None) or loop.error or loop.skipped(recorded):
            return await _halted(loop, why)
    footprint = record.frame(record.next_turn - 1).facts.footprint if record.next_turn else 0
    return await answer.write_output(ctx, hosted.writes, own, loop.output, footprint)


async def _halted(loop: Loop, why: Halt) -> Handled:
    if isinstance(why, ModelFailure):
        await model_calls.give_up(loop, why)
    if not isinstance(why, BaseException):
        return why
    if refusal := next((e for e in interface.causes(why) if isinstance(e, interface.Unsupported)), None):
        await loop.ctx.fail(f"{loop.ctx.path} can't be hosted: {refusal}.")
    if why is not loop.error:
        raise why
    name = type(why).__name__
    return await loop.ctx.fail(f"The loop of {loop.ctx.path} failed with {name}.", f"{name}: {why}"[:10_000])


async def _leave_to_workflow(loop: Loop) -> Handled:
    calls = sorted(loop.pending, key=lambda call: (call.turn, call.index))
    commands = {call.index or 0: call.name for call in calls if call.via == "vm"}
    turn = next((call.turn or 0 for call in calls if call.via == "vm"), 0)
    if commands and (stop := await model.clear_commands(loop.ctx.at_turn(turn), commands)):
        return stop
    return outcomes.Calls(calls=calls, turn=loop.record.next_turn - 1)


async def run_call(ctx: ActivityContext) -> Handled:
    """Go on with a call that the loop has left to the workflow. A replay brings the loop back to it."""
    stream = await ctx.ledger.stream(ctx.position)
    if done := stream.last(kinds.Completion):
        ctx.clock = done.seq
        return outcomes.Done()
    # If nothing has happened to the request since the loop opened it, a replay would only say so again.
    request, wait = ctx.runtime.left_waiting.pop((ctx.run_uid, ctx.position), (None, None))
    if wait and not ctx.sandbox and stream.entries and stream.entries[-1].seq == request:
        return wait
    if await _goes_back_to_loop(ctx, stream):
        return outcomes.Done()
    loop, asked = await _replayed_to(ctx, ctx.position)
    return await tool_calls.settle(loop, asked, ctx)


async def _goes_back_to_loop(ctx: ActivityContext, stream: Stream) -> bool:
    """Whether to leave a call that was just decided to the loop's next pass, which spares a replay.

    That pass begins only when all waiting calls are done, so this must be the only one. A worker tries it
    once for each decision, since the loop may hand the call straight back.
    """
    last = stream.entries[-1] if stream.entries else None
    if ctx.sandbox or not (last and last.kind == "decision"):
        return False
    turn = await ctx.ledger.stream(position_of(ctx.path, ctx.turn or 0))
    frame, reply = turn.last(kinds.HostedFrame), turn.last(kinds.ModelReply)
    is_alone = frame and not frame.facts.lane and reply and len(reply.payload["calls"]) == 1
    if not is_alone or (key := (ctx.run_uid, last.seq)) in ctx.runtime.left_to_loops:
        return False
    ctx.runtime.left_to_loops[key] = True
    return True


async def _replayed_to(ctx: ActivityContext, position: str) -> tuple[Loop, Asked]:
    """Return a pass of the loop that has asked for this call. One is started if none is at hand."""
    turn, index = split_position(position)
    loop = answering.get()
    if not (loop and loop.ctx.cache_key == ctx.cache_key):
        async with ctx.kept.setdefault((ctx.path, "starting"), asyncio.Lock()):
            if not (loop := ctx.kept.get(ctx.path)):
                record = await Record.load(ctx)
                loop = ctx.kept[ctx.path] = await _start(ctx, record, upto=max(turn, record.last_called))
                ctx.closing.push_async_callback(loop.aclose)
    assert index is not None
    loop.record.expect(turn, index)
    return loop, await loop.reach(position) or _never_asked(loop, position)


def _never_asked(loop: Loop, position: str) -> NoReturn:
    if halt := next((each for each in loop.halts if isinstance(each, StepError)), None):
        raise halt
    raise _broken(loop) if loop.error else loop.differs(position, "it does not ask for this call")


def _broken(loop: Loop) -> Exception:
    """The error for a loop that fails on its way through the record, where it did not fail before."""
    return code_does_not_fit(f"The loop of {loop.ctx.path} raises {type(loop.error).__name__} on a replay.")


async def _start(ctx: ActivityContext, record: Record, upto: int | None) -> Loop:
    hosted, reads = ctx.code(Hosted), await ctx.reads()
    functions = [each for each in (hosted.prompt, hosted.deps) if isinstance(each, Function)]
    arguments = {each: ctx.arguments(each, reads) for each in functions}
    calls = {each: await calling.make_call(ctx, each, ctx.key(ctx.path)) for each in functions}

    async def made(given: Any) -> Any:
        if not isinstance(given, Function):
            return given
        return await given.run(ctx.typed_arguments(arguments[given]), calls[given])

    async def run() -> Any:
        prompt = await made(hosted.prompt) if hosted.prompt else _plain_prompt(ctx, hosted, reads)
        loop.deps = Dependencies(await made(hosted.deps), await made(hosted.deps))
        with interface.in_lane(lane := Lane(loop)):
            return await hosted.adapter.run(hosted.agent, prompt, loop.deps.value, lane)

    loop = Loop(ctx, hosted, record, upto)
    loop.start(run)
    return loop


def _plain_prompt(ctx: ActivityContext, hosted: Hosted, reads: dict[str, Entry[kinds.Write]]) -> str:
    """The text of the one partition that the agent is shown, or of each under its name."""
    only_for_deps = (
        hosted.deps.types.keys() - {*hosted.reads, *_GIVEN} if isinstance(hosted.deps, Function) else ()
    )
    shown = {
        name: parts.text_of(ctx.value(write).data)
        for name, write in reads.items()
        if name not in only_for_deps and (name != "input" or hosted.sees_input or name in hosted.reads)
    }
    if len(shown) == 1:
        return shown.popitem()[1]
    return "\n\n".join(f"## {name}\n{text}" for name, text in shown.items()) or "Begin."


class HostedTools(Extension):
    """Finds the tool of an earlier call, for a read that is made again, an edit or an undo."""

    async def recorded_tool(self, ctx: ActivityContext, entry: Entry[kinds.NamesTool]) -> Tool:
        hosted, name = ctx.code(Hosted), entry.facts.tool
        if isinstance(entry.facts, kinds.Intent) and entry.facts.effect == "read":
            loop, asked = await _replayed_to(ctx, entry.position)
            return tool_calls.callable_tool(loop, asked, loop.record.streams[entry.position])
        if not isinstance(entry.facts, kinds.Request):
            return hosted.tool(name, {})
        sent = await conversation.load(ctx.ledger, ctx.path, split_position(entry.position)[0])
        offered = [each["function"] for each in sent.setup.get("tools", ())]
        schema = {each["name"]: each.get("parameters") for each in offered}.get(name) or {}
        tool = hosted.tool(name, schema)
        tool.arguments = schema_contract(schema, tool.label)
        return tool
