"""Keeps runs under way, and hands each to the judge when it ends."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter

from perdure import Unavailable

_START_GAP_SECONDS = 0.5
# With every process back, a run that has written nothing for this long is stuck. The workers' janitor
# comes round sooner, so the longest pause is reported too.
_STUCK_SECONDS = 120


class Workload:
    def __init__(self, client, at_once):
        self.completed = Counter()
        self.starting = True
        self.longest_pause = 0
        # For each run under way: the length of its ledger, and when that last changed.
        self._open = {}
        self._client, self._at_once = client, at_once

    def under_way(self):
        return any(entries > 1 for entries, _ in self._open.values())

    async def start_runs(self):
        numbers = {family: itertools.count() for family in self._at_once}
        while self.starting:
            for family in self._at_once:
                if sum(run.startswith(family) for run in self._open) < self._at_once[family]:
                    number = next(numbers[family])
                    await self._start(family + "_local" * (number % 2), number)
            await asyncio.sleep(_START_GAP_SECONDS)

    async def _start(self, pipeline, number):
        run = f"{pipeline}-{number}"
        while run not in self._open:
            try:
                await self._client.start(pipeline, run, id=run)
                self._open[run] = (0, time.monotonic())
            except Unavailable:
                await asyncio.sleep(0.5)

    async def follow(self, outside, starter):
        """Returns once `starter` is done, and each run has ended or is stuck."""
        calm_since = None
        while self._open or not starter.done():
            await asyncio.sleep(0.5)
            calm_since = calm_since or (time.monotonic() if starter.done() else None)
            with contextlib.suppress(Unavailable):
                for run in await self._client.runs(limit=1000):
                    if run.id in self._open:
                        await self._review(run, outside, calm_since)

    async def _review(self, run, outside, calm_since):
        entries, moved = self._open[run.id]
        if run.entries != entries:
            self.longest_pause = max(self.longest_pause, time.monotonic() - moved)
            moved = time.monotonic()
            self._open[run.id] = (run.entries, moved)
        stuck = calm_since and time.monotonic() - max(moved, calm_since) > _STUCK_SECONDS
        if run.status in ("running", "waiting") and not stuck:
            return
        shown = await self._client.run(run.id).show()
        if shown.status == "completed":
            outside.judge(run.id, shown.result)
            self.completed[run.pipeline] += 1
        else:
            why = shown.error or shown.waiting_for
            outside.failures["stuck"].append(f"{run.id} is {shown.status} at entry {shown.entries}: {why}")
        del self._open[run.id]
