"""Lets a local activity settle an agent's next calls too, while they are quick and need no workflow.

Temporal records local activities only when the workflow task ends, so a crash repeats a batch of them
anyway. Each call still commits its own intent and completion, which is what makes that safe.
"""

import time
from functools import partial

from temporalio import activity

from perdure.activities.calls import tool
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, in_local_slot, plain_activity, run_or_replay
from perdure.activities.llm import model
from perdure.messages.calls import Activity, ActivityInput, Outcome

# No call is begun later than this, so that the workflow can soon roll over, and the worker drain.
SECONDS = 2.0
_ENDS = ("failed", "rejected", "restart")


def model_activity(runtime: Runtime) -> ActivityFunction:
    return plain_activity(Activity.MODEL, in_local_slot(runtime, partial(_stride, runtime)))


async def _stride(runtime: Runtime, message: object) -> Outcome:
    """The outcome of the last model call that it reached, with the calls that are left to the workflow."""
    ref = ActivityInput.model_validate(message)
    deadline = time.monotonic() + SECONDS
    tail = runtime.tail(ref)
    reply = await run_or_replay(runtime, Activity.MODEL, model.model, ref, tail)
    while ref.onward and _straight(reply) and time.monotonic() < deadline:
        call = ref.replace(index=0, clock=max(ref.clock, reply.clock))
        called = await run_or_replay(runtime, Activity.TOOL, tool.tool, call, tail)
        if called.state != "done":
            return called if called.state in _ENDS else reply
        clock = max(call.clock, called.clock)
        if time.monotonic() >= deadline or activity.is_cancelled():
            return reply.replace(calls=[], clock=clock)
        ref = ref.replace(turn=(ref.turn or 0) + 1, clock=clock)
        reply = await run_or_replay(runtime, Activity.MODEL, model.model, ref, tail)
        reply = reply.replace(turn=ref.turn, clock=max(clock, reply.clock))
    return reply


def _straight(reply: Outcome) -> bool:
    """Calls that run side by side, in a VM or as ordinary activities are the workflow's to start."""
    return reply.state == "calls" and [call.via for call in reply.calls] == ["any"]
