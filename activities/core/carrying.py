"""Lets a result ride with its activity's next commit, so that a turn takes two commits where it took four.

The activity goes on as if the result had the next entry number. The commit that carries it is refused unless
that is true, so nothing that was decided from the guess can be recorded, and no call can follow from it.
A held result is committed alone before any other use of the database, and after `HOLD_SECONDS` at the latest.

Only a result whose loss is harmless may wait so: a model's reply, or the success of a call that can be
repeated. For any other, the caller starts the commit at once, and only its own work overlaps with that.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from perdure.activities.core.stops import taken_over
from perdure.errors import PerdureError
from perdure.store import database
from perdure.store.database import WriteConflict
from perdure.store.ledger import Ledger, packing
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.store.ledger.packing import PackedEntry
from perdure.store.ledger.tail import Tail

HOLD_SECONDS = 0.05
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Held:
    """A result that is not committed yet, and the entry that it is expected to become."""

    ledger: Ledger
    packed: PackedEntry
    expected: Entry
    stream: Stream
    # Records the result in the usual way, which knows what to do about a refusal or an outage.
    record: Callable[[], Awaitable[object]]
    on_commit: Callable[[], None]


class Carrier:
    """Appends one activity's entries, and keeps its `tail` up to date."""

    def __init__(
        self, tail: Tail, detach: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]
    ) -> None:
        self.tail = tail
        # Whoever sets this must call `finish` or `abandon` before the activity ends.
        self.may_hold = False
        self._detach = detach
        self._last: tuple[Entry, float] | None = None
        self._held: Held | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._landing: asyncio.Task[None] | None = None
        self._guessed_wrong = False
        self._failure: Exception | None = None

    def begin_position(self) -> None:
        """Call this before a handler reads anything. From then on, its uses of the database wait for us."""
        self._guessed_wrong = False
        self._check()
        database.comes_first.set(self._land)

    def hold(
        self,
        ledger: Ledger,
        new: NewEntry,
        onto: Stream,
        record: Callable[[], Awaitable[object]],
        on_commit: Callable[[], None],
    ) -> Entry | None:
        """Hold a result, and return its entry. None if the caller must commit it now."""
        if not self.may_hold or not self._last or self._held or self._landing or packing.are_large([new]):
            return None
        last, since = self._last
        if last.seq != onto.token:
            return None
        packed, at = PackedEntry.of(new, ledger.key), last.at + timedelta(seconds=time.monotonic() - since)
        expected = packed.written(last.seq + 1, at, last.epoch)
        self._held = Held(ledger, packed, expected, onto, record, on_commit)
        self._timer = asyncio.get_running_loop().call_later(HOLD_SECONDS, self.start_landing)
        onto.entries.append(expected)
        self.tail.follow([expected])
        return expected

    async def append(
        self,
        ledger: Ledger,
        new_entries: Sequence[NewEntry],
        epoch: int | None,
        onto: Stream | None,
        clock: int,
    ) -> list[Entry]:
        """Do as `Ledger.append`, together with the result that is held, if one is."""
        if asyncio.current_task() is not self._landing:
            if self._held and epoch == self._held.expected.epoch and not ledger.connection:
                return self._follow(await self._carry(new_entries, onto, clock))
            await self._land()
            self._check()
        entries = await ledger.append(new_entries, epoch=epoch, onto=onto, clock=clock)
        if not ledger.connection:
            return self._follow(entries)
        # The caller's transaction may yet be rolled back, so its entries must not be cached.
        self.tail.forget()
        self._last = None
        return entries

    async def finish(self) -> None:
        """Commit what is held. Raises if a result that the activity went on from could not be recorded."""
        await self._land()
        self._guessed_wrong = False
        self._check()

    async def abandon(self) -> None:
        """Commit what is held, for an activity that has failed or is cancelled."""
        self.start_landing()
        if self._landing:
            await asyncio.wait([self._landing], timeout=_GRACE_SECONDS)

    def _check(self) -> None:
        if self._failure:
            raise self._failure
        if self._guessed_wrong:
            raise WriteConflict

    def _follow(self, entries: list[Entry]) -> list[Entry]:
        self.tail.follow(entries)
        self._last = entries[-1], time.monotonic()
        return entries

    def _take(self) -> Held:
        held, self._held = self._held, None
        assert held and self._timer
        self._timer.cancel()
        return held

    async def _carry(self, new_entries: Sequence[NewEntry], onto: Stream | None, clock: int) -> list[Entry]:
        held = self._take()
        ledger, head = held.ledger, held.expected.seq - 1
        try:
            packed = [held.packed, *await ledger.pack(new_entries)]
            # With the ledger's head as the guard, no position can have moved on.
            _, *entries = await ledger.write(packed, held.expected.epoch, (None, head), min(clock, head))
        except BaseException as error:
            self._held = held
            self.start_landing()
            if isinstance(error, Exception):
                await self._land()
                self._check()
            raise
        held.on_commit()
        if onto is not None:
            onto.entries += [entry for entry in entries if entry.position == onto.position]
        return entries

    def start_landing(self) -> None:
        """Begin to commit the held result by itself."""
        if self._held:
            self._landing = self._detach(self._commit_alone(self._take()))

    async def _land(self) -> None:
        self.start_landing()
        if self._landing:
            await asyncio.wait([self._landing])

    async def _commit_alone(self, held: Held) -> None:
        database.comes_first.set(None)
        expected, stream = held.expected, held.stream
        try:
            try:
                guard = (stream.position, expected.seq - 1)
                [entry] = await held.ledger.write([held.packed], expected.epoch, guard, expected.seq - 1)
            except PerdureError:
                self._give_up_guessing(held)
                await held.record()
                return
            if entry.seq != expected.seq:
                self._give_up_guessing(held)
                stream.entries += self._follow([entry])
            held.on_commit()
        except Exception as error:
            self._failure = taken_over(0.25) if isinstance(error, WriteConflict) else error
        finally:
            self._landing = None

    def _give_up_guessing(self, held: Held) -> None:
        """Forget the expected entry. Someone else writes to this run, so no further result is held."""
        held.stream.entries.remove(held.expected)
        self.tail.forget()
        self._guessed_wrong, self.may_hold = True, False
