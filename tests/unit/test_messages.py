"""Activities' inputs and outcomes cross Temporal in the form that release 0.1.0 gave them."""

import pytest

from perdure.messages import outcomes
from perdure.messages.inputs import (
    ActivityInput,
    CallInput,
    LeaveInput,
    NoteInput,
    OldUndoInput,
    UndoWaitInput,
)
from perdure.messages.runs import Close

AT = ActivityInput(run="uid", path="clerk", turn=3)
PLACE = {"run": "uid", "path": "clerk", "turn": 3}


@pytest.mark.parametrize(
    ("message", "sent"),
    [
        (AT.at_call(0), PLACE | {"index": 0}),
        (
            ActivityInput(run="uid", retried_at=9, vm_awake=True, checkpoint_pending=True, may_batch=True),
            {"run": "uid", "since": 9, "awake": True, "hold": True, "onward": True},
        ),
        (NoteInput(**AT.shared(), call=1, reason="why"), PLACE | {"index": 1, "text": "why"}),
        (
            LeaveInput(run="uid", failure="It failed.", failure_entry=8),
            {"run": "uid", "text": "It failed.", "index": 8},
        ),
        (
            UndoWaitInput(run="uid", before="failed", failure="It failed.", failure_entry=8),
            {"run": "uid", "text": "failed", "why": "It failed.", "index": 8},
        ),
        (OldUndoInput(run="uid", effect=5), {"run": "uid", "index": 5}),
        (Close(at=AT, status="completed"), {"ref": PLACE, "status": "completed"}),
    ],
)
def test_an_input_keeps_its_form(message, sent):
    assert message.pack() == sent
    assert type(message).model_validate(sent) == message


def test_only_a_calls_index_is_part_of_its_position():
    assert CallInput.model_validate(PLACE | {"index": 2}).position == "clerk:3.2"
    assert AT.at_call(2).at_step("check").position == "check"
    assert LeaveInput.model_validate({"run": "uid", "path": "lines[1]", "index": 8}).position == "lines[1]"


@pytest.mark.parametrize(
    ("outcome", "sent"),
    [
        (outcomes.Done(), {}),
        (outcomes.Done(count=2, clock=9), {"count": 2, "clock": 9}),
        (
            outcomes.Calls(calls=[outcomes.PendingCall(name="pay")]),
            {"state": "calls", "calls": [{"name": "pay"}]},
        ),
        (outcomes.NeedsCheckpoint(host="a"), {"state": "held", "host": "a"}),
        (outcomes.MoveFiles(), {"state": "files"}),
        (
            outcomes.Wait(on="req_1", request="approval"),
            {"state": "wait", "on": "req_1", "request": "approval"},
        ),
        (outcomes.Failed(message="No.", entry=4), {"state": "failed", "message": "No.", "entry": 4}),
    ],
)
def test_an_outcome_keeps_its_form(outcome, sent):
    assert outcome.pack() == sent
    assert outcomes.unpack(sent) == outcome
