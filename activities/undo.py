"""Compensation: undo hooks, newest effect first, each a call under its own key."""

from perdure.activities import calling
from perdure.activities.attempts import Invocation
from perdure.activities.site import Site
from perdure.messages.calls import Outcome
from perdure.store import effects, rewind
from perdure.store.effects import Effect
from perdure.store.entries import RUN, Draft, Entry
from perdure.values import Misfit

_BATCH = 200


async def undoable(site: Site) -> Outcome:
    """The next effects to undo. `ref.text` is `rollback`, or the status that the run is ending with."""
    story = await site.ledger.stream(RUN)
    own = [e for e in await effects.of_run(site.ledger) if e.intent.seq > site.run.inherited]
    if site.ref.text == "rollback":
        spans = [entry.facts["undone"] for entry in rewind.awaiting_undo(story)]
        own = [effect for effect in own if any(rewind.within(effect.intent.seq, span) for span in spans)]
    elif site.ref.text == "cancelled":
        cancel = story.last("cancel", after=max(site.ref.since, site.run.inherited))
        own = own if cancel and cancel.facts["undo"] else []
    elif not rewind.winding_down(story):
        # From here on no reload may follow the plan again, past effects that have been undone.
        ending = {"status": site.ref.text, "entry": site.ref.index}
        await site.commit([Draft("winding_down", RUN, ending, site.ref.why)])
    unfinished = {entry.position for entry in await _unfinished(site, own)}
    due = [
        e
        for e in reversed(own)
        if e.stands and (e.undo is None or effects.undo_position(e.intent.seq) in unfinished)
    ]
    if not due and site.ref.text == "rollback":
        await site.commit([Draft("compensated", RUN)])
    return Outcome(tasks=[(effect.intent.seq, effect.tool) for effect in due[:_BATCH]])


async def _unfinished(site: Site, own: list[Effect]) -> list[Entry]:
    streams = await site.ledger.streams(*(effects.undo_position(e.intent.seq) for e in own if e.undo))
    return [
        intent for stream in streams if (intent := stream.last("intent")) and not stream.last("completion")
    ]


async def undo(site: Site) -> Outcome:
    assert site.ref.index
    stream = await site.ledger.stream(effects.undo_position(site.ref.index))
    if stream.last("completion", "not_undone"):
        return Outcome()
    effect = await effects.of_intent(site.ledger, site.ref.index)
    site = site.at(effect.intent.step or "")
    why = None
    if effect.intent.facts.get("egress"):
        why = "It was an HTTP request from a VM."
    else:
        action, values = await calling.recorded(site, effect.intent)
        if action.undo is None:
            why = "It has no undo hook."
    if not why and effect.status != "happened":
        why = "It is not known whether it happened."
    if why:
        await site.commit([site.draft("not_undone", payload=why, position=stream.position)], stream)
        return Outcome()

    assert action.undo
    try:
        result = calling.typed_result(action, effect.value)
    except Misfit:
        result = effect.result
    call = Invocation(
        site,
        stream,
        f"undo {action.name}",
        effect.intent.facts["effect"],
        action.undo,
        effect.intent.value,
        lambda: values() | {"result": result},
        action.timeout,
        action.retries,
        action.key_ttl,
    )
    await (call.recover() if stream.last("intent") else call.attempt())
    return Outcome()
