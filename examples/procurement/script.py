"""Plays the model when none is configured. It answers from what it is sent, as a real model would."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from perdure.testing import ModelRequest, Script, ScriptedModel, reply
from perdure.testing.reply import Reply

LONGEST_DELIVERY_DAYS = 14

# Runs in the VM, never on the host. It is still running when the VM goes to sleep.
CLERK = """\
import json, os, secrets

order = json.load(open("order.json"))
seal = secrets.token_hex(4)  # held in memory only, until the contract is signed

with open("contract.md", "w") as contract:
    print("# Purchase contract", file=contract)
    print(f"{order['vendor']} sells the buyer {order['quantity']} {order['item']}", file=contract)
    print(f"for ${order['total_cents'] / 100:,.2f},", end=" ", file=contract)
    print(f"delivered within {order['delivery_days']} days,", file=contract)
    print("with a 12-month warranty.", file=contract, flush=True)
    open("/tmp/drafted", "w").close()

    verdict = open("/tmp/sign").readline().strip()
    print(f"{verdict}, seal {seal}, pid {os.getpid()}", file=contract)
"""
START_CLERK = (
    "mkfifo /tmp/sign /tmp/drafted; python3 -S clerk.py & "
    'cat /tmp/drafted; echo "pid $!"; cat contract.md; echo "(end)"'
)
SIGN = "echo 'Signed off' > /tmp/sign; until grep seal contract.md; do sleep 0.05; done"


def policy(request: ModelRequest) -> Reply:
    if request.turn == 0:
        return reply.call("purchasing_policy")
    wanted = _find(request.text, "item", "quantity")
    rules = _find(request.results[0], "limit_cents")
    estimate = rules["usual_unit_cents"].get(wanted["item"], 0) * wanted["quantity"]
    if not estimate:
        reason = f"The policy covers only {' and '.join(rules['usual_unit_cents'])}."
    elif estimate > rules["limit_cents"]:
        reason = "It would cost more than one purchase may."
    else:
        return reply.json({"allowed": True, "estimate_cents": estimate, "reason": "Within the limit."})
    return reply.json({"allowed": False, "estimate_cents": estimate, "reason": reason})


def vendor(request: ModelRequest) -> Reply:
    if request.turn == 0:
        return reply.call("approved_vendors", item=_find(request.text, "item", "quantity")["item"])
    offers = _objects(request.results[0])
    in_time = [offer for offer in offers if offer["delivery_days"] <= LONGEST_DELIVERY_DAYS]
    if not in_time:
        return reply.text("No approved vendor can supply this.")
    return reply.json(min(in_time, key=lambda offer: offer["unit_cents"]))


def contract(request: ModelRequest) -> Reply:
    if request.turn == 0:
        order = json.dumps(_find(request.text, "vendor", "total_cents"))
        return reply.calls(
            reply.ToolCall("write_file", {"path": "order.json", "content": order}),
            reply.ToolCall("write_file", {"path": "clerk.py", "content": CLERK}),
        )
    if request.turn == 1:
        return reply.call("shell", command=START_CLERK)
    drafted = _search(r"pid (\d+)\n(.*)\n\(end\)", request.results[0])
    return reply.json({"pid": int(drafted[1]), "text": drafted[2]})


def compliance(request: ModelRequest) -> Reply:
    order = _find(request.text, "vendor", "total_cents")
    text = _find(request.text, "text", "pid")["text"]
    terms = [
        order["vendor"],
        f"${order['total_cents'] / 100:,.2f}",
        f"{order['delivery_days']} days",
        "warranty",
    ]
    findings = [f"The contract does not mention {term}." for term in terms if term not in text]
    return reply.json({"compliant": not findings, "findings": findings})


def filing(request: ModelRequest) -> Reply:
    if request.turn == 0:
        return reply.call("shell", command=SIGN)
    stamp = _search(r"Signed off, seal \w+, pid (\d+)", request.results[0])
    return reply.json({"stamp": stamp[0], "pid": int(stamp[1])})


SCRIPT: Script = {agent.__name__: agent for agent in (policy, vendor, contract, compliance, filing)}


@contextmanager
def scripted_model() -> Iterator[None]:
    """Serve the script, as this process's model server."""
    print(
        "No model is configured, so a script plays the model; all else is real. For a real one, set "
        "PERDURE_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL.",
        file=sys.stderr,
    )
    with ScriptedModel(SCRIPT, record=False) as server:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="scripted")
        yield


def _objects(text: str) -> list[dict[str, Any]]:
    """Every JSON object in a text."""
    found = []
    for brace in re.finditer(r"\{", text):
        try:
            found.append(json.JSONDecoder().raw_decode(text, brace.start())[0])
        except ValueError:
            continue
    return found


def _find(text: str, *keys: str) -> dict[str, Any]:
    """The first JSON object with these keys. A schema has them too, but with objects as their values."""
    for candidate in _objects(text):
        if all(key in candidate and not isinstance(candidate[key], dict) for key in keys):
            return candidate
    raise LookupError(f"The model was sent no object with {keys}.")


def _search(pattern: str, result: str) -> re.Match[str]:
    if match := re.search(pattern, result, re.DOTALL):
        return match
    raise LookupError(f"The command did not print what was expected: {result}")
