"""The Python client, and the records that it returns."""

from perdure.client.auditing import Audit, AuditFault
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
    ConstraintRecord,
    Effect,
    Explanation,
    LedgerEntry,
    Prompt,
    Request,
    RunDetails,
    RunSummary,
    Sent,
    Version,
    Vm,
)
from perdure.client.residents import ResidentHandle
from perdure.client.run import RunHandle
from perdure.store.tenants.tenants import Limits

__all__ = [
    "Audit",
    "AuditFault",
    "Checkpoint",
    "Client",
    "Commitment",
    "ConstraintRecord",
    "Effect",
    "Erasure",
    "Explanation",
    "LedgerEntry",
    "Limits",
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
    "Vm",
    "connect",
]
