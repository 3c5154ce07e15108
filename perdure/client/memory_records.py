"""What the client returns about memory and residents. Later releases may add fields, statuses and kinds."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from perdure.client.records import Effect


class MemoryRecord(BaseModel):
    """A text that agents keep from one run to the next.

    `run` is the run that wrote it, if one did. `sources` are the ids of the records that it was derived from.
    """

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
    """A change of a memory record's status: when it was made, by whom and why."""

    at: datetime
    status: str
    by: str
    why: str


class MemoryUse(BaseModel):
    """The ledger entry at which a record was shown to a model."""

    run: str
    seq: int
    step: str | None
    position: str
    at: datetime


class RunEffect(Effect):
    """An `Effect` whose run is always given."""

    run: str


class MemoryAudit(BaseModel):
    """A memory record with its changes of status, the records derived from it, and its uses by models."""

    record: MemoryRecord
    history: list[MemoryChange]
    derived: list[MemoryRecord]
    uses: list[MemoryUse]
    # The effects that still stand, which runs made after they had seen the record or one derived from it.
    actions: list[RunEffect]


class Revision(BaseModel):
    """The consequences of a change to memory."""

    # The records that it put in force.
    records: list[MemoryRecord] = []
    # Those that it took out of use, the stale ones among them.
    withdrawn: list[MemoryRecord] = []
    # The requests that rested on them. None of these can lead to a call any more.
    voided: list[str] = []
    # The effects that runs made after they had seen the withdrawn records, and that still stand.
    actions: list[RunEffect] = []


class MemoryErasure(BaseModel):
    """The receipt for erasing a record: the records erased, and the runs that wrote or repeated them.

    Those runs are erased whole.
    """

    records: list[str]
    runs: list[str]
    # False for a preview, or while workers are still removing histories and snapshots.
    finished: bool


class ResidentSummary(BaseModel):
    """A resident as `Client.residents` lists it, with the number of all its tasks and of unfinished ones."""

    name: str
    tasks: int
    unfinished: int
    created_at: datetime


class ResidentTask(BaseModel):
    """A task in a resident's queue. Once it has begun, `run` is the id of the run that carries it out.

    `kind` is message, event, schedule, commitment or upkeep. `status` is queued, erased, or that of its run.
    """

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
    """A resident's promise to act at the time `at`, or on an `event`.

    Its `id` is that of a memory record. Retracting the record cancels it.
    """

    id: str
    text: str
    at: datetime | None
    event: str | None


class ResidentErasure(BaseModel):
    """What `ResidentHandle.erase` has removed. Each of `runs` has a receipt of its own too."""

    name: str
    runs: list[str]
    records: int
    vms: int
    # False while histories or VMs are left. Workers go on with those.
    finished: bool
