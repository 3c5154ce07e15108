"""Ledger entries, before and after they are written. `kinds` has the facts of each kind of entry."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from perdure.store.ledger import kinds
from perdure.store.ledger.kinds import Facts
from perdure.values import Stored

# The position of the entries about the whole run.
RUN = "!run"

F = TypeVar("F", bound=Facts, default=Facts, covariant=True)
K = TypeVar("K", bound=Facts)


@dataclass(frozen=True, slots=True)
class NewEntry:
    """An entry that is yet to be appended."""

    facts: Facts
    position: str
    # JSON data or a `Stored` value. `...` for none, since None is a value like any other.
    payload: Any = ...
    step: str | None = None
    agent: str | None = None
    # Entries at different positions are found together by their topic.
    topic: str | None = None

    @property
    def kind(self) -> str:
        return self.facts.KIND


@dataclass(frozen=True)
class Entry(Generic[F]):
    """An entry in the ledger. `Entry[kinds.Intent]` is one that is known to be of that kind."""

    seq: int
    at: datetime
    epoch: int
    kind: str
    position: str
    step: str | None
    agent: str | None
    topic: str | None
    # Only for showing the entry whole. Code that acts on it reads `facts`.
    stored_facts: dict[str, Any]
    payload: Any = None
    hash: str | None = None
    undone: bool = False
    # The exact form of the payload, or of the one value in it, such as a request's arguments.
    exact: dict[str, Any] | None = field(default=None, repr=False)

    @cached_property
    def facts(self) -> F:
        return cast(F, kinds.read(self.kind, self.stored_facts))

    @property
    def subject(self) -> str:
        """The name of the tool or the partition that the entry is about, if it has one."""
        if isinstance(self.facts, kinds.Write):
            return self.facts.partition
        return self.facts.tool if isinstance(self.facts, kinds.NamesTool) else ""

    @property
    def value(self) -> Stored:
        return Stored(self.payload, self.exact)

    def value_in(self, key: str) -> Stored:
        """Return the value under one key of the payload, with its exact form."""
        return Stored((self.payload or {}).get(key), self.exact)

    def expect(self, kind: type[K]) -> "Entry[K]":
        """Return this entry typed as `kind`, for a caller that knows its kind. Any other kind is a bug."""
        assert isinstance(self.facts, kind), f"Entry {self.seq} ({self.kind}) is no {kind.__name__}."
        return cast("Entry[K]", self)

    def follow(self, facts: Facts, payload: Any = ...) -> NewEntry:
        """Make a new entry with this one's position, step and agent."""
        return NewEntry(facts, self.position, payload, self.step, self.agent)


def of_kind(entries: Iterable[Entry], *wanted: type[K]) -> list[Entry[K]]:
    """Return the entries that are of any of these kinds."""
    return [cast("Entry[K]", entry) for entry in entries if isinstance(entry.facts, wanted)]


@dataclass(slots=True)
class Stream:
    """The live entries at one position: the whole life of a call, from its request to its completion."""

    position: str
    entries: list[Entry] = field(default_factory=list)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    @property
    def token(self) -> int:
        """The fencing token: an append onto this stream fails if the position has a later entry."""
        return self.entries[-1].seq if self.entries else 0

    def all(self, *wanted: type[K], after: int = 0) -> list[Entry[K]]:
        return [entry for entry in of_kind(self.entries, *wanted) if entry.seq > after]

    def last(self, *wanted: type[K], after: int = 0) -> Entry[K] | None:
        for entry in reversed(self.entries):
            if entry.seq > after and isinstance(entry.facts, wanted):
                return cast("Entry[K]", entry)
        return None

    def withdrawal(self, why: str, epoch: int) -> list[NewEntry]:
        """Make the entry that voids this position's request, if that request could still lead to a call."""
        request = self.last(kinds.Request)
        if request is None or request.epoch != epoch:
            return []
        unused = self.all(kinds.AboutRequest)[-1].facts.status_after in ("open", "approved")
        return [void(request, why)] if unused else []


def void(request: Entry[kinds.Request], why: str, changes: list[Any] | None = None) -> NewEntry:
    """Make the entry that withdraws a request."""
    return request.follow(kinds.Void(request=request.facts.request), {"why": why, "changes": changes or []})
