"""Plays the model when none is configured. It answers from what it is sent, as a real model would."""

import re

from perdure.examples.scripted import find, objects, source
from perdure.testing import ModelRequest, Script, reply
from perdure.testing.reply import Reply

FIRST_DRAFTS = {
    "Services": "{client} provides {subject} to {counterparty}.",
    "Payment": "{counterparty} pays ${fee_dollars:,}.",
    "Liability": "{client} is liable for losses that it causes.",
    "Termination": "Either party may end this agreement. Notice must be given in writing.",
    "Confidentiality": "{counterparty} keeps secret what it learns of {subject}.",
}
CAP = "Its liability is capped at the fees paid."


def template(request: ModelRequest) -> Reply:
    paid = find(request.text, "client", "fee_dollars")["fee_dollars"] > 0
    offered = objects(request.results[0])
    return reply.json(next(each for each in offered if ("Payment" in each["headings"]) == paid))


def clause(request: ModelRequest) -> Reply:
    heading = source(request, "heading")
    objections = [each for each in objects(request.text) if each.get("heading") == heading]
    text = _clauses(request).get(heading) or FIRST_DRAFTS[heading].format(**find(request.text, "client"))
    return reply.json({"heading": heading, "text": " ".join([text, *(o["change"] for o in objections)])})


def compliance(request: ModelRequest) -> Reply:
    rules = objects(request.results[0])[0]
    broken = [heading for heading, text in _clauses(request).items() if rules.get(heading, "") not in text]
    return reply.json({"objections": [{"heading": heading, "change": rules[heading]} for heading in broken]})


def risk(request: ModelRequest) -> Reply:
    if CAP in _clauses(request).get("Liability", CAP):
        return reply.json({"level": "low", "objections": []})
    return reply.json({"level": "high", "objections": [{"heading": "Liability", "change": CAP}]})


def _clauses(request: ModelRequest) -> dict[str, str]:
    return dict(re.findall(r"## \d+\. (.+)\n\s*(.+)", request.text))


SCRIPT: Script = {
    "template": [reply.call("templates"), template],
    "clause": clause,
    "compliance": [reply.call("house_rules"), compliance],
    "risk": risk,
}
