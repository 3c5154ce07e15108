"""Turns new entries into the arguments of the SQL function `append`, and into stored entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from perdure.store import payloads
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Stored
from perdure.values.sizes import is_large


def are_large(new_entries: Sequence[NewEntry]) -> bool:
    return is_large([e.payload.data if isinstance(e.payload, Stored) else e.payload for e in new_entries])


@dataclass(frozen=True, slots=True)
class PackedEntry:
    """A new entry with its payload encoded and hashed."""

    new: NewEntry
    row: dict[str, Any]
    payload: payloads.Packed | None
    # The payload as a read would give it. That can differ from the one given: NaN becomes text.
    as_read: Any

    @classmethod
    def of(cls, new: NewEntry, key: bytes) -> Self:
        packed = None if new.payload is ... else payloads.pack(new.payload, key)
        lost = isinstance(new.payload, Stored) and new.payload.lost
        row = {
            "kind": new.kind,
            "position": new.position,
            "step": new.step,
            "agent": new.agent,
            "topic": new.topic,
            "facts": new.facts.to_json() | ({"lost": True} if lost else {}),
            "payload": packed and packed.hash.hex(),
        }
        return cls(new, row, packed, packed and payloads.decode(packed.body))

    def written(self, seq: int, at: datetime, epoch: int) -> Entry:
        new, row = self.new, self.row
        exact = new.payload.exact if isinstance(new.payload, Stored) else None
        place = (new.position, new.step, new.agent, new.topic)
        return Entry(
            seq, at, epoch, new.kind, *place, row["facts"], self.as_read, row["payload"], exact=exact
        )


def arguments(entries: Sequence[PackedEntry]) -> tuple[Any, ...]:
    """Return the entries' rows, and the hashes, bodies and exact forms of their distinct payloads."""
    distinct = {each.payload.hash: each.payload for each in entries if each.payload}.values()
    columns = [p.hash for p in distinct], [p.body for p in distinct], [p.exact for p in distinct]
    return [each.row for each in entries], *columns
