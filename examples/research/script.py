"""Plays the model when none is configured. It knows only the few turns of phrase in `documents/`."""

import json
import re

from perdure.examples.scripted import find, source
from perdure.testing import ModelRequest, Script, reply
from perdure.testing.reply import Reply, ToolCall

PRODUCT = r"[Tt]he ([A-Z]\w+ [A-Z]\w+)"
PHRASES = {
    "capacity": rf"{PRODUCT} holds ([\d.]+ litres)",
    "price": rf"{PRODUCT} costs (€\d+)",
    "warranty": rf"{PRODUCT} has a warranty of (\d+ years)",
}
FINDING = r"^Finding (\d+) .*\[(.+) = .*\] Source (.*)"


def plan(request: ModelRequest) -> Reply:
    tasks = [
        {"worker": "reader", "task": f"Read {name}"} for name in json.loads(source(request, "documents"))
    ]
    return reply.calls(
        ToolCall("extend_table", {"attributes": find(request.text, "attributes")["attributes"]}),
        ToolCall("delegate", {"tasks": tasks}),
        ToolCall("read_board", {"section": "findings"}),
    )


def settle_conflicts(request: ModelRequest) -> Reply:
    findings = re.findall(FINDING, request.results[-1], re.MULTILINE)
    links = [
        ToolCall("link_findings", {"finding": int(number), "relation": "refines", "other": int(other)})
        for number, cell, quoted in findings
        for other, same, _ in findings
        if "Correction" in quoted and same == cell and other != number
    ]
    return reply.calls(*links) if links else reply.text("The table is filled.")


def _document(request: ModelRequest) -> str:
    return source(request, "task").removeprefix("Read ")


def record_facts(request: ModelRequest) -> Reply:
    wanted = find(request.text, "attributes")["attributes"]
    findings = []
    for line in request.results[0].splitlines():
        for attribute, phrase in PHRASES.items():
            if attribute in wanted and (match := re.search(phrase, line)):
                said = {"claim": match[0], "source": _document(request), "excerpt": line}
                cell = {"entity": match[1], "attribute": attribute, "value": match[2]}
                confidence = 0.4 if "could not confirm" in line else 0.9
                findings.append(ToolCall("add_finding", {**said, **cell, "confidence": confidence}))
    return reply.calls(*findings) if findings else reply.text("I found nothing to record.")


SCRIPT: Script = {
    "lead": [plan, settle_conflicts, "The table is filled, and corrections are applied."],
    "reader": [
        lambda request: reply.call("read_document", name=_document(request)),
        record_facts,
        lambda request: reply.text(f"I recorded {len(request.results)} findings."),
    ],
}
