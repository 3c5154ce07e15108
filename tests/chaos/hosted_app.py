"""The purchase, with its buyer written in each other framework. Only workers import this."""

from perdure import Call, Hosted, tool
from tests.chaos import app
from tests.frameworks import FRAMEWORKS, agent_of


async def reserve(what: str) -> str:
    return await app.reserve(Call.current(), what)


def charge(what: str) -> str:
    return app.charge(Call.current(), what)


_FUNCTIONS = [
    reserve,
    charge,
    *(each.function.target for each in (app.price, app.email, app.ship, app.transfer)),
]
# `email` is left unlisted, and `transfer` has the framework's own mark.
_TOOLS = {
    "price": tool(effect="read"),
    "reserve": tool(effect="idempotent"),
    "charge": tool(effect="idempotent", approval=True),
    "ship": tool(effect="once", reconcile=app.look_up),
}

PIPELINES = [
    app.purchase(
        f"hosted_{framework}",
        Hosted("buyer", agent_of(framework, *_FUNCTIONS, marked=["transfer"]), writes=dict, tools=_TOOLS),
    )
    for framework in FRAMEWORKS
]
