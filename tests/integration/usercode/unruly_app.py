"""Code that hangs, exits, kills its worker or blocks the event loop. Its folder is UNRULY_WORLD."""

import asyncio
import os
import sys
import time
from pathlib import Path

from perdure import Call, Pipeline, check, step

folder = Path(os.environ.get("UNRULY_WORLD", "."))
# Three times what Temporal waits for a heartbeat.
BLOCK_SECONDS = 15


def note(name):
    with (folder / name).open("a") as file:
        file.write(f"{os.getpid()}\n")


async def flag(name):
    while not (folder / name).exists():
        await asyncio.sleep(0.05)


@check
async def exits() -> bool:
    sys.exit(3)


@check
def kills() -> bool:
    note("kills")
    os._exit(9)


@check
async def lingers() -> bool:
    note("lingers")
    try:
        await flag("never")
    finally:
        note("stopped")
    return True


@step
async def blocks(input: str) -> str:
    note("blocks")
    await flag("block")
    time.sleep(BLOCK_SECONDS)
    return "unblocked"


@step(effect="once")
async def pay(call: Call) -> str:
    note(f"paid-{call.run}")
    await flag(f"finish-{call.run}")
    return "paid"


exiting = Pipeline("exiting", steps=[exits])
killing = Pipeline("killing", steps=[kills])
lingering = Pipeline("lingering", steps=[lingers])
blocking = Pipeline("blocking", input=str, steps=[blocks])
paying = Pipeline("paying", steps=[pay])
