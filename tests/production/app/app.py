"""Orders for the drills and the sizing. It uses only what release 0.1.0 had. The bank is a folder."""

import base64
import os
from pathlib import Path

from perdure import Agent, Call, Pipeline, Sandbox, ToolError, tool


def _book(call: Call) -> Path:
    return Path(os.environ["BANK"], call.run)


def was_paid(call: Call) -> str:
    if not (_book(call).exists() and f"pay {call.key}" in _book(call).read_text()):
        raise ToolError("The bank has no such payment.")
    return "paid"


@tool(effect="once", approval=True, reconcile=was_paid)
def pay(call: Call, cents: int) -> str:
    """Pay for the order."""
    with _book(call).open("a") as book:
        book.write(f"pay {call.key} {cents} {len(call.secret('bank'))}\n")
    return "paid"


@tool(effect="idempotent")
def ship(call: Call) -> str:
    """Ship the order."""
    with _book(call).open("a") as book:
        book.write(f"ship {call.key}\n")
    return "shipped"


@tool(effect="idempotent")
async def file_record(n: int) -> str:
    """File a record."""
    return base64.b85encode(os.urandom(1638)).decode()


def clerk(**options):
    return [Agent("clerk", tools=[pay, ship, file_record], **options)]


ordinary = Pipeline("ordinary", steps=clerk())
local = Pipeline("local", steps=clerk(), local_activities=True)
sandboxed = Pipeline("sandboxed", steps=clerk(sandbox=Sandbox()))
