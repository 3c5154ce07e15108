"""Bound decisions. An approval covers exactly what was shown, is rechecked once, and is used once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from perdure.activities import asking, basis, faults, observations
from perdure.activities.asking import Asked
from perdure.activities.observations import Seen
from perdure.activities.site import Site
from perdure.store import requests
from perdure.store.database import Moved
from perdure.store.entries import Draft, Entry, Stream
from perdure.store.ledger import Ledger
from perdure.values import Stored


@dataclass(frozen=True)
class Question:
    kind: str = "approval"
    tool: str | None = None
    arguments: Stored = field(default_factory=lambda: Stored(None))
    roles: Sequence[str] = ()
    expires: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)
    # Why it is asked again, where an approval of it has lapsed.
    changes: list[dict[str, Any]] = field(default_factory=list)
    # The calls of relatives that it would repeat: each one's key, and the run that made it.
    repeats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ruling:
    """A request that is no longer open. `entries` must be committed with whatever follows from it."""

    asked: Asked
    changes: list[dict[str, Any]] = field(default_factory=list)
    entries: list[Draft] = field(default_factory=list)

    @property
    def approved(self) -> bool:
        return self.asked.state == "approved" and not self.changes


async def seek(site: Site, stream: Stream, question: Question, after: int = 0) -> Ruling:
    """Ask, or wait, or recheck the answer. Requests up to entry `after` are from an earlier round."""
    asked = await asking.look(site, stream, after)
    if asked is None or asked.state in ("void", "used"):
        since = asked.said.get("changes", []) if asked else []
        await _ask(site, stream, question, question.changes + [c for c in since if c not in question.changes])
    if asked.state not in ("open", "approved"):
        return Ruling(asked)
    shown = asked.request.payload
    changes = await basis.differences(site, shown)
    changes += changed_arguments(asked.request, question)
    changes += [
        {"kind": "repeat", "name": question.tool, "was": "not made", "now": f"made by the run {run}"}
        for key, run in question.repeats.items()
        if key not in shown.get("repeats_keys", ())
    ]
    entries: list[Draft] = []
    if asked.state == "approved" and not changes:
        seen = await site.ledger.numbered([each["seq"] for each in shown["observations"]])
        rechecks = await observations.recheck(site, await observations.with_intents(site, seen))
        entries = [each.draft(site, stream.position) for each in rechecks]
        changes = [each.change() for each in rechecks if each.changed]
        faults.reach("after_recheck", site.ref, question.tool or site.name)
    if changes:
        entries.append(requests.void(asked.request, "what it covered has changed", changes))
    elif asked.state == "open":
        raise asked.waiting()
    return Ruling(asked, changes, entries)


def changed_arguments(request: Entry, question: Question) -> list[dict[str, Any]]:
    was, now = request.value_in("arguments"), question.arguments.for_approver()
    return (
        []
        if was.same(now)
        else [{"kind": "arguments", "name": "arguments", "was": was.data, "now": now.data}]
    )


async def require(site: Site, stream: Stream, question: Question, after: int = 0) -> Ruling:
    """As `seek`, for a step: with no agent to tell of a void approval, it asks anew."""
    ruling = await seek(site, stream, question, after)
    if ruling.changes:
        await site.commit(ruling.entries, stream)
        raise Moved
    return ruling


async def use(site: Site, stream: Stream, ruling: Ruling, drafts: Sequence[Draft]) -> list[Entry]:
    """Spend an approval, in one transaction with what it allows."""
    async with site.ledger.locked() as ledger:
        return await site.commit([*await spending(site, ruling, ledger), *drafts], stream, ledger)


async def spending(site: Site, ruling: Ruling, ledger: Ledger) -> list[Draft]:
    """The entries that spend an approval. They must be committed in the transaction of `ledger`."""
    request = ruling.asked.request
    if await basis.differences(site, request.payload, ledger):
        raise Moved
    return [*ruling.entries, request.follow("used", {"request": ruling.asked.id})]


async def _ask(site: Site, stream: Stream, question: Question, changes: list[dict[str, Any]]) -> NoReturn:
    asking.park_first(site)
    grounds = await basis.gather(site)
    seen = await basis.observed(site, grounds)
    refreshed = await observations.recheck(site, await _known_outdated(site, seen))
    if refreshed:
        await site.commit([each.draft(site, stream.position) for each in refreshed], stream)
        changes = changes + [each.change() for each in refreshed if each.changed]
        seen = await basis.observed(site, grounds)
    arguments = question.arguments.for_approver()
    shown = grounds.show(seen) | {"arguments": arguments.data, "changes": changes}
    shown |= {"rehearsal": True} if site.run.dry else {}
    shown |= {"repeats_keys": list(question.repeats)} if question.repeats else {}
    shown |= question.shown | {"compressed": shown["compressed"] or question.shown.get("compressed", False)}
    facts = requests.new_facts(
        question.kind,
        tool=question.tool,
        roles=list(question.roles),
        expires=question.expires,
        policy=grounds.policy,
        **question.facts,
    )
    request = site.draft("request", facts, Stored(shown, arguments.exact), position=stream.position)
    await asking.open_request(site, stream, request)


async def _known_outdated(site: Site, seen: list[Seen]) -> list[Seen]:
    """Reads from before the run's own last effect, or that another step has found changed.

    They are made again before asking, and any change is shown. Left to the recheck, they would void
    an approval for what was known beforehand.
    """
    if not seen:
        return []
    own = await site.ledger.latest("effect", bodies=False)
    last_effect = (await site.ledger.at([own[0].position], bodies=False))[-1].seq if own else 0
    later = await site.ledger.about("read", after=seen[0].entry.seq, bodies=False)
    changed = {entry.facts["intent"]: entry.seq for entry in later if entry.facts.get("changed")}
    return [each for each in seen if each.entry.seq < max(last_effect, changed.get(each.intent.seq, 0))]
