"""The Python client, and the records that it returns."""

from perdure.client.core import Client, connect
from perdure.client.erasing import Erasure
from perdure.client.governance import Tenant, Usage
from perdure.client.memory import MemoryHandle
from perdure.client.memory_records import (
    Commitment,
    MemoryAudit,
    MemoryErasure,
    MemoryRecord,
    ResidentSummary,
    ResidentTask,
    Revision,
)
from perdure.client.records import (
    Checkpoint,
    Constraint,
    Effect,
    Explanation,
    LedgerEntry,
    Machine,
    Prompt,
    Request,
    RunDetails,
    RunSummary,
    Sent,
    Version,
)
from perdure.client.residents import ResidentHandle
from perdure.client.run import RunHandle
from perdure.store.tenants import Limits

__all__ = [
    "Checkpoint",
    "Client",
    "Commitment",
    "Constraint",
    "Effect",
    "Erasure",
    "Explanation",
    "LedgerEntry",
    "Limits",
    "Machine",
    "MemoryAudit",
    "MemoryErasure",
    "MemoryHandle",
    "MemoryRecord",
    "Prompt",
    "Request",
    "ResidentHandle",
    "ResidentSummary",
    "ResidentTask",
    "Revision",
    "RunDetails",
    "RunHandle",
    "RunSummary",
    "Sent",
    "Tenant",
    "Usage",
    "Version",
    "connect",
]
