"""Residents' names, and what a resident's workflow exchanges with its activities."""

import re
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from perdure.errors import InvalidInput
from perdure.messages.plan import Message
from perdure.messages.positions import split_workflow_id, workflow_id

RESIDENT_WORKFLOW = "perdure.resident"
TASK_WORKFLOW = "perdure.task"
MAX_MESSAGE = 100_000

_PREFIX = "resident:"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}(\.[A-Za-z0-9_-]{1,64})?")
_Id = Annotated[str, Field(pattern=r"^[^\p{C}]{1,200}$")]
EventName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,100}$")]


class ResidentActivity(StrEnum):
    POST = "perdure.resident.post"
    ADVANCE = "perdure.resident.advance"


def check_resident(name: str) -> str:
    """Return the name, or raise `InvalidInput` if it is neither NAME nor NAME.INSTANCE."""
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"{name[:140]!r} can't name a resident. Write its declared name, such as 'assistant', or that "
            "with a dot and up to 64 letters, digits, '_' and '-', such as 'assistant.alice'."
        )
    return name


def declared_name(name: str) -> str:
    """Return a resident's name without its instance: `assistant.alice` gives `assistant`."""
    return name.partition(".")[0]


def scope_of(name: str) -> str:
    """Return the scope of a resident's memory."""
    return f"/{name}"


def task_run_id(name: str, number: int) -> str:
    return f"{_PREFIX}{name}:{number}"


def resident_workflow_id(tenant: str, name: str) -> str:
    return workflow_id(tenant, _PREFIX + check_resident(name))


def split_resident_id(text: str) -> tuple[str, str]:
    """Return the tenant and the resident that a workflow id stands for."""
    tenant, rest = split_workflow_id(text)
    if not rest.startswith(_PREFIX):
        raise InvalidInput(f"A resident's workflow id is '{_PREFIX}NAME'.")
    return tenant, check_resident(rest.removeprefix(_PREFIX))


class Said(BaseModel):
    """The body of the `message` signal. A message with the id of an earlier one is a repeat of it."""

    model_config = ConfigDict(extra="forbid")
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)
    id: _Id | None = None


class Happened(BaseModel):
    """The body of the `event` signal."""

    model_config = ConfigDict(extra="forbid")
    name: EventName
    value: Any = None
    id: _Id | None = None


class Advance(Message):
    """Asks what the resident is to do next. The answer is a `Next`."""

    # The task whose workflow has just ended.
    ended: int | None = None
    # An earlier execution whose history holds the bodies of signals, and is to be deleted.
    drop: str | None = None


class Next(Message):
    """A task to run, or else how long to sleep. With neither, only a signal wakes the resident."""

    task: int | None = None
    workflow_id: str = ""
    tenant: str = ""
    seconds: float | None = None
    # Why there is no such resident.
    problem: str | None = None
    history_events: int = 2000
