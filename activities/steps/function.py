"""A `@step` function: it is called like a tool, and its result is written to its partition."""

from typing import Any

from perdure.activities.calls import clearance, recovery
from perdure.activities.calls.attempts import Invocation
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.stops import Handled, Stop
from perdure.definitions import Step
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.protocol.calls import State
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Misfit, Stored


async def run(ctx: ActivityContext) -> Handled:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last(kinds.Write):
        return outcomes.Done()
    code = ctx.code(Step)
    reads = await ctx.reads()
    arguments = ctx.arguments(code.function, reads)
    call = await off_loop(lambda: clearance.invocation(ctx, stream, code, arguments), arguments.data)

    async def write(result: Stored) -> list[NewEntry]:
        # The effect has been made, and the step declares no type, so what could be stored of the result is
        # kept.
        if result.problem and code.result.type is Any:
            result = Stored(result.data)
        value = await off_loop(lambda: code.result.admit(result), result.data)
        return [await ctx.write(value, reads.values())]

    async def finish(result: Stored) -> list[NewEntry]:
        try:
            return await write(result)
        except Misfit:
            # The step fails below, when the write is tried again.
            logger.debug("The result of %s does not fit its type, so it is recorded alone.", code.name)
            return []

    call.is_step, call.finish = True, finish
    entry = stream.last(kinds.Completion) or await _advance(call, code)
    if isinstance(entry, Stop):
        return entry
    if isinstance(entry.facts, kinds.Error):
        return outcomes.Failed(message=f"The step {ctx.path} failed.", entry=entry.seq)
    if not stream.last(kinds.Write):
        try:
            await ctx.commit(await write(entry.value), stream)
        except Misfit as error:
            await ctx.fail(f"The step {ctx.path} returned a value that does not fit its type.", str(error))
    return outcomes.Done()


async def _advance(call: Invocation, code: Step) -> Entry | Stop:
    """Begin or recover the step's call. Returns its completion, its final error, or a `Stop`."""
    ctx, stream = call.ctx, call.stream
    last = stream.last(kinds.Attempt, kinds.Error)
    if last and not (isinstance(last.facts, kinds.Error) and last.facts.final):
        return await recovery.recover(call)
    if stream.last(kinds.Intent) and (await call.history()).state is State.HAPPENED:
        # The call's success came in after it had been given up.
        return await recovery.recover(call)
    if last and last.seq > ctx.retried_at:
        return last
    # After `perdure retry` a step that definitely did not happen is cleared anew, approval included.
    result = await clearance.begin(call, code, after=last.seq if last else 0)
    if not isinstance(result, clearance.NotCalled):
        return result
    if result.request_state:
        return result.request_state.rejection(ctx.path)
    facts = (
        kinds.Error(tool=code.name, outcome="blocked", final=True)
        if result.outcome == "blocked"
        else kinds.Completion(tool=code.name, outcome=result.outcome)
    )
    return (await ctx.commit([*result.entries, ctx.new_entry(facts, result.value)], stream))[-1]
