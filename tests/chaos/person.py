"""The operator who works through the inbox. They tell the judge what they decide, and never lie."""

import asyncio
import contextlib
import hashlib
import random
import time
from datetime import timedelta

from temporalio.service import RPCError

from perdure import Conflict, PerdureError, Unavailable
from tests.chaos import order_app, script
from tests.chaos.books import order_of
from tests.chaos.plan import LONGEST_FREEZE_SECONDS

_REJECTED_ORDERS = 0.1
_REJECTED_REPEATS = 0.5


class Person:
    def __init__(self, seed, client, temporal, outside, bank, tasks):
        self._chance = random.Random(seed)
        self._client, self._temporal, self._tasks = client, temporal, tasks
        self._outside, self._bank, self._books = outside, bank, bank.books
        self._seen = set()
        self._last_approval = {}

    async def attend(self):
        while True:
            await asyncio.sleep(0.3)
            with contextlib.suppress(Unavailable):
                for request in await self._client.inbox():
                    if request.id not in self._seen:
                        self._seen.add(request.id)
                        self._tasks.create_task(self._handle(request))

    async def _handle(self, request):
        kind, of_order = request.kind, request.run.startswith(order_app.FAMILIES)
        self._outside.counts[f"{'consent' if request.repeats else kind}_requests"] += 1
        if request.tool == "HTTP POST" and kind in ("approval", "in_doubt"):
            await self._answer_for_guest(request)
        elif kind == "approval":
            await self._repeat_old_approval(request.run)
            await (self._rule_on_order(request) if of_order else self._rule(request))
        elif kind == "in_doubt":
            await self._settle_doubt(request, request.key if of_order else _effect_name(request))
        elif kind == "undo_failed":
            await self._see_to_refund(request)
        else:
            # Nobody here lies, so nothing should conflict. Approving lets the run be judged to its end.
            self._outside.failures["unexpected"].append(f"{request.run} raised {kind}: {request.why}")
            await self._say(self._client.approve, request)

    async def _rule(self, request):
        what, prices, price = _effect_name(request), self._outside.prices, f"{request.run}/price"
        if what.endswith(script.REFUSED) or (request.repeats and await self._look_up(what)):
            await self._say(self._client.reject, request)
            return
        if what.endswith(script.STALE) and prices[price] == prices.default_factory():
            # This approval rests on the old price, so the judge is not told of it.
            prices[price] += 1
            self._outside.counts["stale_approvals"] += 1
        else:
            self._outside.approved.add(what)
        await self._approve(request)

    async def _rule_on_order(self, request):
        order = order_of(request.run)
        if self._chance.random() < (_REJECTED_REPEATS if request.repeats else _REJECTED_ORDERS):
            self._books.rejected.add(request.run)
            await self._say(self._client.reject, request)
            return
        if request.repeats:
            self._books.consents[order, request.step] += 1
        else:
            shown = [request.partitions[name]["value"] for name in order_app.PAYMENTS]
            self._books.approved.add((order, *shown))
        await self._approve(request)

    async def _settle_doubt(self, request, reference):
        undoing = request.tool.startswith("undo ")
        if receipt := await self._look_up(reference):
            await self._say(self._client.resolve, request, happened=None if undoing else receipt)
        else:
            await self._say(self._client.resolve, request, retry=True)

    async def _see_to_refund(self, request):
        payment = self._books.entries[self._bank.declined[request.key]]
        way = self._chance.choice(["tried_again", "tried_again", "made_by_hand", "written_off"])
        self._outside.counts[f"refunds_{way}"] += 1
        if way == "tried_again":
            await self._say(self._client.resolve, request, retry=True)
        elif way == "made_by_hand":
            self._books.refund(request.run, payment.receipt, time.time())
            await self._say(self._client.resolve, request, happened=None)
        else:
            payment.written_off = True
            await self._say(self._client.reject, request)

    async def _answer_for_guest(self, request):
        """A guest asks to repeat a request, which is refused, or one is in doubt."""
        self._outside.counts[f"guests_{request.kind}_requests"] += 1
        if request.kind == "in_doubt":
            bodies = [f"{request.run}/{label}" for label in script.POSTS]
            sent = {hashlib.sha256(body.encode()).hexdigest(): body for body in bodies}
            what, arrivals = sent[request.arguments["body_sha256"]], self._outside.arrivals
            if not arrivals.receipt(what):
                # The shop can't turn a guest's request away, so a frozen proxy is waited out.
                await asyncio.sleep(LONGEST_FREEZE_SECONDS + 1)
            if receipt := arrivals.receipt(what):
                await self._say(self._client.resolve, request, happened=receipt)
                return
        await self._say(self._client.reject, request)

    async def _look_up(self, reference):
        return await self._outside.arrivals.look_up(None, reference)

    async def _approve(self, request):
        await self._say(self._client.approve, request)
        self._last_approval[request.run] = request.id

    async def _repeat_old_approval(self, run):
        """Now and then a double click arrives late, while the next request waits."""
        if run not in self._last_approval or self._chance.random() > 0.25:
            return
        with contextlib.suppress(RPCError):
            body = {"id": self._last_approval[run]}
            await self._temporal.get_workflow_handle(run).signal(
                "approve", body, rpc_timeout=timedelta(seconds=5)
            )
            self._outside.counts["repeated_approvals"] += 1
            await asyncio.sleep(0.5)

    async def _say(self, decide, request, **said):
        """A decision that was accepted is never sent again, so a lost one shows as a run that is still."""
        while True:
            try:
                await decide(request.id, by="chaos", wait=0, **said)
            except Unavailable:
                await asyncio.sleep(0.5)
                continue
            except Conflict:
                pass
            except PerdureError as error:
                self._outside.failures["unexpected"].append(f"{request.run} refused {said}: {error!r}")
            return


def _effect_name(request):
    named = request.arguments.get("what") if isinstance(request.arguments, dict) else None
    return named or f"{request.run}/{request.step}"
