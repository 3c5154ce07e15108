"""Which entries a rollback undoes."""

from datetime import UTC, datetime

from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry
from perdure.store.ledger.rollback import undone_by

COMMAND = kinds.Intent(tool="shell", effect="vm", key="key")


def ledger(*rows):
    return [
        Entry(seq, datetime.now(UTC), 0, facts.KIND, position, "agent", "agent", None, facts.to_json())
        for seq, (facts, position) in enumerate(rows, 1)
    ]


def test_a_cut_inside_a_command_takes_its_requests_along():
    request = kinds.FromGuest(egress="box", command="key")
    entries = ledger(
        (COMMAND, "agent:0.0"),
        (request.extend(kinds.HttpIntent, tool="HTTP POST", effect="once", follows=None), "box@http:1"),
        (request.extend(kinds.HttpCompletion, outcome="ok", status=200), "box@http:1"),
        (kinds.Completion(outcome="ok"), "agent:0.0"),
    )
    assert undone_by(entries, 3) == [1, 2, 3, 4]
    assert undone_by(entries, 4) == []


def test_a_commands_checkpoint_stays_with_it_though_it_came_after_the_cut():
    entries = ledger(
        (COMMAND, "agent:0.0"),
        (kinds.Completion(outcome="ok"), "agent:0.0"),
        (kinds.ModelIntent(turn=1, base=0, upto=0, footprint=10), "agent:1"),
        (kinds.Checkpoint(sandbox="box", snapshot="first", host="host"), "agent:0.0"),
        (kinds.ModelReply(tokens=12, prompt_tokens=10), "agent:1"),
        (kinds.Event(signal="1"), "!event:1"),
    )
    assert undone_by(entries, 2) == undone_by(entries, 4) == [3, 5]
