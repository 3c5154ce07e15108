"""An app for `perdure worker --isolate`. Its folder is UNRULY_WORLD."""

import asyncio
import ctypes
import os
import signal
import threading
import time
from decimal import Decimal
from functools import partial
from pathlib import Path

from pydantic import BaseModel, SecretStr

from perdure import Agent, Call, Evidence, File, Pipeline, check, step, tool

folder = Path(os.environ.get("UNRULY_WORLD", "."))
DEATHS = {
    "exit": lambda: os._exit(9),
    "segfault": lambda: ctypes.string_at(0),
    "out of memory": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


def note(name):
    with (folder / name).open("a") as file:
        file.write(f"{os.getpid()}\n")


def until(name):
    while not (folder / name).exists():
        time.sleep(0.05)


async def lifespan():
    if (folder / "no-lifespan").exists():
        raise ConnectionError("The bank is closed.")
    note("entered")
    yield {"pid": os.getpid()}
    note("left")


def refund(call: Call) -> None:
    note(f"refunded-{call.run}")


@step(effect="once", undo=refund)
def pay(call: Call) -> str:
    note(f"paid-{call.run}")
    until(f"finish-{call.run}")
    return "paid"


@step(effect="once", timeout=1)
async def pay_slowly(call: Call) -> str:
    until(f"finish-{call.run}")
    return "paid late"


@check
def dies_checking(input: str) -> bool:
    DEATHS[input]()


@step(effect="once")
async def dies_paying(input: str) -> None:
    DEATHS[input]()


@check(timeout=1)
async def spins() -> bool:
    note("spins")
    while True:
        pass


def typed_pipeline():
    """Its class, its functions and its bound argument are all beyond plain pickle."""

    class Invoice(BaseModel):
        amount: Decimal
        iban: SecretStr
        scan: File

    @step(effect="read")
    async def scan(call: Call) -> Invoice:
        assert call.resources == {"pid": os.getpid()}
        return Invoice(amount=Decimal("10.10"), iban="DE02", scan=await call.save("scan.txt", b"ten euros"))

    @check
    def was_read(scan: Invoice, evidence: Evidence) -> bool:
        return isinstance(scan, Invoice) and evidence.observed("scan")["amount"] == "10.10"

    @step(effect="idempotent", approval=lambda lock: lock.locked())
    def book(scan: Invoice, call: Call, lock) -> str:
        if call.resumed is None:
            call.checkpoint({"half": Decimal("5.05")})
            os._exit(1)
        said = [scan.amount, scan.iban.get_secret_value(), call.read(scan.scan), call.resumed["half"]]
        return f"{said} {call.secret('BANK')}"

    return Pipeline("typed", steps=[scan, was_read, partial(book, lock=threading.Lock())])


@tool(effect="pure")
async def nap() -> int:
    """Take a moment."""
    await asyncio.sleep(1)
    return os.getpid()


typed = typed_pipeline()
paying = Pipeline("paying", steps=[pay, step(name="never")(lambda: until("end"))])
slow = Pipeline("slow", steps=[pay_slowly])
checking = Pipeline("checking", input=str, steps=[dies_checking])
dying = Pipeline("dying", input=str, steps=[dies_paying])
spinning = Pipeline("spinning", steps=[spins])
napping = Pipeline("napping", steps=[Agent("agent", tools=[nap])])
