"""`@step` functions and `Approval` steps."""

from typing import Any

from pydantic import ValidationError

from perdure.activities import checks, clearance, gate
from perdure.activities.attempts import Invocation
from perdure.activities.site import Site
from perdure.definitions import Approval, Step
from perdure.definitions.values import problems
from perdure.messages.calls import Outcome
from perdure.store.entries import Draft, Entry


async def step(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if stream.last("write"):
        return Outcome()
    code = site.code(Step)
    reads = await site.reads()
    arguments = site.arguments(code.function, reads)
    call = clearance.invocation(site, stream, code, arguments, site.typed_arguments(arguments))

    def vet(value: Any) -> str | None:
        try:
            code.result.load(value)
        except ValidationError as error:
            return problems(error)
        return None

    async def finish(value: Any) -> list[Draft]:
        return [] if vet(value) else [await site.write(code.result.clean(value), reads.values())]

    call.resumable, call.vet, call.finish = True, vet, finish
    entry = stream.last("completion") or await _advance(call, code)
    if entry.kind == "error":
        return Outcome(state="failed", message=f"The step {site.path} failed.", entry=entry.seq)
    if not stream.last("write"):
        if problem := vet(entry.payload):
            await site.fail(f"The step {site.path} returned a value that does not fit its type.", problem)
        await site.commit(await finish(entry.payload), stream)
    return Outcome()


async def _advance(call: Invocation, code: Step) -> Entry:
    """The step's completion, or the error that it ended with."""
    site, stream = call.site, call.stream
    last = stream.last("intent", "retry", "error")
    if last and not last.facts.get("final"):
        return await call.recover()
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
    code = site.code(Approval)
    await checks.guard(site, stream)
    reads = await site.reads()
    arguments = {name: site.value(write) for name, write in reads.items()}
    shown = {"description": code.description}
    ruling = await gate.require(
        site, stream, gate.Question("approval", None, arguments, code.roles, code.expires, shown=shown)
    )
    if not ruling.approved:
        raise ruling.asked.ends_run(site.path)
    covered = [write.facts["partition"] for write in reads.values()]
    await gate.use(site, stream, ruling, [site.draft("done", {"approved": covered}, topic="done")])
    return Outcome()
