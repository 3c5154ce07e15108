"""Agents and their models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from perdure.definitions.actions import Tool, check_callback
from perdure.definitions.decorated import unwrapped
from perdure.definitions.models import Model
from perdure.definitions.options import (
    at_least,
    check_name,
    flag,
    listed,
    names,
    of_type,
)
from perdure.definitions.planner import Place, Planner
from perdure.definitions.sandboxes import SANDBOX_TOOLS, Sandbox
from perdure.errors import DefinitionError
from perdure.messages.plan import Node, SandboxPlan
from perdure.values import Contract


@dataclass(frozen=True, kw_only=True)
class Context:
    """Says when an agent's prompt has grown too long, and is rebuilt from stored data.

    That happens at `share` of the model's window or at `cap` tokens, whichever is less. At each rebuild the
    agent's latest `read` calls are made again, up to `recheck` of them.
    """

    share: float = 0.75
    cap: int = 100_000
    recheck: int = 8

    def __post_init__(self) -> None:
        if not isinstance(self.share, int | float) or not 0 < self.share <= 1:
            raise DefinitionError(f"Context: share must be above 0 and at most 1, not {self.share!r}.")
        at_least(self.cap, 1, "Context: cap")
        at_least(self.recheck, 0, "Context: recheck")


class Builtin:
    """A set of tools that Perdure implements, such as `Board` or `Memory`. It goes in an agent's `tools`."""

    def check_use(self, agent: "Agent", planner: Planner) -> None:
        """Raise `planner.error(...)` if this agent can't have these tools. By default every agent can."""


def _models(given: Any, what: str) -> list[Model]:
    if given is None:
        return [Model()]
    chosen = list(given) if isinstance(given, list | tuple) else [given]
    if not chosen:
        raise DefinitionError(f"{what} is an empty list. Name a model, or leave it out.")
    for each in chosen:
        of_type(each, Model | str, what, "a model's name, a Model, or a list of those")
    return [each if isinstance(each, Model) else Model(each) for each in chosen]


class Agent:
    """A step that calls a model in a loop, and runs the tools that it asks for, until it answers.

    The answer is the first reply with no tool call. It is written to the partition that has the agent's
    name.

    - `instructions`: the system prompt.
    - `reads`: the partitions that the agent is shown.
    - `writes`: the type of its answer. An answer that does not fit goes back to the model with the errors.
    - `tools`: functions decorated with `@tool`, and any `Board`, `Memory`, `Commitments` or `Mcp`.
    - `sandbox`: a VM, with the tools `shell`, `read_file` and `write_file`.
    - `model`: a `Model` or a model's name, by default `PERDURE_MODEL`. Given a list, the next model answers
      when one is out of retries.
    - `max_turns`: the run fails if the agent needs more turns than this.
    - `context`: when its prompt is rebuilt.
    - `ask`: adds the tool `ask_person`, which waits for a person's answer.
    - `notes`: adds the tool `note`, with which it keeps constraints and decisions in its prompt.
    - `version`: a label that is recorded with its writes. By default, the pipeline's.
    - `sees_input`: whether it is shown the run's input as well as what it `reads`.
    """

    def __init__(
        self,
        name: str,
        *,
        instructions: str = "",
        reads: Sequence[str] = (),
        writes: Any = str,
        tools: "Sequence[Tool | Builtin | partial[Any]]" = (),
        sandbox: Sandbox | None = None,
        model: Model | str | Sequence[Model | str] | None = None,
        max_turns: int = 100,
        context: Context | None = None,
        ask: bool = False,
        notes: bool = False,
        version: str | None = None,
        sees_input: bool = True,
    ) -> None:
        self.name = check_name(name, "an agent")
        self.label = f"The agent {name!r}"
        if not isinstance(instructions, str):
            raise DefinitionError(f"{self.label}: instructions must be text.")
        if not isinstance(sandbox, Sandbox | None):
            raise DefinitionError(f"{self.label}: write sandbox=Sandbox().")
        self.instructions = instructions
        self.reads = names(reads, f"{self.label}: reads")
        self.writes = Contract(writes, f"{self.label}: writes")
        self.sandbox = sandbox
        self.models = _models(model, f"{self.label}: model")
        self.model = self.models[0]
        self.max_turns = at_least(max_turns, 1, f"{self.label}: max_turns")
        self.context = of_type(context, Context | None, f"{self.label}: context", "a Context") or Context()
        self.ask = flag(ask, f"{self.label}: ask")
        self.notes = flag(notes, f"{self.label}: notes")
        self.sees_input = flag(sees_input, f"{self.label}: sees_input")
        self.version = of_type(version, str | int | float | None, f"{self.label}: version", "a label")
        given = [unwrapped(each) for each in listed(tools, f"{self.label}: tools", "a list of tools")]
        self.builtins = [each for each in given if isinstance(each, Builtin)]
        self.tools: dict[str, Tool] = {}
        # Whether it may turn out to have tools that are not in `tools`.
        self.has_unknown_tools = False
        for each in given:
            if not isinstance(each, Builtin):
                self._add(each)

    def _add(self, tool: Tool) -> None:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", tool)
            raise DefinitionError(
                f"{self.label}: {name!r} is not a tool. Decorate it with @tool(effect=...), "
                "above any other decorator."
            )
        if tool.name in self.tools or (self.sandbox and tool.name in SANDBOX_TOOLS):
            raise DefinitionError(f"{self.label} has two tools named {tool.name!r}. Give one a name=.")
        self.tools[tool.name] = tool

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("agent", self, place, guarded=True)
        listed_reads = {
            name: planner.read(self.label, name, Any, place, optional=True) for name in self.reads
        }
        always_shown = {"input": "input"} | place.given
        if not self.sees_input:
            del always_shown["input"]
        node.reads = always_shown | listed_reads
        for tool in self.tools.values():
            check_callback(tool, planner)
        for builtin in self.builtins:
            builtin.check_use(self, planner)
        if self.sandbox:
            node.sandbox = add_sandbox(self.name, self.label, self.sandbox, planner)
        return planner.write_result(node, self.writes, place)

    def check_reserved(self, reserved: Iterable[str], owner: str, planner: Planner) -> None:
        """Refuse a tool of this agent that has the name of one that `owner`, such as a team, gives it."""
        if taken := self.tools.keys() & reserved:
            raise planner.error(f"{self.label} gets a tool {min(taken)!r} from {owner}. Give yours a name=.")

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


def add_sandbox(step: str, label: str, sandbox: Sandbox, planner: Planner) -> str:
    """Add the sandbox to the plan unless an earlier step has, and return its name there."""
    name = sandbox.name or step
    wanted = SandboxPlan(spec=sandbox.spec(), shared=sandbox.name is not None)
    known = planner.sandboxes.setdefault(name, wanted)
    if known.shared != wanted.shared:
        raise planner.error(f"The sandbox {name!r} bears the name of a step with its own. Rename it.")
    if known.spec != wanted.spec and sandbox != Sandbox(name):
        raise planner.error(
            f"{label} gives the sandbox {name!r} other settings than its first user. "
            f"Write Sandbox({name!r}) alone to share it."
        )
    return name
