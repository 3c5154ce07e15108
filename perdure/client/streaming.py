"""Follows a run's model replies: from their drafts while they are written, and then from the ledger."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from perdure.messages.models import TextKind
from perdure.messages.positions import position_of, split_position
from perdure.store.ledger import Ledger, drafts, kinds, runs
from perdure.store.ledger.entries import Entry
from perdure.store.notifications import Listener

_POLL_SECONDS = 0.2
_PAGE = 200
# The entries that begin or end an attempt at a model call. A tool call's position ends in `.N`.
_OF_MODEL_CALLS = "kind IN ('intent', 'retry', 'completion', 'error') AND position ~ '^[^!].*:[0-9]+$'"


class Delta(BaseModel):
    """A piece of a model's reply. `RunHandle.stream` yields them.

    `attempt` is the number of the ledger entry that began this try at the turn. When it changes for a step,
    whatever came from an attempt that has had no `done` is void. `kind` is one of these:

    - `text`, `thinking`: `text` follows the earlier pieces of that kind.
    - `done`: the reply is recorded. `text` is all of its text, and `seq` its entry.
    - `discarded`: the attempt has failed, or its reply was not whole. Drop its pieces.

    A `Command`'s output comes as `text` too. Each of its attempts begins with the latest 16 KiB, and a
    program that prints over 64 KiB a second is followed only in part.
    """

    step: str
    turn: int
    attempt: int
    kind: Literal["text", "thinking", "done", "discarded"]
    text: str = ""
    seq: int | None = None


@dataclass
class _Attempt:
    """An attempt that is under way, and what the reader has been given of it."""

    step: str
    turn: int
    seq: int
    pieces: int = 0
    given: dict[TextKind, str] = field(default_factory=lambda: {"thinking": "", "text": ""})

    def delta(
        self, kind: Literal["text", "thinking", "done", "discarded"], text: str = "", seq: int | None = None
    ) -> Delta:
        # Not validated, since a model's text may hold half a surrogate pair.
        return Delta.model_construct(
            step=self.step, turn=self.turn, attempt=self.seq, kind=kind, text=text, seq=seq
        )


async def follow(ledger: Ledger, listener: Listener, after: int) -> AsyncGenerator[Delta, None]:
    """Yield the replies that are recorded after the entry `after`, until the run has ended."""
    reader = _Reader()
    with listener.watching(str(ledger.run)) as changed:
        head = (await runs.current(ledger)).head
        for entry in await _attempts_under_way(ledger, min(after, head)):
            reader.begin(entry)
        while True:
            await listener.connect()
            changed.clear()
            # The pieces are read first, so that the ledger has the attempt of each.
            pieces = await drafts.after(ledger, reader.pieces_read())
            run = await runs.current(ledger)
            while after < run.head:
                where = f"seq > $2 AND seq <= $3 AND {_OF_MODEL_CALLS}"
                upto = min(after + _PAGE, run.head)
                for entry in await ledger.select(where, after, upto, undone=True):
                    for delta in reader.of_entry(entry):
                        yield delta
                after = upto
            for delta in reader.of_pieces(pieces):
                yield delta
            if run.ended:
                for delta in reader.discard_all():
                    yield delta
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _POLL_SECONDS)


async def _attempts_under_way(ledger: Ledger, at: int) -> list[Entry]:
    """For each step, its attempt that was open just after the entry `at`, if one was."""
    latest = f"SELECT max(seq) FROM ledger WHERE run = $1 AND seq <= $2 AND {_OF_MODEL_CALLS} GROUP BY step"
    found = await ledger.select(f"seq IN ({latest})", at, bodies=False) if at else []
    return [entry for entry in found if isinstance(entry.facts, kinds.Attempt)]


class _Reader:
    """Turns entries and pieces into deltas, so that each attempt's text comes once and in order."""

    def __init__(self) -> None:
        self._open: dict[str, _Attempt] = {}
        # The turns of agents that a hosted agent runs. Their text is not the step's.
        self._nested: set[str] = set()

    def pieces_read(self) -> dict[int, int]:
        return {attempt.seq: attempt.pieces for attempt in self._open.values()}

    def begin(self, entry: Entry) -> None:
        step = entry.step or ""
        self._open[step] = _Attempt(step, split_position(entry.position)[0], entry.seq)

    def of_entry(self, entry: Entry) -> Iterator[Delta]:
        if isinstance(entry.facts, kinds.HostedFrame):
            (self._nested.add if entry.facts.lane else self._nested.discard)(entry.position)
        if entry.position in self._nested:
            return
        attempt = self._open.pop(entry.step or "", None)
        whole = isinstance(entry.facts, kinds.ModelReply) and "finish" not in entry.payload
        if attempt and whole and entry.position == position_of(attempt.step, attempt.turn):
            # A draft is deleted once its reply is recorded, so a slow reader gets the rest from here.
            recorded = {"thinking": entry.payload.get("thinking", ""), "text": entry.payload["content"] or ""}
            for kind, given in attempt.given.items():
                if recorded[kind].startswith(given) and (rest := recorded[kind][len(given) :]):
                    yield attempt.delta(kind, rest)
            yield attempt.delta("done", recorded["text"], entry.seq)
        elif attempt and isinstance(entry.facts, kinds.CommandCompletion):
            yield attempt.delta("done", entry.payload, entry.seq)
        elif attempt and any(attempt.given.values()):
            yield attempt.delta("discarded")
        if isinstance(entry.facts, kinds.Attempt):
            self.begin(entry)

    def of_pieces(self, pieces: list[drafts.Piece]) -> Iterator[Delta]:
        for piece in pieces:
            attempt = self._open.get(piece.step)
            if attempt and (attempt.seq, attempt.pieces) == (piece.attempt, piece.number):
                attempt.pieces += 1
                attempt.given[piece.kind] += piece.text
                yield attempt.delta(piece.kind, piece.text)

    def discard_all(self) -> list[Delta]:
        return [each.delta("discarded") for each in self._open.values() if any(each.given.values())]
