"""How the pipelines' tools call the outside service, from inside a worker."""

import time
from contextvars import ContextVar

from temporalio import activity

from perdure import ToolError
from tests.chaos import wire

# When the current attempt went on from its intent. The service turns a call away if it has said since
# then that the call never came, as a bank does with a payment that has been stopped.
_released = ContextVar("released")


def note_release():
    """The engine checks for a stall after this, so a worker that froze any earlier is its to stop."""
    _released.set(time.time())


def whereabouts():
    info = activity.info()
    return {"run": info.workflow_id, "local": info.is_local}


async def send(topic, **body):
    return _result(await wire.ask_async(topic, **body, sender=_sender()))


def send_blocking(topic, **body):
    return _result(wire.ask(topic, **body, sender=_sender()))


def _sender():
    info = activity.info()
    return {"local": info.is_local, "began": info.started_time.timestamp(), "released": _released.get()}


def _result(answer):
    if "declined" in answer:
        raise ToolError(answer["declined"])
    if "stopped" in answer:
        raise ConnectionError(answer["stopped"])
    return answer["receipt"]


async def look_up(reference):
    """The body of a reconcile hook."""
    if receipt := await wire.ask_async("look_up", reference=reference):
        return receipt
    raise ToolError("It never arrived.")
