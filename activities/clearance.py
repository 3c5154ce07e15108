"""Everything that must hold before a tool or step may start: constraints, checks, consent and approval."""

from dataclasses import dataclass
from typing import Any

from perdure.activities import asking, basis, calling, constraints, gate, guarding, hooks, limits, repeats
from perdure.activities.attempts import Invocation
from perdure.activities.repeats import Repeats
from perdure.activities.site import Site
from perdure.definitions import Action
from perdure.store import footing, payloads
from perdure.store.database import HasRelatives, Moved
from perdure.store.entries import Draft, Entry, Stream
from perdure.store.ledger import Ledger
from perdure.values import Stored


@dataclass(frozen=True)
class Stopped:
    """The call was not made. `outcome` is blocked, rejected, void, kept or simulated."""

    outcome: str
    # Text for the model, or a stored result that stands in for the call's.
    value: Any
    entries: list[Draft]
    asked: asking.Asked | None = None


def invocation(site: Site, stream: Stream, action: Action, arguments: Stored) -> Invocation:
    return Invocation(
        site,
        stream,
        action.name,
        action.effect,
        action.function,
        arguments,
        calling.values_of(site, action, arguments),
        action.timeout,
        action.retries,
        action.key_ttl,
        action.reconcile,
        action.result,
        gated=action.approval is True,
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
        await guarding.guard(site, stream)
    request = stream.last("request", after=after)
    # A request that only seeks consent to a repeat has no point once the earlier effect is gone.
    gated = bool(request and not request.facts.get("consent"))
    doubt = ""
    if not request:
        gated, doubt = await _needs_approval(call, action)
    asks = gated or bool(request)
    known = Repeats()
    if action.changes_world:
        # The database refuses an intent that has not looked at relatives, but not a retried run's `retry`.
        with_relatives = asks or bool(
            site.ref.epoch or site.ref.since or site.runtime.forked.get(site.ref.run)
        )
        known = await repeats.find(call, with_relatives)
    earlier = known.earlier
    if not (gated or earlier):
        if request and not await _consent_is_moot(call, action, after):
            gated = True
        else:
            return await _unasked(call, known)

    shown = {"description": action.description, "compressed": compressed} | known.shown()
    if doubt:
        shown["why"] = f"{doubt} {shown.get('why', '')}".strip()
    facts = ({"repeats": known.own.intent.seq} if known.own else {}) | ({} if gated else {"consent": True})
    arguments = await _for_approval(call)
    question = gate.Question(
        "approval", action.name, arguments, action.roles, action.expires, facts, shown, repeats=known.shared
    )
    ruling = await (gate.require if call.resumable else gate.seek)(site, stream, question, after)
    if ruling.approved:

        async def prepare(ledger: Ledger) -> list[Draft]:
            if action.changes_world:
                await repeats.require_no_more(call, known, ledger)
            return await gate.spending(site, ruling, ledger)

        return await call.attempt(prepare, gated=True, **known.facts())
    if ruling.changes:
        text = "Not run: the approval is void, because what it covered has changed.\n"
        text += basis.in_words(ruling.changes) + "\nIf the call is still right, make it again to ask anew."
        return Stopped("void", text, ruling.entries)
    text, keeping = f"Not run. {ruling.asked.refusal()}", []
    if earlier and ruling.asked.state == "rejected":
        keeping = footing.keeping(call.draft("kept", {}), [earlier])
    if earlier and earlier.status == "happened" and ruling.asked.state == "rejected":
        if call.resumable and earlier.intent.value.same(call.arguments):
            return Stopped("kept", earlier.value, keeping)
        text += f" The earlier call still stands. It gave: {payloads.as_text(earlier.result)}"
    return Stopped("rejected", text, keeping, ruling.asked)


async def _consent_is_moot(call: Invocation, action: Action, after: int) -> bool:
    """Withdraws a request for consent that nobody has decided, unless the call now needs approval anyway."""
    asked = await asking.look(call.site, call.stream, after)
    if asked is None or asked.state not in ("open", "void") or (await _needs_approval(call, action))[0]:
        return False
    if void := call.stream.withdrawal("the earlier call no longer stands", call.site.ref.epoch):
        await call.site.commit(void, call.stream)
    return True


async def _unasked(call: Invocation, known: Repeats) -> Entry:
    async def prepare(ledger: Ledger) -> list[Draft]:
        await repeats.require_no_more(call, known, ledger)
        return []

    try:
        return await call.attempt(None if known.theirs is None else prepare, **known.facts())
    except HasRelatives:
        call.site.runtime.forked.put(call.site.ref.run, True)
        raise Moved from None


async def _for_approval(call: Invocation) -> Stored:
    """A step's intent holds its partitions as they were stored, which a deploy may read differently."""
    if not call.resumable:
        return call.arguments
    reads = await call.site.reads()
    return call.site.approved_arguments({name: reads[name] for name in call.arguments.data})


async def _needs_approval(call: Invocation, action: Action) -> tuple[bool, str]:
    """Whether it does, and the reason if that is only because its predicate failed."""
    if not action.approval or action.approval is True:
        return bool(action.approval), ""
    result = await hooks.run(call.site, action.approval, call.values(), action.timeout)
    if result.outcome != "ok":
        return True, f"The predicate that says whether this needs approval failed. {result.value}"
    return result.value not in (False, 0), ""


async def _simulate(call: Invocation) -> Stopped:
    """In a fork without real effects, the parent's result stands in where it made the same call."""
    for effect in await repeats.rolled_back(call, call.site.ledger):
        if effect.status == "happened" and effect.intent.value.same(call.arguments):
            return Stopped("simulated", effect.value, [])
    if not call.resumable:
        return Stopped(
            "simulated", "Not carried out, because this run is a rehearsal. Go on as if it succeeded.", []
        )
    if not call.misfit(Stored(None)):
        return Stopped("simulated", None, [])
    shown = {
        "arguments": call.arguments.shown(),
        "why": "This fork makes no real effects. Give a result to go on with.",
    }
    asked = await asking.ask(call.site, call.stream, "stand_in", shown, tool=call.tool)
    if asked.state != "resolved":
        return Stopped("rejected", asked.refusal(), [], asked)
    if problem := call.misfit(asked.happened):
        void = asked.request.follow(
            "void", {"request": asked.id}, {"why": f"the result was unusable: {problem}"}
        )
        await call.site.commit([void], call.stream)
        raise Moved
    return Stopped("simulated", asked.happened, [])
