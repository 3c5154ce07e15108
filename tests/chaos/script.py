"""What the model asks for, and so what each run owes the outside service."""

import asyncio
import json
import os
import re

from perdure.testing import reply

# The variable that holds the address at which guests reach the outside service.
SHOP = "CHAOS_SHOP"
POSTS = ("post-later", "post")
LINES = ("line-1", "line-2", "line-3")
# The person rejects the first. Before approving the second, they change the price that it rests on.
REFUSED, STALE = "charge-refused", "charge-stale"

# The calls of each turn. A label starts with the name of its tool, and no turn uses a tool twice.
_TURNS = {
    "buyer": [
        ["price", "reserve-1", "email-1", "ship-1"],
        [STALE],
        ["reserve-2", "ship-2", REFUSED, "transfer"],
        ["email-2", "reserve-3"],
    ],
    "builder": [["line-1"], ["post-later"], ["line-2"], ["post"], ["charge"], ["line-3"], ["log"]],
}
_AFTER_SIGN_OFF = ("book", "notify", "archive")
_TRY_AGAIN = ("Not run: the approval is void", "Not run: your VM was rewound", "it did not happen")
# The model is careless here: it sends a lost `post` again, though it is told not to.
_LOST_POST = re.compile(r"Error: The VM was lost during shell\(\S+ ?\": post ")


def owed(run):
    """The labels of the effects that a run must make, once each."""
    if run.startswith("workshop"):
        return ["charge"]
    asked = [label for turn in _TURNS["buyer"] for label in turn]
    return [*(label for label in asked if label not in ("price", REFUSED)), *_AFTER_SIGN_OFF]


def approvals_needed(label):
    own = [label] if label.startswith(("charge", "transfer", "book")) else []
    return [*own, "sign_off"] if label in _AFTER_SIGN_OFF else own


async def answer(request):
    """Makes each call once, and again only if told that it was not made. Ends with all that it was told."""
    await asyncio.sleep(0.1)
    results = _results(request.messages)
    for turn in _TURNS[request.agent]:
        if due := [label for label in turn if label not in results]:
            return reply.calls(*(_call(request.run, label) for label in due))
    undone = re.findall(r"(?:was undone:|lost during) shell\(\S+ ?\"echo (line-\d)", request.text)
    return reply.json({"results": results, "undone": undone})


def _call(run, label):
    if label in LINES:
        return reply.ToolCall("shell", {"command": f"echo {label} >> log"})
    if label in POSTS:
        send = f"curl -s -d {run}/{label} http://{os.environ[SHOP]}/effect"
        command = send if label == "post" else f"(sleep 0.5; {send}) &"
        return reply.ToolCall("shell", {"command": f": {label} && {command}"})
    if label == "log":
        return reply.ToolCall("read_file", {"path": "log"})
    return reply.ToolCall(label.split("-")[0], {"what": f"{run}/{label}"})


def _label(call):
    arguments = json.loads(call["function"]["arguments"])
    if "command" in arguments:
        return arguments["command"].split()[1]
    return arguments.get("path") or arguments["what"].split("/")[1]


def _results(messages):
    labels = {call["id"]: _label(call) for message in messages for call in message.get("tool_calls") or []}
    told = [(labels[m["tool_call_id"]], m["content"]) for m in messages if m["role"] == "tool"]
    # Pydantic AI puts a failure in JSON.
    told = [
        (label, json.loads(text)["error"] if text.startswith('{"error"') else text) for label, text in told
    ]
    return {
        label: text
        for label, text in told
        if not (text.removeprefix("Error: ").startswith(_TRY_AGAIN) or _LOST_POST.match(text))
    }
