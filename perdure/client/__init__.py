"""The Python client, and the records that it returns."""

from perdure.client.access import Channel, NewToken, NewWebhook, Token, Webhook
from perdure.client.auditing import Audit, AuditFault, AuditGap
from perdure.client.core import Client, connect
from perdure.client.costs import CallCost, RunCost, Spending, TenantCost
from perdure.client.erasing import Erasure
from perdure.client.exporting import ApprovalRecord
from perdure.client.governance import Tenant, Usage
from perdure.client.looking.handle import VmHandle, VmShell
from perdure.client.looking.ports import VmPort
from perdure.client.looking.records import FileChange, VmCheckpoint, VmCopy, VmDiff, VmOutput
from perdure.client.memory import MemoryHandle
from perdure.client.memory_records import (
    Commitment,
    MemoryAudit,
    MemoryErasure,
    MemoryRecord,
    ResidentErasure,
    ResidentSummary,
    ResidentTask,
    Revision,
)
from perdure.client.previews import Preview
from perdure.client.records import (
    Answer,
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
    WaivedCheck,
)
from perdure.client.residents import ResidentHandle
from perdure.client.run import RunHandle
from perdure.client.steps import StepStatus
from perdure.client.streaming import Delta
from perdure.store.tenants.tenants import Limits

__all__ = [
    "Answer",
    "ApprovalRecord",
    "Audit",
    "AuditFault",
    "AuditGap",
    "CallCost",
    "Channel",
    "Checkpoint",
    "Client",
    "Commitment",
    "ConstraintRecord",
    "Delta",
    "Effect",
    "Erasure",
    "Explanation",
    "FileChange",
    "LedgerEntry",
    "Limits",
    "MemoryAudit",
    "MemoryErasure",
    "MemoryHandle",
    "MemoryRecord",
    "NewToken",
    "NewWebhook",
    "Preview",
    "Prompt",
    "Request",
    "ResidentErasure",
    "ResidentHandle",
    "ResidentSummary",
    "ResidentTask",
    "Revision",
    "RunCost",
    "RunDetails",
    "RunHandle",
    "RunSummary",
    "Sent",
    "Spending",
    "StepStatus",
    "Tenant",
    "TenantCost",
    "Token",
    "Usage",
    "Version",
    "Vm",
    "VmCheckpoint",
    "VmCopy",
    "VmDiff",
    "VmHandle",
    "VmOutput",
    "VmPort",
    "VmShell",
    "WaivedCheck",
    "Webhook",
    "connect",
]
