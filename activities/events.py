"""Waiting for a time or an outside event. Events are kept in the ledger, so an early one is not lost."""

from perdure.activities.approvals import own_effects
from perdure.activities.large_values import off_loop
from perdure.activities.site import Answer, Site, blocked
from perdure.definitions import Wait
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames
from perdure.store.entries import Entry, Stream
from perdure.store.history import event_topic
from perdure.values import Misfit, Stored


def _taken(name: str) -> str:
    return f"taken:{name}"


async def _oldest(site: Site, name: str) -> Entry | None:
    """Events are taken in order, so only those after the last one taken are read."""
    taken = await site.ledger.latest(_taken(name), bodies=False)
    after = taken[0].facts["event"] if taken else 0
    return next(
        (
            e
            for e in await site.ledger.about(event_topic(name), after=after, bodies=False)
            if e.kind == "event"
        ),
        None,
    )


async def await_event(
    site: Site, stream: Stream, name: str | None, began: Entry, seconds: float | None, what: str
) -> Entry | None:
    """The oldest event of this name that no step has taken, or None once the time is up."""
    left = None if seconds is None else seconds - (await site.ledger.now() - began.at).total_seconds()
    event = await _oldest(site, name) if name else None
    if event and (seconds is None or (event.at - began.at).total_seconds() <= seconds):
        return (await site.ledger.numbered([event.seq]))[0]
    if left is not None and left <= 0:
        return None
    reason = f"It waits for {what}."
    # After a retry or a rollback, the wait is put on show again.
    if not stream.last("waiting", after=max(began.seq - 1, site.ref.since)):
        await own_effects.before_wait(site)
        await site.commit([site.draft("waiting", payload=reason, position=stream.position)], stream)
    raise Answer(Outcome(state="wait", on=name, seconds=left and left + 0.01, message=reason))


async def wait(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if stream.last("write", "done"):
        return Outcome()
    name = None
    if site.node.gives:
        name = site.name + "".join(frame for frame in frames(site.scope) if frame[0] == "[")
    if not (began := stream.last("timer")):
        await own_effects.before_wait(site)
        [began] = await site.commit([site.draft("timer")], stream)
    what = f"the event {name!r}" if name else f"{site.node.seconds:g} seconds to pass"
    event = await await_event(site, stream, name, began, site.node.seconds, what)
    if name is None:
        drafts = [site.draft("continued"), site.draft("done", topic="done")]
    elif event is None:
        drafts = [site.draft("continued"), await site.write(None, [])]
    else:
        value = await off_loop(lambda: _value(site, event), event.payload)
        drafts = [
            site.draft("continued", {"event": event.seq}, topic=_taken(name)),
            await site.write(value, []),
        ]
    await site.commit(drafts, stream)
    return Outcome()


def _value(site: Site, event: Entry) -> Stored:
    """It was validated as it arrived, unless the worker that took it lacked the code."""
    contract = site.code(Wait).event or site.contract(site.name)
    try:
        admitted = contract.admit(event.value)
        return site.contract(site.name).store(contract.restore(admitted), admitted.lost)
    except Misfit as error:
        raise blocked(f"The event for {site.path} does not fit its new type ({error}).") from None
