"""Finds and records the effects that a guest sent after the snapshot that its VM goes back to.

The restored guest does not know that it sent them, and a process in it may be about to send them again.
"""

from collections.abc import Collection

from perdure.activities.calls.held_requests import losses_position
from perdure.activities.core import workspace
from perdure.store import vms
from perdure.store.ledger import Ledger, effects, kinds
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import NewEntry, of_kind


async def beyond(ledger: Ledger, sandbox: str, snapshot: str | None) -> list[Effect]:
    """The effects that a VM made after `snapshot` was taken."""
    previous = await vms.before_snapshot(ledger, workspace.topic(sandbox), snapshot)
    intents = of_kind(await effects.intents(ledger, after=previous.seq if previous else 0), kinds.HttpIntent)
    # The order of entries can't decide this, because a guest runs on while its snapshot is being recorded.
    later = [
        intent
        for intent in intents
        if intent.facts.egress == sandbox
        and intent.facts.token is None
        and not (previous and intent.facts.follows == previous.expect(kinds.VmState).facts.snapshot)
    ]
    return [effect for effect in await effects.with_status(ledger, later) if effect.stands]


def record(sandbox: str, lost: Collection[Effect]) -> NewEntry:
    """The entry that records these effects as forgotten. After it, none is repeated without consent."""
    facts = kinds.Rewound(sandbox=sandbox, commands=[], requests=[effect.intent.seq for effect in lost])
    text = f"The VM was lost and went back to its last checkpoint. {in_words(lost)}"
    return NewEntry(facts, losses_position(sandbox), text)


def in_words(lost: Collection[Effect]) -> str:
    """The warning that tells the agent which requests still stand."""
    listed = "; ".join(
        "{method} {url}".format_map(effect.intent.payload)
        + (" (no answer was recorded)" if effect.status == "in_doubt" else "")
        for effect in lost
    )
    return f"These requests had been sent since then and still stand, so do not repeat them: {listed}"
