"""A payment whose refund kills its worker the first time. Its folder is REFUND_WORLD."""

import os
import signal
from pathlib import Path

from perdure import Approval, Call, Pipeline, step


def refund(call: Call) -> None:
    log = Path(os.environ["REFUND_WORLD"], call.run)
    first = not log.exists()
    with log.open("a") as file:
        file.write(f"{call.key}\n")
    if first:
        os.kill(os.getpid(), signal.SIGKILL)


def pay() -> str:
    return "receipt"


keyed = Pipeline("idempotent", steps=[step(effect="idempotent", undo=refund)(pay), Approval("ok")])
keyless = Pipeline("once", steps=[step(effect="once", undo=refund)(pay), Approval("ok")])
