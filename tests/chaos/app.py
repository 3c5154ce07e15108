"""The pipelines with agents. Each effect has a name, `RUN/LABEL`, by which the outside service counts it."""

import os

from perdure import Agent, Allow, Approval, Call, Parallel, Pipeline, Sandbox, check, step, tool
from tests.chaos import calls, script, wire


async def _send(what, key=None):
    return await calls.send("effect", what=what, key=key)


def _send_blocking(what, key=None):
    return calls.send_blocking("effect", what=what, key=key)


async def look_up(what):
    return await calls.look_up(what)


async def _look_up_notice(input):
    return await look_up(f"{input}/notify")


@tool(effect="read")
async def price(what: str) -> int:
    return await wire.ask_async("price", what=what)


@tool(effect="idempotent")
async def reserve(call: Call, what: str) -> str:
    return await _send(what, call.key)


@tool(effect="idempotent", approval=True)
def charge(call: Call, what: str) -> str:
    return _send_blocking(what, call.key)


@tool(effect="once")
def email(what: str) -> str:
    return _send_blocking(what)


@tool(effect="once", reconcile=look_up)
async def ship(what: str) -> str:
    return await _send(what)


@tool(effect="once", approval=True)
async def transfer(what: str) -> str:
    return await _send(what)


@check
def answered(buyer) -> bool:
    return bool(buyer)


@step(effect="idempotent", approval=True)
async def book(call: Call, input: str) -> str:
    return await _send(f"{input}/book", call.key)


@step(effect="once", reconcile=_look_up_notice)
def notify(input: str) -> str:
    return _send_blocking(f"{input}/notify")


@step(effect="once")
async def archive(input: str) -> str:
    return await _send(f"{input}/archive")


@step
def summary(buyer, book, notify, archive):
    return {"results": buyer["results"] | {"book": book, "notify": notify, "archive": archive}}


EFFECTS = {each.name for each in (reserve, charge, email, ship, transfer, book, notify, archive)}


_BUYER = Agent("buyer", writes=dict, tools=[price, reserve, charge, email, ship, transfer])


def purchase(name, buyer, local=False):
    sign_off = Approval("sign_off", over=["buyer"])
    steps = [buyer, answered, sign_off, Parallel(book, [notify, archive]), summary]
    return Pipeline(name, steps=steps, local_activities=local)


def _workshop(name, local):
    # The harness itself reads this module before there is a shop.
    sandbox = Sandbox(allow=[Allow(os.environ.get(script.SHOP, "localhost"), methods=["POST"])])
    builder = Agent("builder", writes=dict, tools=[charge], sandbox=sandbox)
    return Pipeline(name, steps=[builder], local_activities=local)


PIPELINES = [
    purchase("purchase", _BUYER),
    purchase("purchase_local", _BUYER, local=True),
    _workshop("workshop", local=False),
    _workshop("workshop_local", local=True),
]
