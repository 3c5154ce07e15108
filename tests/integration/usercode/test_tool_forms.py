"""Tools and steps as people write them: methods, partials, callable objects and decorated functions."""

from __future__ import annotations

import functools

import pytest

from perdure import Agent, Call, Constraint, DefinitionError, Pipeline, check, step, tool
from perdure.testing import reply
from tests.waiting import has_status, open_request


async def calling(harness, client, model, tools, *calls, **options):
    """The tools as the model is offered them, and what each call gave."""
    model.script = [*calls, "done"]
    async with harness.serve(Pipeline("p", steps=[Agent("a", tools=tools)], **options)):
        await (await client.start("p")).result(60)
    offered = {each["function"]["name"]: each["function"] for each in model.requests[0].body["tools"]}
    return offered, [request.results[0] for request in model.requests[1:]]


def transfer(call: Call, account: str, cents: int, **notes: str) -> str:
    """Move money."""
    return f"{cents!r} from {account} {sorted(notes)} {bool(call.key)}"


@pytest.mark.parametrize("form", ["keyword", "of a tool", "nested"])
async def test_a_model_neither_sees_nor_sets_what_a_partial_binds(harness, client, model, form):
    petty = {
        "keyword": lambda: tool(effect="once")(functools.partial(transfer, account="petty-cash")),
        "of a tool": lambda: functools.partial(tool(effect="once")(transfer), account="petty-cash"),
        "nested": lambda: tool(effect="once")(
            functools.partial(logged(functools.partial(transfer, account="petty-cash")))
        ),
    }[form]()
    rule = Constraint("Keep it small.", allows=lambda account, cents: account == "petty-cash" and cents < 10)
    calls = [{"cents": "5"}, {"cents": 5, "account": "treasury"}, {"cents": 5, "call": "x"}, {"cents": 50}]
    offered, results = await calling(
        harness,
        client,
        model,
        [petty],
        *(reply.call("transfer", **each) for each in calls),
        constraints=[rule],
    )
    assert offered["transfer"]["description"] == "Move money."
    assert offered["transfer"]["parameters"]["properties"] == {"cents": {"type": "integer"}}
    assert results[0] == "5 from petty-cash [] True"
    assert [each[:7] for each in results[1:]] == ["Not run"] * 3


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        return function(*arguments, **options)

    return wrapper


class Converter:
    """Convert an amount."""

    rate = 2

    async def __call__(self, call: Call, cents: int) -> int:
        return cents * self.rate * bool(call.key)


async def test_callable_objects_and_decorated_functions_keep_their_types(harness, client, model):
    @logged
    async def double(cents: int) -> int:
        """Double it."""
        return cents * 2

    @functools.lru_cache
    def cached(cents: int) -> int:
        return cents * 2

    def scaled(by: int, cents: int) -> int:
        return cents * by

    targets = [Converter(), double, cached, functools.partial(scaled, 2)]
    names = ["Converter", "double", "cached", "scaled"]
    calls = [reply.call(name, cents="5") for name in names]
    offered, results = await calling(harness, client, model, list(map(tool(effect="pure"), targets)), *calls)
    assert results == ["10"] * 4
    assert [offered[name]["parameters"]["properties"] for name in names] == [
        {"cents": {"type": "integer"}}
    ] * 4
    assert [offered[name]["description"] for name in names] == ["Convert an amount.", "Double it.", "", ""]


def bank_class():
    class Bank:
        def __init__(self, limit):
            self.limit, self.log = limit, []

        def is_large(self, cents: int) -> bool:
            return cents > self.limit

        async def refund(self, result: str) -> None:
            self.log.append(f"refund {result}")

        @tool(effect="once", approval=is_large, undo=refund)
        async def pay(self, call: Call, cents: int) -> str:
            """Pay."""
            self.log.append(cents)
            return "P1"

        @step(effect="read")
        def ceiling(self) -> int:
            return self.limit

        @check
        def unchanged(self, ceiling: int) -> bool:
            return ceiling == self.limit

        @tool(effect="pure")
        @classmethod
        def title(cls) -> str:
            return cls.__name__

        @tool(effect="pure")
        @staticmethod
        def fee(cents: int) -> int:
            return cents // 10

    return Bank


async def test_methods_are_tools_steps_and_hooks_of_their_own_instance(harness, client, model):
    kind = bank_class()
    bank, other = kind(limit=10), kind(limit=1000)
    rule = Constraint("No odd sums.", allows=lambda cents: cents % 2 == 0, tools=[bank.pay])
    agent = Agent("a", tools=[bank.pay, bank.title, kind.fee])
    model.script = [
        reply.call("pay", cents=3),
        reply.call("pay", cents=50),
        reply.calls(reply.ToolCall("title"), reply.ToolCall("fee", {"cents": 50})),
        lambda request: " ".join(request.results),
    ]
    async with harness.serve(Pipeline("p", steps=[bank.ceiling, bank.unchanged, agent], constraints=[rule])):
        run = await client.start("p")
        request = await open_request(run)
        assert request.arguments == {"cents": 50}
        await client.approve(request.id)
        assert await run.result(60) == "Bank 5"
        await run.cancel(undo=True)
        await has_status(run, "cancelled")
    assert (bank.log, other.log) == ([50, "refund P1"], [])
    assert (await other.pay(Call("key"), 7), other.log) == ("P1", [7])


def test_a_method_with_no_instance_is_refused():
    kind = bank_class()
    with pytest.raises(DefinitionError, match="instance"):
        Agent("a", tools=[kind.pay])
    with pytest.raises(DefinitionError, match="instance"):
        Pipeline("p", steps=[kind.ceiling])
