"""The outside service for orders. It takes payments, refunds and shipments, and calls runs back."""

import asyncio
import contextlib
import random
import secrets
import time
from collections import defaultdict

from perdure import PerdureError, Unavailable
from tests.chaos.arrivals import STOPPED, Sender
from tests.chaos.books import Books, order_of
from tests.chaos.plan import IN_SERVICE

_DECLINED_REFUNDS = 0.15
_LONGEST_CALLBACK_SECONDS = 4


class Bank:
    def __init__(self, seed, client, outside, tasks):
        self.books = Books(outside.failures)
        # For each refund that was declined, by its reference, the payment's receipt.
        self.declined = {}
        self.callbacks = []
        self._called = defaultdict(asyncio.Event)
        self._chance = random.Random(seed)
        self._client, self._outside, self._tasks = client, outside, tasks
        self._arrivals, self._counts = outside.arrivals, outside.counts

    async def next_call(self, order, seconds):
        """Returns as the order's next call arrives, before it is answered, or when the time is up."""
        self._called[order].clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._called[order].wait(), seconds)

    async def pay(self, pid, run, reference, sender, step, keyed=False, later=False):
        sender = Sender(**sender)
        if answer := self._turn_away(reference, sender, keyed):
            return answer
        receipt = self._enter(run, step, reference, sender)
        if later:
            self._call_back(run, reference, receipt)
        return await self._answer(pid, run, step, sender, receipt)

    async def dispatch(self, pid, run, reference, sender, paid):
        sender = Sender(**sender)
        if answer := self._turn_away(reference, sender, keyed=False):
            return answer
        self.books.check_shipment(run, paid, sender)
        return await self._answer(
            pid, run, "dispatch", sender, self._enter(run, "dispatch", reference, sender)
        )

    async def refund(self, pid, run, reference, sender, receipt, keyed=False, later=False):
        sender = Sender(**sender)
        if answer := self._turn_away(reference, sender, keyed):
            return answer
        if receipt not in self.books.entries:
            self._outside.failures["wrong_result"].append(f"{run} refunded {receipt!r}, which is no payment")
            return {"receipt": None}
        if self._chance.random() < _DECLINED_REFUNDS:
            self._counts["refunds_declined"] += 1
            self.declined[reference] = receipt
            self._arrivals.stop(reference)
            return {"declined": f"The refund of {receipt} was declined."}
        self._counts["refunds"] += 1
        self.books.refund(run, receipt, time.time())
        self._arrivals.note(reference, f"refund of {receipt}")
        if later:
            self._call_back(run, reference, None)
        return await self._answer(pid, run, f"undo {self.books.entries[receipt].step}", sender, None)

    def _turn_away(self, reference, sender, keyed):
        if keyed and (receipt := self._arrivals.receipt(reference)):
            self._counts["repeats_stopped_by_key"] += 1
            return {"receipt": receipt}
        return STOPPED if self._arrivals.too_late(reference, sender) else None

    def _enter(self, run, step, reference, sender):
        receipt = f"receipt-{secrets.token_hex(6)}"
        self._counts["effects"] += 1
        self.books.enter(run, step, receipt, reference, sender)
        self._arrivals.note(reference, receipt)
        return receipt

    async def _answer(self, pid, run, tool, sender, receipt):
        self._called[order_of(run)].set()
        await self._arrivals.linger(pid, IN_SERVICE, tool, run, sender.local)
        return {"receipt": receipt}

    def _call_back(self, run, key, value):
        """One in four comes at once, before the call has returned. One in five comes twice."""
        for _ in range(self._chance.choice([1, 1, 1, 1, 2])):
            delay = self._chance.choice([0, 1, 1, 1]) * self._chance.uniform(0, _LONGEST_CALLBACK_SECONDS)
            self.callbacks.append(self._tasks.create_task(self._deliver(run, key, value, delay)))

    async def _deliver(self, run, key, value, delay):
        """A callback that was accepted is never sent again, so a lost one shows as a run that is still."""
        await asyncio.sleep(delay)
        while True:
            try:
                await self._client.run(run).send(key, value, id=key, wait=0)
                self._counts["callbacks"] += 1
            except Unavailable:
                await asyncio.sleep(0.5)
                continue
            except PerdureError as error:
                self._outside.failures["unexpected"].append(f"{run} refused a callback: {error!r}")
            return
