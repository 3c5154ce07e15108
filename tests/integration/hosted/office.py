"""A clerk's tools, and the script in which it looks a price up and pays it."""

from perdure import Call, Hosted, Pipeline, tool
from perdure.testing import reply
from tests.frameworks import agent_of
from tests.sandboxing import turns

PAYS = turns(reply.call("lookup", item="desk"), reply.call("pay", vendor="acme", cents=500))


class Office:
    def __init__(self, record=None):
        self.price = 500
        self.lookups = 0
        self.log = []
        self.keys = []
        self.record = record or self.log.append

    async def lookup(self, item: str) -> dict:
        self.lookups += 1
        return {"item": item, "cents": self.price}

    def pay(self, vendor: str, cents: int) -> str:
        self.keys.append(Call.current().key)
        self.record(["pay", vendor, cents])
        return f"paid {cents}"

    def refund(self, cents: int, result: str) -> None:
        self.record(["refund", cents, result])

    def hosted(self, framework, agent=None, pay=None, **options):
        tools = {"lookup": tool(effect="read")} | ({"pay": tool(effect="once", **pay)} if pay else {})
        return Hosted("clerk", agent or agent_of(framework, self.lookup, self.pay), tools=tools, **options)

    def pipeline(self, framework, **pay):
        return Pipeline("office", steps=[self.hosted(framework, pay=pay)])
