"""Named points at which a crash test can stop a worker. Nothing is hooked in outside such tests."""

from collections.abc import Callable
from typing import Literal

from perdure.messages.inputs import ActivityInput

Point = Literal[
    "before_intent", "after_intent", "after_call", "after_completion",
    "after_model_reply", "after_request", "after_decision", "after_recheck",
    "after_command", "after_snapshot", "before_close",
]  # fmt: skip

# Called with the point, the position, and the name of the tool, step or VM concerned.
hooks: list[Callable[[Point, ActivityInput, str], None]] = []


def reach(point: Point, at: ActivityInput, name: str = "") -> None:
    """Call the test hooks, if any, to say that the worker has reached `point`."""
    for hook in hooks:
        hook(point, at, name)
