"""Where each kind of step and each extension of an agent is registered."""

from typing import assert_never

from perdure.activities.core.extensions import Extension
from perdure.activities.hosted.step import HostedTools
from perdure.activities.memory.commitments import CommitmentTools
from perdure.activities.memory.toolset import MemoryTools
from perdure.activities.steps import (
    approval,
    board,
    check,
    choose,
    command,
    each,
    function,
    repeat,
    swarm,
    team,
    wait,
)
from perdure.activities.steps.kind import StepKind
from perdure.activities.toolsets.board.extension import BoardTools
from perdure.activities.toolsets.notes import NoteTools
from perdure.activities.toolsets.recall import RecallTool
from perdure.activities.toolsets.teams import TeamTools
from perdure.definitions import Agent, Hosted
from perdure.definitions.agents import Builtin
from perdure.definitions.board import Board
from perdure.definitions.mcp import Mcp
from perdure.definitions.memory import Commitments, Memory
from perdure.messages.plan import Kind


def step_kind(kind: Kind) -> StepKind:
    """The code for a kind of step. The type checker reports a `Kind` that has no case here."""
    match kind:
        case "step":
            return function
        case "check":
            return check
        case "approval":
            return approval
        case "wait":
            return wait
        case "board":
            return board
        case "command":
            return command
        case "each":
            return each.EachStep()
        case "choose":
            return choose.ChooseStep()
        case "repeat":
            return repeat.RepeatStep()
        case "team":
            return team.TeamStep()
        case "swarm":
            return swarm.SwarmStep()
        case "sequence" | "parallel" | "agent":
            raise AssertionError(f"The workflow itself steps through a node of the kind {kind!r}.")
        case _:
            assert_never(kind)


def extensions_of(agent: Agent) -> list[Extension]:
    """An agent's extensions, in the order in which their tools appear in its prompt.

    Changing that order rebuilds the contexts of running agents.
    """
    if isinstance(agent, Hosted):
        return [HostedTools()]
    return [TeamTools(), *map(_extension, agent.builtins), NoteTools(agent), RecallTool()]


def _extension(declared: Builtin) -> Extension:
    match declared:
        case Board():
            return BoardTools(declared)
        case Memory():
            return MemoryTools(declared)
        case Commitments():
            return CommitmentTools()
        case Mcp():
            # Imported here, because it needs the optional `mcp` package.
            from perdure.activities.toolsets.mcp.tools import McpTools

            return McpTools(declared)
    raise AssertionError(f"No extension is registered for {type(declared).__name__}.")
