"""Ledger entries, before and after they are written. docs/ledger.md lists their kinds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from perdure.values import Stored

RUN = "!run"


@dataclass(frozen=True, slots=True)
class NewEntry:
    kind: str
    position: str
    facts: dict[str, Any] = field(default_factory=dict)
    # JSON data or a `Stored` value. `...` for none, since None is a value like any other.
    payload: Any = ...
    step: str | None = None
    agent: str | None = None
    topic: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    at: datetime
    epoch: int
    kind: str
    position: str
    step: str | None
    agent: str | None
    topic: str | None
    facts: dict[str, Any]
    payload: Any = None
    hash: str | None = None
    undone: bool = False
    # The exact form of the payload, or of the one value in it, such as a request's arguments.
    exact: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def value(self) -> Stored:
        return Stored(self.payload, self.exact)

    def value_in(self, key: str) -> Stored:
        return Stored((self.payload or {}).get(key), self.exact)

    def follow(self, kind: str, facts: dict[str, Any] | None = None, payload: Any = ...) -> NewEntry:
        """A further entry about the same thing."""
        return NewEntry(kind, self.position, facts or {}, payload, self.step, self.agent)


@dataclass(slots=True)
class Stream:
    """The live entries at one position: the whole life of a call, from its request to its completion."""

    position: str
    entries: list[Entry] = field(default_factory=list)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    @property
    def token(self) -> int:
        return self.entries[-1].seq if self.entries else 0

    def all(self, *kinds: str, after: int = 0) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds and entry.seq > after]

    def withdrawal(self, why: str, epoch: int) -> list[NewEntry]:
        """The entry that voids this position's request, if it could still lead to a call."""
        request, last = self.last("request"), self.last("request", "decision", "void", "expired", "used")
        if (
            request
            and last
            and request.epoch == epoch
            and (last is request or last.facts.get("status") == "approved")
        ):
            return [
                request.follow("void", {"request": request.facts["request"]}, {"why": why, "changes": []})
            ]
        return []

    def last(self, *kinds: str, after: int = 0) -> Entry | None:
        found = self.all(*kinds, after=after)
        return found[-1] if found else None
