"""`@step` functions and `Approval` steps."""

from typing import Any

from perdure.activities.approvals import gate, guarding, holding
from perdure.activities.calls import clearance, recovery
from perdure.activities.calls.attempts import Invocation
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.definitions import Step
from perdure.messages.calls import Outcome
from perdure.protocol.calls import State
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Misfit, Stored


async def step(ctx: ActivityContext) -> Outcome:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last("write"):
        return Outcome()
    code = ctx.code(Step)
    reads = await ctx.reads()
    arguments = ctx.arguments(code.function, reads)
    call = await off_loop(lambda: clearance.invocation(ctx, stream, code, arguments), arguments.data)

    async def write(result: Stored) -> list[NewEntry]:
        # The effect has been made, and no type says what its result should have been.
        if result.problem and code.result.type is Any:
            result = Stored(result.data)
        value = await off_loop(lambda: code.result.admit(result), result.data)
        return [await ctx.write(value, reads.values())]

    async def finish(result: Stored) -> list[NewEntry]:
        try:
            return await write(result)
        except Misfit:
            return []

    call.resumable, call.finish = True, finish
    entry = stream.last("completion") or await _advance(call, code)
    if entry.kind == "error":
        return Outcome(state="failed", message=f"The step {ctx.path} failed.", entry=entry.seq)
    if not stream.last("write"):
        try:
            await ctx.commit(await write(entry.value), stream)
        except Misfit as error:
            await ctx.fail(f"The step {ctx.path} returned a value that does not fit its type.", str(error))
    return Outcome()


async def _advance(call: Invocation, code: Step) -> Entry:
    """The step's completion, or the error that it ended with."""
    ctx, stream = call.ctx, call.stream
    last = stream.last("intent", "retry", "error")
    if last and not last.facts.get("final"):
        return await recovery.recover(call)
    if stream.last("intent") and (await call.history()).state is State.HAPPENED:
        # Its success came in after it had been given up.
        return await recovery.recover(call)
    if last and last.seq > ctx.ref.since:
        return last
    # After `perdure retry` a step that definitely did not happen is cleared anew, approval included.
    result = await clearance.begin(call, code, after=last.seq if last else 0)
    if isinstance(result, Entry):
        return result
    if result.asked:
        raise result.asked.ends_run(ctx.path)
    facts = {"tool": code.name, "outcome": result.outcome}
    if result.outcome == "blocked":
        new_entry = ctx.new_entry("error", facts | {"final": True}, result.value)
    else:
        new_entry = ctx.new_entry("completion", facts, result.value)
    return (await ctx.commit([*result.entries, new_entry], stream))[-1]


async def approval(ctx: ActivityContext) -> Outcome:
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last("done"):
        return Outcome()
    await guarding.guard(ctx, stream)
    approval_result = await gate.require(ctx, stream, await holding.question_of(ctx))
    if not approval_result.approved:
        raise approval_result.asked.ends_run(ctx.path)
    covered = [write.facts["partition"] for write in (await ctx.reads(bodies=False)).values()]
    await gate.use(ctx, stream, approval_result, [ctx.new_entry("done", {"approved": covered}, topic="done")])
    return Outcome()
