"""Which entries a rollback undoes."""

from datetime import UTC, datetime

from perdure.store.ledger.entries import Entry
from perdure.store.ledger.rollback import undone_by


def ledger(*rows):
    return [
        Entry(seq, datetime.now(UTC), 0, kind, position, "agent", "agent", None, facts)
        for seq, (kind, position, facts) in enumerate(rows, 1)
    ]


def test_a_cut_inside_a_command_takes_its_requests_along():
    request = {"egress": "box", "command": "key"}
    entries = ledger(
        ("intent", "agent:0.0", {"key": "key", "effect": "vm"}),
        ("intent", "box@http:1", request),
        ("completion", "box@http:1", request),
        ("completion", "agent:0.0", {}),
    )
    assert undone_by(entries, 3) == [1, 2, 3, 4]
    assert undone_by(entries, 4) == []


def test_a_commands_checkpoint_stays_with_it_though_it_came_after_the_cut():
    entries = ledger(
        ("intent", "agent:0.0", {}),
        ("completion", "agent:0.0", {}),
        ("intent", "agent:1", {}),
        ("checkpoint", "agent:0.0", {}),
        ("completion", "agent:1", {}),
        ("event", "!event:1", {}),
    )
    assert undone_by(entries, 2) == undone_by(entries, 4) == [3, 5]
