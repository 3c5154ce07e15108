"""The operator who cancels, rolls back and forks runs, at awkward moments and in quick pairs."""

import asyncio
import random
import time
from collections import Counter

from perdure import Conflict, InvalidInput, NotFound, PerdureError, Unavailable
from tests.chaos.books import Repair
from tests.chaos.order_app import STEPS

# The first orders each begin with one of these, in turn, so that a short campaign has them all.
_DECK = [
    (2, "cancel", True),
    (5, "rollback", True),
    (3, "fork", False),
    (4, "rollback", False),
    (2, "cancel", False),
]
_REPAIRS_OF_AN_ORDER = (2, 6)
_QUICK_PAIRS = 0.35
# How long to wait for a call to come. A run that has ended makes none, and is repaired all the same.
_FIRST_CALL_SECONDS, _NEXT_CALL_SECONDS = 60, 6


class Repairer:
    def __init__(self, seed, client, outside, bank):
        # The repairs that were accepted, by kind.
        self.done = Counter()
        self._seed = seed
        self._openings = iter(_DECK)
        self._client, self._outside, self._bank = client, outside, bank

    async def repair_order(self, order, on_fork):
        chance = random.Random(f"{self._seed} {order}")
        cards = chance.choices(_DECK, [card[0] for card in _DECK], k=chance.randint(*_REPAIRS_OF_AN_ORDER))
        cards[0] = next(self._openings, cards[0])
        runs, run = [order], order
        await self._bank.next_call(order, _FIRST_CALL_SECONDS)
        for _ in range(chance.randint(0, 3)):
            await self._bank.next_call(order, _FIRST_CALL_SECONDS)
        for number, (_, action, undo) in enumerate(cards):
            if number and chance.random() < _QUICK_PAIRS:
                self._outside.counts["repairs_in_quick_pairs"] += 1
            elif number:
                run = chance.choice(runs)
                for _ in range(chance.randint(1, 3)):
                    await self._bank.next_call(order, _NEXT_CALL_SECONDS)
            await asyncio.sleep(chance.choice([0, 0, 0.3, 1.5]) * chance.random())
            # A step that the run has not reached is refused, and so is one after an effect that was undone.
            cuts = [None] if action == "cancel" else STEPS[chance.randrange(len(STEPS)) :: -1]
            fork = f"{order}.{len(runs)}"
            for to in cuts:
                if await self._insist(run, action, undo, to, fork):
                    self.done[action + "_with_undo" * undo] += 1
                    break
            if action == "fork" and await self._exists(fork):
                runs.append(fork)
                on_fork(fork)

    async def repair_workshop(self, run):
        """One repair, about when the guest sends a request."""
        chance = random.Random(f"{self._seed} {run}")
        await self._outside.guest_call(run, _FIRST_CALL_SECONDS)
        await asyncio.sleep(chance.choice([0, 2, 8]) * chance.random())
        action, undo = chance.choice(["cancel", "rollback", "rollback"]), chance.random() < 0.5
        to = None
        if action == "rollback":
            checkpoints = await _answered(self._client.run(run).checkpoints)
            to = chance.choice([each.seq for each in checkpoints] or [0])
        self._outside.repaired[run] = action
        if await self._insist(run, action, undo, to):
            self.done[f"{action}_of_a_vm_run"] += 1

    async def _insist(self, run, action, undo, to, fork=None):
        """Whether it was accepted. A try that got no answer stays in the books, as one that may have been."""
        handle, repairs = self._client.run(run), self._bank.books.repairs[run]
        met_outage = False
        while True:
            repairs.append(repair := Repair(run, action, undo, to, time.time()))
            try:
                if action == "cancel":
                    await handle.cancel(undo=undo, by="chaos")
                elif action == "rollback":
                    await handle.rollback(to, undo=undo, by="chaos")
                else:
                    await handle.fork(fork, at=to, effects=True, by="chaos")
            except Unavailable:
                self._outside.counts["repairs_that_met_an_outage"] += not met_outage
                met_outage = True
                await asyncio.sleep(0.5)
                continue
            except PerdureError as error:
                if not isinstance(error, Conflict | NotFound | InvalidInput):
                    self._outside.failures["unexpected"].append(f"{run} met {error!r} at a {action}")
                repairs.pop()
                return False
            repair.accepted = time.time()
            return True

    async def _exists(self, run):
        try:
            await _answered(self._client.run(run).effects)
        except NotFound:
            return False
        return True


async def _answered(ask):
    while True:
        try:
            return await ask()
        except Unavailable:
            await asyncio.sleep(0.5)
