"""Plays the assistant's model when none is configured. It knows a few phrases, and reads only its prompt."""

import re
from datetime import datetime, timedelta

from perdure.examples.scripted import find
from perdure.testing import ModelRequest, Script, reply
from perdure.testing.reply import Reply

HELP = (
    "With no model configured I know only these: 'My city is Lisbon', 'What is my city?', "
    "'Remind me in 10 seconds to stretch', 'Remind me on delivery to sign', and 'Run uname -a'."
)


def helper(request: ModelRequest) -> Reply:
    task = find(request.text, "kind", "at")
    text = task.get("text", "")
    if task["kind"] == "commitment":
        return reply.text(f"Reminder: {text}")
    if task["kind"] != "message":
        return reply.text(f"Open commitments: {'; '.join(_records(request, 'commitment')) or 'none'}")
    if told := re.fullmatch(r"my (.{1,100}?) is .+", text, re.IGNORECASE):
        return _remember(request, told[1], text)
    if asked := re.fullmatch(r"what is my (.+?)\??", text, re.IGNORECASE):
        subject = f"{asked[1].casefold()}: "
        known = [each for each in _records(request, "semantic") if each.startswith(subject)]
        return reply.text(f"You said: {known[-1].removeprefix(subject)}" if known else "You haven't told me.")
    if request.turn:
        return reply.text(request.results[0])
    if due := re.fullmatch(r"remind me in (\d{1,4}) (second|minute|hour|day)s? to (.+)", text, re.IGNORECASE):
        at = datetime.fromisoformat(task["at"]) + timedelta(**{f"{due[2].lower()}s": int(due[1])})
        return reply.call("remind", text=due[3], at=at)
    if due := re.fullmatch(r"remind me on (\w{1,100}) to (.+)", text, re.IGNORECASE):
        return reply.call("remind", text=due[2], event=due[1])
    if command := re.fullmatch(r"run (.+)", text, re.IGNORECASE | re.DOTALL):
        return reply.call("shell", command=command[1])
    return reply.text(HELP)


def _remember(request: ModelRequest, subject: str, text: str) -> Reply:
    if request.turn == 0 or "replace_held=true" in request.results[0]:
        return reply.call("remember", subject=subject, text=text, replace_held=request.turn > 0)
    return reply.text(request.results[0])


def _records(request: ModelRequest, tier: str) -> list[str]:
    return re.findall(rf"^- \[m_\w+, {tier}, [^\]]*\] (.*)$", request.text, re.MULTILINE)


def upkeep(request: ModelRequest) -> Reply:
    asked = re.findall(r"\] \w+: (.{1,100}?) \|", request.text)
    return reply.json({"summary": f"Earlier tasks: {'; '.join(asked)}"})


SCRIPT: Script = {"helper": helper, "upkeep": upkeep}
