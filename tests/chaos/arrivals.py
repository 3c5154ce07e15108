"""Which calls have reached the outside service, for whoever is in doubt about one."""

import asyncio
import random
import time
from dataclasses import dataclass

# A worker that goes on within a second of its intent does not look whether it has been superseded.
_STRAGGLING_SECONDS = 1.2
STOPPED = {"stopped": "This call was given up on before it arrived."}


@dataclass(frozen=True)
class Sender:
    """What a worker says of the attempt that makes a call."""

    local: bool
    # When its activity began. The call was cleared no earlier.
    began: float
    # When it went on from its intent. The intent was committed no later.
    released: float


class Arrivals:
    """A call's reference is any name that its sender and a later asker both know."""

    def __init__(self, seed, striker, counts):
        self._receipts = {}
        self._stopped_at = {}
        self._chance = random.Random(seed)
        self._striker, self._counts = striker, counts

    def receipt(self, reference):
        return self._receipts.get(reference)

    def note(self, reference, receipt):
        self._receipts.setdefault(reference, receipt)

    def stop(self, reference):
        """Turn away the attempts that are on their way. A later one is let in."""
        self._stopped_at[reference] = time.time()

    def too_late(self, reference, sender):
        late = sender.released < self._stopped_at.get(reference, 0)
        self._counts["stragglers_turned_away"] += late
        return late

    async def look_up(self, pid, reference):
        """The receipt, or None if the call has not arrived and no longer can."""
        if reference not in self._receipts:
            await asyncio.sleep(_STRAGGLING_SECONDS)
        if (receipt := self.receipt(reference)) is None:
            self.stop(reference)
        asker = "reconcile" if pid else "person"
        self._counts[f"{asker}_found_it_{'done' if receipt else 'not_done'}"] += 1
        return receipt

    async def linger(self, pid, point, tool, run, local):
        """Keeps back the answer to a call whose work is done, so that faults find calls under way."""
        await self._striker.reach(pid, point, tool, run, local)
        await asyncio.sleep(self._chance.uniform(0, 0.3))
