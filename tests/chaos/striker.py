"""Carries a plan of faults out, and keeps the record of those that struck."""

import asyncio
import random
import sys
import time
from dataclasses import dataclass, replace

from tests.chaos import app, order_app
from tests.chaos.plan import ANY_TIME, IN_GUEST_CALL

_EFFECTS = app.EFFECTS | order_app.EFFECTS
# These points are reached by reads and pure steps too, where there is little to go wrong.
_AROUND_A_CALL = ("before_intent", "after_intent", "after_call", "after_completion")
# Faults come in bursts. Work that was lost is handed out again after 5 s, so under faults that never
# let up, a run's progress would be a matter of luck. The calm is just long enough for one more try.
_BURST_SECONDS, _CALM_SECONDS = 17, 8
# However many faults are due, they strike at least this far apart.
_SPACING_SECONDS = 0.2
# Faults keep pace with the runs. On a slow machine they would otherwise strike a stack that does nothing.
_POINTS_FOR_EACH_FAULT = 3
_MOST_DUE = 40
# A fault whose point nobody reaches in this time strikes anyway, and is counted as `any_time`.
_PATIENCE_SECONDS = 75
_HOPELESS_SECONDS = 400


@dataclass(frozen=True)
class Strike:
    at: float
    target: str
    kind: str
    point: str
    process: str
    seconds: float
    run: str | None = None
    call: str | None = None
    local: bool | None = None


class Striker:
    def __init__(self, seed, crew, servers, tasks):
        self.strikes = []
        self._chance = random.Random(seed)
        self._crew, self._servers, self._tasks = crew, servers, tasks
        self._under_way = lambda: False
        self._points = 0
        self._began = time.monotonic()
        self.called_off = False
        self._due = []
        self._recoveries = []

    async def carry_out(self, faults, under_way):
        """Returns once every fault has struck and every process is back. Faults wait for `under_way()`."""
        self._under_way, self._began = under_way, time.monotonic()
        for fault in faults:
            if self.called_off:
                break
            wanted, deadline = self._points + _POINTS_FOR_EACH_FAULT, time.monotonic() + _PATIENCE_SECONDS
            await self._watch(fault.gap)
            while (self._points < wanted and time.monotonic() < deadline) or len(self._due) >= _MOST_DUE:
                if self.called_off:
                    break
                await self._watch(0.1)
            self._due.append((time.monotonic(), fault))
        while self._due and not self.called_off:
            await self._watch(0.1)
        self._due = []
        await asyncio.gather(*self._recoveries)

    async def _watch(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.05))
            overdue = time.monotonic() - _PATIENCE_SECONDS
            self._due = [(at, replace(f, point=ANY_TIME) if at < overdue else f) for at, f in self._due]
            self._strike_first(ANY_TIME)
            if any(at < time.monotonic() - _HOPELESS_SECONDS for at, _ in self._due):
                raise RuntimeError("A fault has found no live process to strike for minutes. See the logs.")

    async def reach(self, pid, point, name, run, local):
        """A call stands at this point until we return."""
        self._points += 1
        worker = self._crew.by_pid(pid)
        if point in _AROUND_A_CALL and name not in _EFFECTS:
            return
        if point == "after_command" and name != "shell":
            return
        if point == IN_GUEST_CALL or (worker and worker.live):
            self._strike_first(point, worker, run=run, call=name, local=local)

    def _strike_first(self, point, standing=None, **where):
        recent = self.strikes and time.time() - self.strikes[-1].at < _SPACING_SECONDS
        if recent or not self._under_way():
            return
        burst_left = _BURST_SECONDS - (time.monotonic() - self._began) % (_BURST_SECONDS + _CALM_SECONDS)
        for entry in self._due:
            fault = entry[1]
            if (
                fault.point == point
                and fault.seconds < burst_left
                and (victim := self._victim(fault, standing))
            ):
                self._due.remove(entry)
                victim.hit(fault.kind)
                self.strikes.append(
                    Strike(time.time(), fault.target, fault.kind, point, victim.name, fault.seconds, **where)
                )
                self._recoveries.append(self._tasks.create_task(self._recover(victim, fault)))
                if len(self.strikes) % 100 == 0:
                    print(f"{len(self.strikes)} faults have struck.", file=sys.stderr)
                return

    def _victim(self, fault, standing):
        live = [
            each for each in (*self._crew.workers, *self._servers) if each.role == fault.target and each.live
        ]
        if fault.target not in ("agent", "vm"):
            return live[0] if live else None
        # Somebody must be there to supersede a frozen worker.
        if len(live) < (2 if fault.kind == "freeze" else 1):
            return None
        if standing:
            return standing if standing in live else None
        return self._chance.choice(live)

    async def _recover(self, victim, fault):
        await asyncio.sleep(fault.seconds)
        await victim.recover(fault.kind)
