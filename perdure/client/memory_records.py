"""What the client returns about memory and residents. Later releases may add fields, statuses and kinds."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from perdure.client.records import Effect


class MemoryRecord(BaseModel):
    """`run` is the run that wrote it, if one did. `sources` are the records that it was derived from."""

    id: str
    number: int
    tier: str
    scope: str
    subject: str | None
    text: str
    authority: str
    status: str
    run: str | None
    by: str | None
    sources: list[str]
    # The record that replaced, absorbed or summarised it.
    successor: str | None
    valid_from: datetime
    valid_until: datetime | None
    at: datetime


class MemoryChange(BaseModel):
    at: datetime
    status: str
    by: str
    why: str


class MemoryUse(BaseModel):
    """The ledger entry at which a record was put before a model."""

    run: str
    seq: int
    step: str | None
    position: str
    at: datetime


class RunEffect(Effect):
    run: str


class MemoryAudit(BaseModel):
    record: MemoryRecord
    history: list[MemoryChange]
    derived: list[MemoryRecord]
    uses: list[MemoryUse]
    # Taken after it, or something derived from it, was seen.
    actions: list[RunEffect]


class Revision(BaseModel):
    """What a change to memory has led to."""

    # The records that it put in force.
    records: list[MemoryRecord] = []
    # Those that it took out of use, the stale ones among them.
    withdrawn: list[MemoryRecord] = []
    # The requests that rested on them. None of these can lead to a call any more.
    voided: list[str] = []
    # What had been done on the strength of them, and still stands.
    actions: list[RunEffect] = []


class MemoryErasure(BaseModel):
    """A receipt: the records emptied, and the runs erased whole because they wrote or repeated them."""

    records: list[str]
    runs: list[str]
    # False for a preview, or while workers are still removing histories and snapshots.
    finished: bool


class ResidentSummary(BaseModel):
    name: str
    tasks: int
    unfinished: int
    created_at: datetime


class ResidentTask(BaseModel):
    """`kind` is message, event, schedule, commitment or upkeep. `status` is queued, erased, or its run's."""

    number: int
    id: str | None
    kind: str
    name: str = ""
    text: str = ""
    status: str
    run: str | None = None
    result: Any = None
    error: str | None = None
    at: datetime


class Commitment(BaseModel):
    """Its `id` is that of a memory record. Retracting the record cancels it."""

    id: str
    text: str
    at: datetime | None
    event: str | None
