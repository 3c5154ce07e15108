"""What users declare: pipelines, their steps, and the tools of their agents."""

from perdure.definitions.actions import Action, Check, Step, Tool, check, step, tool
from perdure.definitions.agents import Agent, Context
from perdure.definitions.app import App, load_app
from perdure.definitions.board import Board, BoardState
from perdure.definitions.commands import Command
from perdure.definitions.constraints import Constraint
from perdure.definitions.control import Choose, Each, Repeat
from perdure.definitions.egress import Allow
from perdure.definitions.files import File
from perdure.definitions.hosted import Hosted
from perdure.definitions.injected import Call, Evidence, Later
from perdure.definitions.mcp import Mcp
from perdure.definitions.memory import Commitments, Memory
from perdure.definitions.models import Model
from perdure.definitions.parallel import Parallel
from perdure.definitions.pipeline import Pipeline
from perdure.definitions.policies import Escalate
from perdure.definitions.prices import Price
from perdure.definitions.residents import Resident, Wakeup
from perdure.definitions.sandboxes import Sandbox
from perdure.definitions.schedules import Schedule
from perdure.definitions.teams import Swarm, Team
from perdure.definitions.waits import Approval, Wait

__all__ = [
    "Action",
    "Agent",
    "Allow",
    "App",
    "Approval",
    "Board",
    "BoardState",
    "Call",
    "Check",
    "Choose",
    "Command",
    "Commitments",
    "Constraint",
    "Context",
    "Each",
    "Escalate",
    "Evidence",
    "File",
    "Hosted",
    "Later",
    "Mcp",
    "Memory",
    "Model",
    "Parallel",
    "Pipeline",
    "Price",
    "Repeat",
    "Resident",
    "Sandbox",
    "Schedule",
    "Step",
    "Swarm",
    "Team",
    "Tool",
    "Wait",
    "Wakeup",
    "check",
    "load_app",
    "step",
    "tool",
]
