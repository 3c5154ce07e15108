"""An app for workers that get killed and frozen. Its outside world is a folder, named in CRASH_WORLD."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path

from perdure import Agent, Approval, Call, Pipeline, Repeat, ToolError, step, tool
from perdure.activities.core import faults


class World:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {"CRASH_WORLD": str(folder)}

    def do(self, call, what):
        with (self.folder / "effects").open("a") as effects:
            effects.write(json.dumps({"run": call.run, "what": what, "key": call.key}) + "\n")

    def effects(self, run=None):
        path = self.folder / "effects"
        found = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        return [each for each in found if run in (None, each["run"])]

    def done(self, run):
        return [each["what"] for each in self.effects(run.id)]

    def flag(self, name):
        return self.folder / name


world = World(os.environ.get("CRASH_WORLD", "."))


async def hang():
    """Holds a call between its effect and its record, in a worker that is about to be struck."""
    while os.environ.get("CRASH_HANG") and not world.flag("go").exists():
        await asyncio.sleep(0.05)


def freeze_before_calling(point, ref, name):
    if (
        os.environ.get("CRASH_FREEZE") == name
        and point == "after_intent"
        and not world.flag("frozen").exists()
    ):
        world.flag("frozen").touch()
        os.kill(os.getpid(), signal.SIGSTOP)


faults.hooks.append(freeze_before_calling)


@tool(effect="idempotent")
async def pay_with_key(call: Call) -> str:
    world.do(call, "pay")
    await hang()
    return "paid"


@tool(effect="once")
async def pay_without_key(call: Call) -> str:
    world.do(call, "pay")
    await hang()
    return "paid"


def look_up(call):
    if not world.effects(call.run):
        raise ToolError("The bank has no such payment.")
    return "found at the bank"


@tool(effect="once", reconcile=look_up)
async def pay_then_crash(call: Call) -> str:
    world.do(call, "pay")
    await hang()
    return "paid"


@tool(effect="once", reconcile=look_up)
async def crash_then_pay(call: Call) -> str:
    world.flag(f"began-{call.run}").touch()
    await hang()
    world.do(call, "pay")
    return "paid"


@tool(effect="idempotent")
def export(call: Call) -> list[int]:
    pages = call.resumed or []
    for page in range(len(pages), 4):
        pages.append(page)
        call.checkpoint(pages)
        world.do(call, f"page {page}")
        while page == 1 and os.environ.get("CRASH_HANG"):
            time.sleep(0.05)
    return pages


@tool(effect="once")
async def send_receipt(call: Call) -> str:
    world.do(call, "receipt")
    return "sent"


@step(effect="once")
async def email(call: Call) -> str:
    world.do(call, "email")
    return "sent"


TOOLS = [pay_with_key, pay_without_key, pay_then_crash, crash_then_pay, export, send_receipt]
ordinary = Pipeline("ordinary", steps=[Agent("agent", tools=TOOLS)])
local = Pipeline("local", steps=[Agent("agent", tools=TOOLS)], local_activities=True)
nested = Pipeline("nested", steps=[Repeat("round", steps=[email, Approval("ok", over=["email"])], limit=1)])
