"""Holds back a guest's request that repeats an effect which a rollback or a loss made the guest forget.

This is for a request that can't be held, so the repeat is refused until a person approves it.
"""

from dataclasses import dataclass, field
from typing import Any

from perdure.activities.calls import held_requests
from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import Ledger, effects, kinds
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import NewEntry


@dataclass(frozen=True)
class Verdict:
    """Whether a request may be sent. With no `refusal` it may, and `entries` go with its intent."""

    refusal: str = ""
    # The intent of the request that this one repeats with consent, or 0.
    repeats: int = 0
    entries: list[NewEntry] = field(default_factory=list)


async def judge(ledger: Ledger, ctx: ActivityContext, sandbox: str, request: dict[str, Any]) -> Verdict:
    """Decide whether a request may be sent, and ask for consent if it is a repeat. `ledger` is locked."""
    earlier = await _forgotten(ledger, ctx, sandbox, request)
    if earlier is None:
        return Verdict()
    stream = await ledger.stream(f"!consent:{earlier.intent.seq}:{ctx.epoch}")
    last = stream.last(kinds.AboutRequest)
    if last and last.facts.status_after == "approved":
        used = last.follow(kinds.Used(request=last.facts.request))
        return Verdict(repeats=earlier.intent.seq, entries=[used])

    cause = "the run was rolled back" if earlier.intent.undone else "the VM was lost"
    history = f"was sent before {cause}, and still stands"
    if last is None or last.kind == "void":
        why = f"A VM tried to repeat a request that {history}."
        shown = {"arguments": request, "repeats": earlier.describe(), "why": why}
        facts = kinds.Request(request=kinds.new_request_id(), kind="approval", tool=earlier.tool)
        await ledger.append([ctx.new_entry(facts, shown, position=stream.position)], onto=stream)
    person = "has rejected a repeat" if last and last.kind == "decision" else "is being asked"
    return Verdict(f"This request {history}. A person {person}.")


async def _forgotten(
    ledger: Ledger, ctx: ActivityContext, sandbox: str, request: dict[str, Any]
) -> Effect | None:
    """The original of this request, unless that has been repeated already."""
    lost = await held_requests.forgotten(ledger, sandbox)
    found = await effects.with_status(ledger, await ledger.numbered(lost)) if lost else []
    found += await effects.rolled_back(ledger) if ctx.epoch else []
    # The intent of a request that was held has more fields than these.
    alike = [each for each in found if each.stands and _has_fields(each.intent.payload, request)]
    if not alike:
        return None
    repeated = {entry.facts.repeats for entry in await effects.intents(ledger, bodies=False)}
    return next((effect for effect in alike if effect.intent.seq not in repeated), None)


def _has_fields(arguments: Any, wanted: dict[str, Any]) -> bool:
    return isinstance(arguments, dict) and all(arguments.get(name) == each for name, each in wanted.items())
