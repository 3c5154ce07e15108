"""Lets one local activity run several of an agent's turns, while they are quick and need no workflow.

Temporal records local activities only when the workflow task ends, so a crash repeats a batch of them
anyway. Each call's intent is still committed before it is made, which is what makes that safe.
"""

import time
from functools import partial

from temporalio import activity

from perdure.activities.calls import tool
from perdure.activities.core.carrying import Carrier
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, as_activity, in_local_slot
from perdure.activities.llm import model
from perdure.activities.run_or_replay import Handler, run_or_replay
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.inputs import ActivityInput
from perdure.messages.outcomes import Outcome
from perdure.store.database import Erased, StaleEpoch

# A batch begins no call after this long, so that the workflow can soon continue as new, and the worker drain.
SECONDS = 2.0


def model_activity(runtime: Runtime, first: Handler) -> ActivityFunction:
    """The activity for a model call. `first` handles the position that it is given."""
    return as_activity(Activity.MODEL, in_local_slot(runtime, partial(_run, runtime, first)))


async def _run(runtime: Runtime, first: Handler, message: object) -> Outcome:
    at = ActivityInput.model_validate(message)
    carrier = runtime.carrier(at)
    try:
        try:
            outcome = await _run_batch(runtime, first, at, carrier)
        except BaseException:
            await carrier.abandon()
            raise
        await carrier.finish()
        return outcome
    except (StaleEpoch, Erased):
        return outcomes.Restart()


async def _run_batch(runtime: Runtime, first: Handler, at: ActivityInput, carrier: Carrier) -> Outcome:
    """Make the model call at this position, and then further tool and model calls while that is allowed.

    Returns the outcome of the last model call, with the tool calls that are left to the workflow.
    """
    carrier.may_hold = at.may_batch
    deadline = time.monotonic() + SECONDS
    reply = await run_or_replay(runtime, Activity.MODEL, first, at, carrier)
    while at.may_batch and _is_one_plain_call(reply) and time.monotonic() < deadline:
        call = at.replace(clock=max(at.clock, reply.clock)).at_call(0)
        called = await run_or_replay(runtime, Activity.TOOL, tool.tool, call, carrier)
        if isinstance(called, outcomes.Failed | outcomes.Rejected | outcomes.Restart):
            return called
        if not isinstance(called, outcomes.Done):
            # The workflow runs this call again itself, and so learns what it waits for.
            return reply
        clock = max(call.clock, called.clock)
        if time.monotonic() >= deadline or activity.is_cancelled():
            return reply.replace(calls=[], clock=clock)
        at = at.replace(turn=(at.turn or 0) + 1, clock=clock)
        reply = await run_or_replay(runtime, Activity.MODEL, model.model, at, carrier)
        reply = reply.replace(clock=max(clock, reply.clock))
        if isinstance(reply, outcomes.Calls):
            reply = reply.replace(turn=at.turn)
    return reply


def _is_one_plain_call(reply: Outcome) -> bool:
    """Whether the reply has exactly one call, and that may run in a local activity.

    Only the workflow can start calls that run side by side, in a VM or as ordinary activities.
    """
    return isinstance(reply, outcomes.Calls) and [call.via for call in reply.calls] == ["any"]
