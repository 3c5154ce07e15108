"""Plays the model when none is configured. It answers from what it is sent, as a real model would."""

import json
import re

from perdure.examples.scripted import find, objects
from perdure.testing import ModelRequest, Script, reply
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
    wanted = find(request.text, "item", "quantity")
    rules = find(request.results[0], "limit_cents")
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
        return reply.call("approved_vendors", item=find(request.text, "item", "quantity")["item"])
    offers = objects(request.results[0])
    in_time = [offer for offer in offers if offer["delivery_days"] <= LONGEST_DELIVERY_DAYS]
    if not in_time:
        return reply.text("No approved vendor can supply this.")
    return reply.json(min(in_time, key=lambda offer: offer["unit_cents"]))


def contract(request: ModelRequest) -> Reply:
    if request.turn == 0:
        order = json.dumps(find(request.text, "vendor", "total_cents"))
        return reply.calls(
            reply.ToolCall("write_file", {"path": "order.json", "content": order}),
            reply.ToolCall("write_file", {"path": "clerk.py", "content": CLERK}),
        )
    if request.turn == 1:
        return reply.call("shell", command=START_CLERK)
    drafted = _search(r"pid (\d+)\n(.*)\n\(end\)", request.results[0])
    return reply.json({"pid": int(drafted[1]), "text": drafted[2]})


def compliance(request: ModelRequest) -> Reply:
    order = find(request.text, "vendor", "total_cents")
    text = find(request.text, "text", "pid")["text"]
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


def _search(pattern: str, result: str) -> re.Match[str]:
    if match := re.search(pattern, result, re.DOTALL):
        return match
    raise LookupError(f"The command did not print what was expected: {result}")
