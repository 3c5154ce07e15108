"""The ways in which an activity can end before its position is settled.

Waiting for a person and being rejected by one are ordinary, so functions return a `Stop` for them. The
exceptions here are for faults: code that does not fit the run, a failed step, or an attempt to be retried.
"""

from dataclasses import dataclass
from datetime import timedelta

from temporalio.exceptions import ApplicationError

from perdure.logs import logger
from perdure.messages import outcomes


@dataclass(frozen=True)
class StartOver:
    """The activity has recorded something that changes what is due. It reads the ledger and decides anew."""


# A function that returns `Stop | None` gives None if its caller may go on. Callers pass a `Stop` up.
Stop = outcomes.Park | outcomes.Wait | outcomes.Blocked | outcomes.Rejected | StartOver
# What the code for a position returns.
Handled = outcomes.Outcome | StartOver


class StepError(Exception):
    """The step can't go on. The activity ends with `outcome`."""

    outcome: outcomes.Blocked | outcomes.Failed


class StepBlocked(StepError):
    """The run must wait, and shows `reason`.

    It tries again after a deploy, after a change to its tenant, or once `seconds` have passed.
    """

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        self.outcome = outcomes.Blocked(message=reason, seconds=seconds)


class StepFailed(StepError):
    """Raised by `ActivityContext.fail`, once the failure is in the ledger."""

    def __init__(self, message: str, entry: int) -> None:
        self.outcome = outcomes.Failed(message=message, entry=entry)


def code_does_not_fit(reason: str) -> StepBlocked:
    """The error that blocks a run which the deployed code can't serve."""
    return StepBlocked(f"{reason} The run waits for a worker whose code fits it.")


def try_again(message: str, seconds: float) -> ApplicationError:
    """The error that asks Temporal for another attempt.

    `message` goes to Temporal and to the log, so it must hold no text from a tool or a model.
    """
    logger.info("The activity is tried again in %g s. %s", seconds, message)
    return ApplicationError(message, type="retry", next_retry_delay=timedelta(seconds=seconds))


def taken_over(seconds: float = 1) -> ApplicationError:
    """The error with which an attempt gives way to a newer one."""
    return try_again("A newer attempt has taken this call over.", seconds)
