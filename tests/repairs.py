"""A bank for tests of undo and repair, and polling for what they wait on."""

import threading

from perdure import Call, ToolError, step
from perdure.testing import eventually


class Bank:
    """Its steps note what they did in `log`. A test holds one back by clearing its `open` event."""

    def __init__(self):
        self.log = []
        self.keys = {}
        self.refusals = 0
        self.open = {name: threading.Event() for name in ("pay", "refund", "ship")}
        self.began = {name: threading.Event() for name in self.open}
        for gate in self.open.values():
            gate.set()

    def do(self, name, call):
        self.keys[name] = call.key
        self.began[name].set()
        assert self.open[name].wait(120)
        self.log.append(name)

    def refund(self, call: Call) -> None:
        if self.refusals:
            self.refusals -= 1
            raise ToolError("The account is frozen.")
        self.do("refund", call)

    def pay(self, **options):
        def pay(call: Call) -> str:
            self.do("pay", call)
            return "receipt"

        return step(**{"effect": "once", "undo": self.refund} | options)(pay)

    def ship(self, **options):
        def ship(call: Call) -> str:
            self.do("ship", call)
            return "shipped"

        return step(effect="once", **options)(ship)

    async def has_done(self, *names):
        def same():
            assert self.log == list(names)
            return True

        await eventually(same, timeout=40)


async def request_of(run, kind, *other_than):
    """The run's open request of this kind, whatever the run's status."""
    known = {request.id for request in other_than}

    async def found():
        return next((r for r in (await run.show()).requests if r.kind == kind and r.id not in known), None)

    return await eventually(found, timeout=40)


async def undone_as(run, *labels):
    async def same():
        assert [effect.undo for effect in await run.effects()] == list(labels)
        return True

    await eventually(same, timeout=40)


async def ended(run):
    async def over():
        shown = await run.show()
        return None if shown.status in ("running", "waiting") else shown

    return await eventually(over, timeout=40)


async def audited(client, *runs):
    for run in runs:
        assert (await client.audit(run.id)).faults == []
