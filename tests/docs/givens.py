"""What a page's examples take for granted: the reader's own models, tools and agents.

A function named after a page gives the names that its blocks start with.
"""

from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import create_autospec

from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.worker import Worker

import perdure
from perdure import Agent, Pipeline, tool
from perdure.client.temporal import connect_temporal
from perdure.testing import reply

PUBLIC = {name: getattr(perdure, name) for name in perdure.__all__}


class Record(BaseModel):
    text: str


@tool(effect="read")
def search(query: str) -> str:
    """Search."""


@tool(effect="idempotent")
def pay(cents: int) -> str:
    """Pay."""


@workflow.defn(sandboxed=False)
class Fulfil:
    @workflow.run
    async def run(self) -> None: ...


@activity.defn
async def reserve() -> None: ...


async def board(harness):
    return PUBLIC | {"search": search}


async def context(harness):
    def abridged(_ellipsis, **shown):
        return Pipeline("shop", steps=[Agent("quote", tools=[pay]), Agent("mailer")], **shown)

    return PUBLIC | {"pay": pay, "Pipeline": abridged}


async def hosted(harness):
    harness.model.script = [
        reply.call("find_order", order="A-17"),
        reply.call("refund", order="A-17", cents=4900),
        "I refunded A-17.",
    ]
    return {}


async def mcp(harness):
    # Consent needs a browser and an OAuth server. This checks the methods' names and arguments.
    return {
        "client": create_autospec(perdure.Client, instance=True),
        "url": "https://crm.example.com/mcp",
        "browser_session_id": "session",
        "request": SimpleNamespace(url="https://app.example.com/"),
    }


async def residents(harness):
    harness.model.script = ["Noted."]
    return {}


async def temporal_workers(harness):
    return {
        "client": await connect_temporal(harness.settings),
        "Worker": Worker,
        "workflow": workflow,
        "Fulfil": Fulfil,
        "reserve": reserve,
        "lifespan": None,
        **{name: Pipeline(name, steps=[Agent("clerk")]) for name in ("procurement", "contract")},
        **dict.fromkeys(("Order", "Receipt"), Record),
    }


async def tenants(harness):
    return PUBLIC | {"perdure": perdure, "token": "a-bank-token", "Receipt": Record}


async def topologies(harness):
    names = ("writer", "critic", "searcher", "analyst", "triage", "billing")
    agents = {name: Agent(name, instructions=name) for name in names}
    return PUBLIC | agents | dict.fromkeys(("Review", "Film", "Refund"), Record) | {"timedelta": timedelta}
