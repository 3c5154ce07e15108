"""The Python client. It does all that the CLI does."""

from perdure.client.core import Client, connect
from perdure.client.erasing import Erasure
from perdure.client.governance import Tenant, Usage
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
from perdure.client.run import RunHandle
from perdure.store.tenants import Limits

__all__ = [
    "Checkpoint",
    "Client",
    "Constraint",
    "Effect",
    "Erasure",
    "Explanation",
    "LedgerEntry",
    "Limits",
    "Machine",
    "Prompt",
    "Request",
    "RunDetails",
    "RunHandle",
    "RunSummary",
    "Sent",
    "Tenant",
    "Usage",
    "Version",
    "connect",
]
