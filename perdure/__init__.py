"""Durable multi-agent pipelines on Temporal.

Names are imported on first use, so that `import perdure` stays light inside a workflow sandbox.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from perdure.errors import (
    Conflict,
    DefinitionError,
    Forbidden,
    InvalidInput,
    NotFound,
    PerdureError,
    RunFailed,
    SetupError,
    ToolError,
    Unavailable,
)

if TYPE_CHECKING:
    from perdure.client import Client, RunHandle, connect
    from perdure.definitions import (
        Agent,
        Allow,
        Approval,
        Board,
        BoardState,
        Call,
        Choose,
        Command,
        Commitments,
        Constraint,
        Context,
        Each,
        Escalate,
        Evidence,
        File,
        Hosted,
        Later,
        Mcp,
        Memory,
        Model,
        Parallel,
        Pipeline,
        Price,
        Repeat,
        Resident,
        Sandbox,
        Schedule,
        Swarm,
        Team,
        Wait,
        Wakeup,
        check,
        step,
        tool,
    )
    from perdure.settings import Settings
    from perdure.workers.plugin import PerdurePlugin
    from perdure.workers.vm import serve_vms
    from perdure.workflows.child import execute_pipeline

__all__ = [
    "Agent",
    "Allow",
    "Approval",
    "Board",
    "BoardState",
    "Call",
    "Choose",
    "Client",
    "Command",
    "Commitments",
    "Conflict",
    "Constraint",
    "Context",
    "DefinitionError",
    "Each",
    "Escalate",
    "Evidence",
    "File",
    "Forbidden",
    "Hosted",
    "InvalidInput",
    "Later",
    "Mcp",
    "Memory",
    "Model",
    "NotFound",
    "Parallel",
    "PerdureError",
    "PerdurePlugin",
    "Pipeline",
    "Price",
    "Repeat",
    "Resident",
    "RunFailed",
    "RunHandle",
    "Sandbox",
    "Schedule",
    "Settings",
    "SetupError",
    "Swarm",
    "Team",
    "ToolError",
    "Unavailable",
    "Wait",
    "Wakeup",
    "check",
    "connect",
    "execute_pipeline",
    "serve_vms",
    "step",
    "tool",
]

# The module of each lazily imported name that is not in `perdure.definitions`.
_MODULE_OF = {
    "Client": "client",
    "RunHandle": "client",
    "connect": "client",
    "Settings": "settings",
    "PerdurePlugin": "workers.plugin",
    "serve_vms": "workers.vm",
    "execute_pipeline": "workflows.child",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'perdure' has no attribute {name!r}")
    return getattr(import_module(f"perdure.{_MODULE_OF.get(name, 'definitions')}"), name)
