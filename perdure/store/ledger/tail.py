"""Spares an activity the reads whose answer it has just written itself.

Entries are numbered without gaps. So when an append lands directly after the one before, nobody else has
written in between, and what was read meanwhile, with the new entries added, is what a read would give now.
"""

from collections.abc import Collection, Sequence

from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry, Stream


class Tail:
    """A view of the ledger for one activity, which answers from memory while nobody else has appended.

    `head` is any entry that the ledger is known to have reached before the activity began.
    """

    def __init__(self, head: int) -> None:
        self._head = head
        self._positions: dict[str, list[Entry]] = {}
        # For each topic, an entry's number and all that is about the topic after it.
        self._topics: dict[str, tuple[int, list[Entry]]] = {}
        # For each turn whose reply was written here, the positions of its calls.
        self._calls: dict[str, list[str]] = {}

    def forget(self) -> None:
        for known in (self._positions, self._topics, self._calls):
            known.clear()

    def follow(self, entries: Sequence[Entry]) -> None:
        """Add the entries that this activity has just committed. After a gap, forget all that was read."""
        if entries[0].seq != self._head + 1:
            self.forget()
        self._head = entries[-1].seq
        for entry in entries:
            if entry.position in self._positions:
                self._positions[entry.position].append(entry)
            if entry.topic in self._topics:
                self._topics[entry.topic][1].append(entry)

    def replied(self, turn: Stream, calls: list[str], next_turn: str) -> None:
        """Note that a reply was just committed, so its calls and the next turn have no entries yet."""
        self._calls = {turn.position: calls}
        self._positions = {turn.position: list(turn)} | {position: [] for position in (*calls, next_turn)}

    async def streams(self, ledger: Ledger, *positions: str) -> list[Stream]:
        if unknown := [position for position in positions if position not in self._positions]:
            self._positions |= {each.position: each.entries for each in await ledger.streams(*unknown)}
        return [Stream(position, list(self._positions[position])) for position in positions]

    async def about(self, ledger: Ledger, topic: str, after: int = 0) -> list[Entry]:
        if not self._covers(topic, after):
            self._topics[topic] = after, await ledger.about(topic, after=after)
        return [entry for entry in self._topics[topic][1] if entry.seq > after]

    async def since_last_turn(
        self, ledger: Ledger, position: str, previous: str, topics: Collection[str], after: int
    ) -> list[Entry]:
        """Do as `Ledger.since_last_turn`, without a query if all of the answer is known."""
        positions = [previous, *self._calls.get(previous, ()), position]
        if (
            previous in self._calls
            and position in self._positions
            and all(self._covers(topic, after) for topic in topics)
        ):
            found = [entry for each in positions for entry in self._positions[each]]
            found += [entry for topic in topics for entry in await self.about(ledger, topic, after)]
            return [entry for _, entry in sorted({entry.seq: entry for entry in found}.items())]
        found = await ledger.since_last_turn(position, previous, topics, after)
        for topic in topics:
            self._topics[topic] = after, [e for e in found if e.topic == topic and e.seq > after]
        return found

    def _covers(self, topic: str, after: int) -> bool:
        return topic in self._topics and self._topics[topic][0] <= after
