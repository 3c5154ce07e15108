"""What the ledger holds of one hosted agent, indexed for a replay.

Turns are numbered across all of its lanes, in the order in which they began. A replay finds a turn by its
lane and its number in that lane, so timing has no part in it.
"""

from collections import defaultdict

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import code_does_not_fit
from perdure.messages.positions import position_of, split_position
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream

_OF_CALLS = (kinds.Intent, kinds.Request, kinds.Completion)


class Record:
    """The live entries at an agent's positions. Whoever settles one of them afterwards calls `add`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.streams: dict[str, Stream] = {}
        self.next_turn = 0
        # The last turn that has a tool call on record.
        self.last_called = -1
        self.has_begun = False
        self._turns: dict[tuple[str, int], int] = {}
        # By turn, the positions that must be answered before its lane goes on: its tool calls, and those of
        # the lanes that they run. None has the turns of the outermost lanes.
        self.within: dict[int | None, set[str]] = defaultdict(set)

    @classmethod
    async def load(cls, ctx: ActivityContext) -> "Record":
        record, streams = cls(ctx.path), dict[str, Stream]()
        for entry in await ctx.ledger.of_turns(ctx.path):
            streams.setdefault(entry.position, Stream(entry.position)).entries.append(entry)
            if isinstance(entry.facts, kinds.Frame) and not isinstance(entry.facts, kinds.HostedFrame):
                raise code_does_not_fit(f"{ctx.path} was begun by an Agent, and is now Hosted.")
        for stream in streams.values():
            record.add(stream)
        return record

    def add(self, stream: Stream) -> None:
        self.streams[stream.position] = stream
        turn, index = split_position(stream.position)
        if index is not None and stream.last(*_OF_CALLS):
            self.expect(turn, index)
            self.last_called = max(self.last_called, turn)
        elif frame := stream.last(kinds.HostedFrame):
            self.next_turn = max(self.next_turn, turn + 1)
            self.has_begun = self.has_begun or bool(stream.last(kinds.Rebuild))
            place, siblings = (frame.facts.lane, frame.facts.number), self.within[_caller(frame)]
            if not stream.last(kinds.Invalid):
                self._turns[place] = turn
                siblings.add(stream.position)
            elif self._turns.get(place) == turn:
                del self._turns[place]
                siblings.discard(stream.position)

    def expect(self, turn: int, index: int) -> None:
        """Note that the loop has asked for this call, now or on an earlier pass."""
        position = position_of(self.path, turn, index)
        self.within[turn].add(position)
        self.within[_caller(self.frame(turn))].add(position)

    def tool_at(self, position: str) -> str:
        """The tool that was called at a position, or "". Reads that were made again there name others."""
        entry = self.streams.get(position, Stream(position)).last(*_OF_CALLS)
        return entry.subject if entry else ""

    def turn_of(self, lane: str, number: int) -> int | None:
        return self._turns.get((lane, number))

    def stream(self, turn: int, index: int | None = None) -> Stream:
        position = position_of(self.path, turn, index)
        return self.streams.get(position) or Stream(position)

    def frame(self, turn: int) -> Entry[kinds.HostedFrame]:
        return self.stream(turn).all(kinds.HostedFrame)[-1]


def _caller(frame: Entry[kinds.HostedFrame]) -> int | None:
    """The turn whose tool call runs this frame's lane. Such a lane is named after that call, as in `3.0`."""
    turn = frame.facts.lane.partition(".")[0]
    return int(turn) if turn.isdigit() else None
