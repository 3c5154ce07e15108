"""The Python client. It does all that the CLI does."""

from perdure.client.core import Client, connect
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

__all__ = [
    "Checkpoint",
    "Client",
    "Constraint",
    "Effect",
    "Explanation",
    "LedgerEntry",
    "Machine",
    "Prompt",
    "Request",
    "RunDetails",
    "RunHandle",
    "RunSummary",
    "Sent",
    "Version",
    "connect",
]
