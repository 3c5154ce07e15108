"""Waiting for a time or an outside event. Events are kept in the ledger, so an early one is not lost."""

from perdure.activities.site import Answer, Site
from perdure.definitions import Wait
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames
from perdure.store.entries import Entry, Stream


def topic(name: str) -> str:
    return f"event:{name}"


async def await_event(
    site: Site, stream: Stream, name: str | None, began: Entry, seconds: float | None, what: str
) -> Entry | None:
    """The oldest event of this name that no step has taken, or None once the time is up."""
    left = None if seconds is None else seconds - (await site.ledger.now() - began.at).total_seconds()
    if name:
        entries = await site.ledger.about(topic(name))
        taken = {entry.facts["event"] for entry in entries if entry.kind == "continued"}
        for event in entries:
            in_time = seconds is None or (event.at - began.at).total_seconds() <= seconds
            if event.kind == "event" and event.seq not in taken and in_time:
                return event
    if left is not None and left <= 0:
        return None
    reason = f"It waits for {what}."
    # After a retry or a rollback, the wait is put on show again.
    if not stream.last("waiting", after=max(began.seq - 1, site.ref.since)):
        await site.commit([site.draft("waiting", payload=reason, position=stream.position)], stream)
    raise Answer(Outcome(state="wait", on=name, seconds=left and left + 0.01, message=reason))


async def wait(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if stream.last("write", "done"):
        return Outcome()
    name = None
    if site.node.gives:
        name = site.name + "".join(frame for frame in frames(site.scope) if frame[0] == "[")
    began = stream.last("timer") or (await site.commit([site.draft("timer")], stream))[0]
    what = f"the event {name!r}" if name else f"{site.node.seconds:g} seconds to pass"
    event = await await_event(site, stream, name, began, site.node.seconds, what)
    if name is None:
        drafts = [site.draft("continued"), site.draft("done", topic="done")]
    elif event is None:
        drafts = [site.draft("continued"), await site.write(None, [])]
    else:
        site.code(Wait)
        value = site.pipeline.contracts[site.name].dump(site.typed(site.name, event.payload))
        drafts = [
            site.draft("continued", {"event": event.seq}, topic=topic(name)),
            await site.write(value, []),
        ]
    await site.commit(drafts, stream)
    return Outcome()
