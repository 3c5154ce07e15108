"""Everything that must hold before a tool or step may start: constraints, checks, consent and approval."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from perdure.activities import asking, basis, calling, checks, constraints, gate, limits
from perdure.activities.attempts import Invocation
from perdure.activities.site import Site
from perdure.definitions import Action
from perdure.store import effects, payloads
from perdure.store.database import Moved
from perdure.store.effects import Effect
from perdure.store.entries import Draft, Entry, Stream


@dataclass(frozen=True)
class Stopped:
    """The call was not made. `outcome` is blocked, rejected, void, kept or simulated."""

    outcome: str
    value: Any
    entries: list[Draft]
    asked: asking.Asked | None = None


def invocation(
    site: Site, stream: Stream, action: Action, arguments: Any, values: dict[str, Any]
) -> Invocation:
    return Invocation(
        site,
        stream,
        action.name,
        action.effect,
        action.function,
        arguments,
        values,
        action.timeout,
        action.retries,
        action.key_ttl,
        action.reconcile,
    )


async def begin(
    call: Invocation, action: Action, after: int = 0, compressed: bool = False
) -> Entry | Stopped:
    """Start the call if it may start. Entries up to `after` are from a try that definitely did not happen."""
    site, stream = call.site, call.stream
    if forbidden := await limits.tool_refusal(site, action.name):
        return Stopped(
            "blocked", forbidden, stream.withdrawal("the tenant may not make the call", site.ref.epoch)
        )
    if refusal := await constraints.violated(site, action, call.values):
        return Stopped(
            "blocked",
            refusal.text,
            refusal.entries + stream.withdrawal("a constraint blocks the call", site.ref.epoch),
        )
    if action.changes_world and site.run.dry:
        return await _simulate(call)
    if action.changes_world or action.approval:
        await checks.guard(site, stream)
    earlier = await _standing(call) if action.changes_world and site.ref.epoch else None
    if not (earlier or stream.last("request", after=after) or await _needs_approval(call, action)):
        return await call.attempt()

    repeats = {"repeats": earlier.intent.seq} if earlier else {}
    shown: dict[str, Any] = {"description": action.description, "compressed": compressed}
    if earlier:
        shown["repeats"] = earlier.describe()
        shown["why"] = "An earlier call of this tool was rolled back, but its effect still stands."
    question = gate.Question(
        "approval", action.name, call.arguments, action.roles, action.expires, repeats, shown
    )
    ruling = await (gate.require if call.resumable else gate.seek)(site, stream, question, after)
    if ruling.approved:
        return await call.attempt(partial(gate.use, site, stream, ruling), **repeats)
    if ruling.changes:
        text = "Not run: the approval is void, because what it covered has changed.\n"
        text += basis.in_words(ruling.changes) + "\nIf the call is still right, make it again to ask anew."
        return Stopped("void", text, ruling.entries)
    text = f"Not run. {ruling.asked.refusal()}"
    if earlier and earlier.status == "happened" and ruling.asked.state == "rejected":
        if call.resumable and payloads.same(earlier.intent.payload, call.arguments):
            return Stopped("kept", earlier.result, [])
        text += f" The earlier call still stands. It gave: {payloads.as_text(earlier.result)}"
    return Stopped("rejected", text, [], ruling.asked)


async def _needs_approval(call: Invocation, action: Action) -> bool:
    if not action.approval or action.approval is True:
        return bool(action.approval)
    hook = await calling.make_call(call.site, action.approval, call.site.key())
    result = await calling.perform(action.approval, call.values, hook, action.timeout)
    # A predicate that fails has not said that approval is needless.
    return result.outcome != "ok" or result.value not in (False, 0)


async def _rolled_back(call: Invocation) -> list[Effect]:
    return [effect for effect in await effects.rolled_back(call.site.ledger) if effect.tool == call.tool]


async def _standing(call: Invocation) -> Effect | None:
    """A rolled-back call of the same tool, from this step or with these arguments, not yet repeated."""
    candidates = await _rolled_back(call)
    if not candidates:
        return None
    live = await call.site.ledger.about("effect", bodies=False)
    repeated = {entry.facts.get("repeats") for entry in live if entry.position != call.stream.position}
    unclaimed = [effect for effect in candidates if effect.intent.seq not in repeated]
    alike = [effect for effect in unclaimed if payloads.same(effect.intent.payload, call.arguments)]
    return next(iter(alike or [effect for effect in unclaimed if effect.intent.step == call.site.path]), None)


async def _simulate(call: Invocation) -> Stopped:
    """In a fork without real effects, the parent's result stands in where it made the same call."""
    for effect in await _rolled_back(call):
        if effect.status == "happened" and payloads.same(effect.intent.payload, call.arguments):
            return Stopped("simulated", effect.result, [])
    if not call.resumable:
        return Stopped(
            "simulated", "Not carried out, because this run is a rehearsal. Go on as if it succeeded.", []
        )
    if call.vet and not call.vet(None):
        return Stopped("simulated", None, [])
    shown = {
        "arguments": call.arguments,
        "why": "This fork makes no real effects. Give a result to go on with.",
    }
    asked = await asking.ask(call.site, call.stream, "stand_in", shown, tool=call.tool)
    if asked.state != "resolved":
        return Stopped("rejected", asked.refusal(), [], asked)
    if call.vet and (problem := call.vet(asked.said["happened"])):
        void = asked.request.follow(
            "void", {"request": asked.id}, {"why": f"the result was unusable: {problem}"}
        )
        await call.site.commit([void], call.stream)
        raise Moved
    return Stopped("simulated", asked.said["happened"], [])
