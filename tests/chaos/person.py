"""The operator, who works through the inbox."""

import asyncio
import contextlib
import random
from datetime import timedelta

from temporalio.service import RPCError

from perdure import Conflict, Unavailable
from tests.chaos import script


class Person:
    def __init__(self, seed, client, temporal, outside, tasks):
        self._chance = random.Random(seed)
        self._client, self._temporal, self._outside, self._tasks = client, temporal, outside, tasks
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
        self._outside.counts[f"{request.kind}_requests"] += 1
        named = request.arguments.get("what") if isinstance(request.arguments, dict) else None
        what = named or f"{request.run}/{request.step}"
        if request.tool == "HTTP POST":
            # A guest asks to repeat a request, or one is in doubt. Nothing waits for the answer.
            self._outside.counts[f"guests_{request.kind}_requests"] += 1
            await self._say(self._client.reject, request)
        elif request.kind == "approval":
            await self._repeat_old_approval(request.run)
            await self._rule(request, what)
        elif request.kind == "in_doubt":
            receipt = await self._outside.look_up(None, what)
            said = {"happened": receipt} if receipt else {"retry": True}
            await self._say(self._client.resolve, request, **said)
        else:
            # Nobody here lies, so nothing should conflict. Approving lets the run be judged to its end.
            self._outside.failures["unexpected"].append(f"{what} raised {request.kind}: {request.why}")
            await self._say(self._client.approve, request)

    async def _rule(self, request, what):
        prices, price = self._outside.prices, f"{request.run}/price"
        if what.endswith(script.REFUSED):
            await self._say(self._client.reject, request)
            return
        if what.endswith(script.STALE) and prices[price] == prices.default_factory():
            # This approval rests on the old price, so the judge is not told of it.
            prices[price] += 1
            self._outside.counts["stale_approvals"] += 1
        else:
            self._outside.approved.add(what)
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
        """A decision that was accepted is never sent again, so a lost one shows as a stuck run."""
        while True:
            try:
                await decide(request.id, by="chaos", wait=0, **said)
            except Unavailable:
                await asyncio.sleep(0.5)
                continue
            except Conflict:
                pass
            return
