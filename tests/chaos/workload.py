"""Keeps runs under way, times how long each stands still, and hands each to its judge when it ends."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from dataclasses import dataclass, field

from perdure import Unavailable
from tests.chaos import order_app
from tests.chaos.books import order_of

_HOSTED = ("_pydantic_ai", "_openai_agents", "_langchain")
_START_GAP_SECONDS = 0.5
# A run with work left fails the campaign if its ledger gains nothing for this long, faults or no faults.
STILL_SECONDS = 60
# It is followed for longer, to see whether it ever goes on.
_GIVE_UP_SECONDS = 150


@dataclass
class _Progress:
    entries: int = 0
    moved: float = field(default_factory=time.monotonic)


class Workload:
    def __init__(self, client, at_once, outside, books, repairer, tasks):
        self.ended = Counter()
        # For each run, the longest that it stood still.
        self.pauses = Counter()
        self.starting = True
        self._open = {}
        self._repairing = set()
        self._client, self._at_once, self._tasks = client, at_once, tasks
        self._outside, self._books, self._repairer = outside, books, repairer

    def under_way(self):
        return any(progress.entries > 1 for progress in self._open.values())

    async def start_runs(self):
        numbers = {family: itertools.count() for family in self._at_once}
        while self.starting:
            for family, most in self._at_once.items():
                if len({order_of(run) for run in self._open if run.startswith(family)}) < most:
                    await self._start(family, next(numbers[family]))
            await asyncio.sleep(_START_GAP_SECONDS)

    async def _start(self, family, number):
        variants = _HOSTED if family == "hosted" else ("", "_local")
        pipeline = family + variants[number % len(variants)]
        run = f"{pipeline}-{number}"
        while run not in self._open:
            try:
                await self._client.start(pipeline, run, id=run)
                self._watch(run)
            except Unavailable:
                await asyncio.sleep(0.5)
        if family in order_app.FAMILIES:
            self._repair(run, self._repairer.repair_order(run, self._watch))
        elif family == "workshop" and number % 3 == 2:
            self._repair(run, self._repairer.repair_workshop(run))

    def _watch(self, run):
        self._open[run] = _Progress()

    def _repair(self, run, repairs):
        self._repairing.add(run)
        self._tasks.create_task(repairs).add_done_callback(lambda _: self._repairing.remove(run))

    async def follow(self, starter):
        """Returns once `starter` is done, and each run has ended or been given up on."""
        while self._open or not starter.done():
            await asyncio.sleep(0.5)
            with contextlib.suppress(Unavailable):
                await self._review()
        for run, seconds in self.pauses.items():
            if seconds > STILL_SECONDS:
                self._outside.failures["still"].append(f"{run} stood still for {seconds:.0f} s")

    async def _review(self):
        watched = list(self._open)
        going = {
            run.id: run
            for status in ("running", "waiting")
            for run in await self._client.runs(status=status, limit=1000)
        }
        for run in watched:
            if run in going:
                if self._time(going[run]) < _GIVE_UP_SECONDS:
                    continue
            elif order_of(run) in self._repairing:
                # It has ended for now, and the repairer will be back within seconds.
                self._open[run].moved = time.monotonic()
                continue
            await self._review_ending(await self._client.run(run).show())

    def _time(self, run):
        """How long the run has been still for."""
        progress, now = self._open[run.id], time.monotonic()
        self.pauses[run.id] = max(self.pauses[run.id], now - progress.moved)
        if run.entries != progress.entries:
            progress.entries, progress.moved = run.entries, now
        return now - progress.moved

    async def _review_ending(self, run):
        still = self._time(run)
        debts = [f"{debt.tool}: {debt.undo}" for debt in run.debts]
        requests = [f"{request.tool}: {request.kind}" for request in run.requests]
        if run.status in ("running", "waiting") or debts or requests:
            if still < _GIVE_UP_SECONDS:
                return
            left = f"waits for {run.waiting_for}, debts {debts}, requests {requests}, refused {run.refused}"
            self._outside.failures["stuck"].append(f"{run.id} is {run.status} at entry {run.entries}: {left}")
        else:
            judge = self._books if run.id.startswith(order_app.FAMILIES) else self._outside
            judge.judge_ending(run.id, run.status, run.error, run.result)
            self.ended[f"{run.pipeline} {run.status}"] += 1
        del self._open[run.id]
