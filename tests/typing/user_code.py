"""Code as a user would write it, for type checkers to read. It is never run.

A line that ends in `# wrong` must be an error in both mypy and pyright. No other line may be.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, assert_type
from uuid import UUID

from pydantic import BaseModel, Field

from perdure import Agent, Call, Client, Constraint, Evidence, Pipeline, RunHandle, check, step, tool
from perdure.definitions import App, Check, Step, Tool
from perdure.testing import Harness


class Order(BaseModel):
    cents: int


class Receipt(BaseModel):
    reference: str


@tool(effect="pure")
def double(number: int) -> int:
    return number * 2


async def refund(call: Call, result: Receipt) -> None: ...


@tool(effect="once", approval=True, undo=refund)
async def pay(call: Call, vendor: str, *, cents: int = 0) -> Receipt:
    return Receipt(reference=call.key)


@step
def total(input: Order) -> int:
    return input.cents


@step
async def doubled(total: int) -> int:
    return total * 2


@step(effect="read", retries=1)
def label(total: int) -> str:
    return str(total)


@step(name="receipt")
async def write_receipt(label: str) -> Receipt:
    return Receipt(reference=label)


@check
def positive(total: int) -> bool:
    return total > 0


@check(roles=["finance"])
async def observed(total: int, evidence: Evidence) -> bool:
    return bool(evidence.observed(double))


async def functions_keep_their_signatures(call: Call, evidence: Evidence) -> None:
    assert_type(double(2), int)
    assert_type(double(number=2), int)
    assert_type(await pay(call, "acme", cents=5), Receipt)
    assert_type(total(Order(cents=1)), int)
    assert_type(await doubled(1), int)
    assert_type(label(1), str)
    assert_type(await write_receipt("a"), Receipt)
    assert_type(positive(1), bool)
    assert_type(await observed(1, evidence), bool)

    double("2")  # wrong
    double()  # wrong
    double(2, other=3)  # wrong
    await double(2)  # wrong
    await pay(call, "acme", 5)  # wrong
    total(1)  # wrong
    await doubled("1")  # wrong
    label("1")  # wrong
    await write_receipt(1)  # wrong
    positive("1")  # wrong
    await observed(1)  # wrong


as_function: Callable[[int], int] = double
as_other_function: Callable[[str], int] = double  # wrong
tool(effect="sometimes")  # wrong
step(retries="3")  # wrong
tool(refund)  # wrong


class Bank:
    shared = double

    @tool(effect="once")
    async def pay(self, cents: int) -> Receipt:
        return Receipt(reference=str(cents))

    @tool(effect="read")
    @classmethod
    def rate(cls, currency: str) -> float:
        return 1.0

    @tool(effect="pure")
    @staticmethod
    def fee(cents: int) -> int:
        return 1

    @step
    def balance(self, input: Order) -> int:
        return self.fee(input.cents)

    @check(timeout=5)
    def solvent(self, balance: int) -> bool:
        return balance > 0


async def methods_keep_their_signatures(bank: Bank) -> None:
    assert_type(await bank.pay(5), Receipt)
    assert_type(await Bank.pay(bank, 5), Receipt)
    assert_type(bank.rate("EUR"), float)
    assert_type(Bank.rate("EUR"), float)
    assert_type(bank.fee(5), int)
    assert_type(Bank.fee(5), int)
    assert_type(bank.shared(5), int)
    assert_type(bank.balance(Order(cents=1)), int)
    assert_type(bank.solvent(1), bool)

    await bank.pay("5")  # wrong
    bank.rate(5)  # wrong
    bank.fee("5")  # wrong
    bank.balance(5)  # wrong
    bank.solvent()  # wrong


TOOLS = [double, pay, Bank().pay]
clerk = Agent("clerk", tools=TOOLS, writes=Receipt)
Agent("payer", tools=[Bank().rate, partial(pay, vendor="acme")])
Constraint("Small payments only.", allows=positive, tools=[pay, label])
Agent("payer", tools=[refund])  # wrong
Agent("payer", tools=[total])  # wrong

orders = Pipeline("orders", input=Order, steps=[total, label, write_receipt], result_type=Receipt)
no_result_type = Pipeline("plain", input=Order, steps=[total, positive])
untyped = Pipeline("untyped", steps=[clerk])
batches = Pipeline("batches", input=list[Order], steps=[clerk], result_type=Receipt | None)
by_id = Pipeline("by-id", input=UUID, steps=[clerk])
optional = Pipeline("optional", input=Order | None, steps=[clerk])
limited = Pipeline("limited", input=Annotated[int, Field(gt=0)], steps=[clerk])
sized = Pipeline("sized", input=Literal["small", "large"], steps=[clerk])
Pipeline("instance", input=Order(cents=1), steps=[clerk])  # wrong

assert_type(orders, Pipeline[Order, Receipt])
assert_type(no_result_type, Pipeline[Order, Any])
assert_type(untyped, Pipeline[Any, Any])


async def runs_are_typed(client: Client, order: Order) -> None:
    run = await client.start(orders, order, id="order-1")
    assert_type(run, RunHandle[Receipt])
    assert_type(await run.result(), Receipt)
    assert_type(await (await run.fork("order-2")).result(), Receipt)
    assert_type(await client.run("order-1", orders).result(timeout=5), Receipt)
    assert_type(await (await client.start(batches, [order])).result(), Receipt | None)
    await client.start(optional, None)
    await client.start(optional, order)
    await client.start(limited, 5)
    await client.start(sized, "small")

    await client.start(orders, 5)  # wrong
    await client.start(orders, Receipt(reference="a"))  # wrong
    await client.start(orders, [order])  # wrong
    await client.start(no_result_type, "text")  # wrong
    await client.start(batches, order)  # wrong
    await client.start(limited, "5")  # wrong
    await client.start(sized, 5)  # wrong
    print((await run.result()).cents)  # wrong


async def an_input_may_be_its_json(client: Client) -> None:
    assert_type(await client.start(orders, {"cents": 5}), RunHandle[Receipt])
    await client.start(batches, [{"cents": 5}])
    await client.start(by_id, "8f14e45f-ceea-467f-a0e6-5a1c2f0b7d11")


async def what_is_not_declared_is_any(client: Client, either: Pipeline | str) -> None:
    assert_type(await (await client.start(no_result_type, Order(cents=1))).result(), Any)
    assert_type(await (await client.start(untyped, object())).result(), Any)
    assert_type(await (await client.start(untyped)).result(), Any)
    assert_type(await (await client.start("orders", 5)).result(), Any)
    assert_type(await (await client.start(either, 5)).result(), Any)
    assert_type(await client.run("order-1").result(), Any)


@dataclass
class Unparameterised:
    pipeline: Pipeline
    run: RunHandle
    tool: Tool
    step: Step
    check: Check


async def classes_need_no_parameters(client: Client) -> None:
    held = Unparameterised(orders, await client.start(orders, Order(cents=1)), double, total, positive)
    assert_type(await held.run.result(), Any)
    assert_type(held.tool("anything", at="all"), Any)
    await client.start(held.pipeline, "anything")

    pipelines = [orders, batches, limited]
    App(pipelines)
    for pipeline in pipelines:
        await client.start(pipeline, {"cents": 5})


async def the_harness_keeps_the_types(harness: Harness) -> None:
    async with harness.serve(orders, batches):
        client = await harness.connect()
        assert_type(await (await client.start(orders, Order(cents=1))).result(), Receipt)
        await client.start(orders, 5)  # wrong
