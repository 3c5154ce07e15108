"""Plays the model when none is configured."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

from perdure.examples.procurement.bank import Bank, open_bank
from perdure.examples.scripted import scripted_unless_configured
from perdure.settings import Settings
from perdure.testing import ModelRequest, reply
from perdure.testing.reply import Reply
from perdure.workers.devstack.claims import LOOPBACK, free_port

# The frameworks take a model's address when the app is loaded, which is before the script is served.
_PORT = free_port()
_CONFIGURED = Settings.load().model
MODEL = _CONFIGURED or "scripted"
SERVER: dict[str, Any] = (
    {} if _CONFIGURED else {"base_url": f"http://{LOOPBACK}:{_PORT}/v1", "api_key": "none"}
)


def desk(request: ModelRequest) -> Reply:
    if request.turn == 0:
        order = re.search(r"[A-Z]-\d+|$", request.text)
        return reply.call("find_order", order=order and order[0])
    [result] = request.results
    if found := re.search(r"(DE[\d-]+)\D+(\d+).*damaged", result):
        return reply.call("refund", customer=found[1], cents=int(found[2]))
    outcome = {
        "refunded": result.startswith("Refunded"),
        "message": result if request.turn > 1 else "No refund is due.",
    }
    # Two of the frameworks take a typed answer as the call of a tool.
    final = {"final_result", "Outcome"}.intersection(request.tools)
    return reply.call(final.pop(), **outcome) if final else reply.text(json.dumps(outcome))


async def lifespan() -> AsyncIterator[Bank]:
    with open_bank(Settings.load().home / "example-bank.db") as bank, scripted_unless_configured(desk, _PORT):
        yield bank
