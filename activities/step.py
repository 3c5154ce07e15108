"""`@step` functions and `Approval` steps."""

from typing import Any

from perdure.activities import clearance, gate, guarding, recovery
from perdure.activities.approvals import holding
from perdure.activities.attempts import Invocation
from perdure.activities.large_values import off_loop
from perdure.activities.site import Site
from perdure.definitions import Step
from perdure.messages.calls import Outcome
from perdure.protocol.calls import State
from perdure.store.entries import Draft, Entry
from perdure.values import Misfit, Stored


async def step(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if stream.last("write"):
        return Outcome()
    code = site.code(Step)
    reads = await site.reads()
    arguments = site.arguments(code.function, reads)
    call = await off_loop(lambda: clearance.invocation(site, stream, code, arguments), arguments.data)

    async def write(result: Stored) -> list[Draft]:
        # The effect has been made, and no type says what its result should have been.
        if result.problem and code.result.type is Any:
            result = Stored(result.data)
        value = await off_loop(lambda: code.result.admit(result), result.data)
        return [await site.write(value, reads.values())]

    async def finish(result: Stored) -> list[Draft]:
        try:
            return await write(result)
        except Misfit:
            return []

    call.resumable, call.finish = True, finish
    entry = stream.last("completion") or await _advance(call, code)
    if entry.kind == "error":
        return Outcome(state="failed", message=f"The step {site.path} failed.", entry=entry.seq)
    if not stream.last("write"):
        try:
            await site.commit(await write(entry.value), stream)
        except Misfit as error:
            await site.fail(f"The step {site.path} returned a value that does not fit its type.", str(error))
    return Outcome()


async def _advance(call: Invocation, code: Step) -> Entry:
    """The step's completion, or the error that it ended with."""
    site, stream = call.site, call.stream
    last = stream.last("intent", "retry", "error")
    if last and not last.facts.get("final"):
        return await recovery.recover(call)
    if stream.last("intent") and (await call.history()).state is State.HAPPENED:
        # Its success came in after it had been given up.
        return await recovery.recover(call)
    if last and last.seq > site.ref.since:
        return last
    # After `perdure retry` a step that definitely did not happen is cleared anew, approval included.
    result = await clearance.begin(call, code, after=last.seq if last else 0)
    if isinstance(result, Entry):
        return result
    if result.asked:
        raise result.asked.ends_run(site.path)
    facts = {"tool": code.name, "outcome": result.outcome}
    if result.outcome == "blocked":
        draft = site.draft("error", facts | {"final": True}, result.value)
    else:
        draft = site.draft("completion", facts, result.value)
    return (await site.commit([*result.entries, draft], stream))[-1]


async def approval(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if stream.last("done"):
        return Outcome()
    await guarding.guard(site, stream)
    ruling = await gate.require(site, stream, await holding.question_of(site))
    if not ruling.approved:
        raise ruling.asked.ends_run(site.path)
    covered = [write.facts["partition"] for write in (await site.reads(bodies=False)).values()]
    await gate.use(site, stream, ruling, [site.draft("done", {"approved": covered}, topic="done")])
    return Outcome()
