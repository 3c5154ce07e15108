"""Agents and their models."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

from perdure.definitions.actions import Tool, check_callback
from perdure.definitions.decorated import unwrapped
from perdure.definitions.options import (
    Duration,
    at_least,
    by_text,
    check_name,
    flag,
    listed,
    names,
    of_type,
    seconds,
    text,
)
from perdure.definitions.planner import Place, Planner
from perdure.definitions.sandboxes import SANDBOX_TOOLS, Sandbox
from perdure.errors import DefinitionError
from perdure.messages.plan import Node, SandboxPlan
from perdure.values import Contract


@dataclass(frozen=True)
class Model:
    """A model on any server that speaks OpenAI's Chat Completions API.

    - `name`: the server's name for the model. By default, `PERDURE_MODEL`.
    - `window`: the most tokens that the model takes in one call.
    - `base_url`: the server's address. By default, `OPENAI_BASE_URL`.
    - `api_key_env`: the environment variable that holds the API key.
    - `params`: more fields for each request's body, such as `{"temperature": 0}`.
    - `timeout`: seconds or a `timedelta` for each request.
    - `retries`: how often to try again after a connection error, or a status of 408, 409, 429 or 5xx.
    """

    name: str | None = None
    _: KW_ONLY
    window: int = 128_000
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    params: Mapping[str, Any] = field(default_factory=dict)
    timeout: Duration = 600
    retries: int = 8

    def __post_init__(self) -> None:
        text(self.name, "Model: name")
        text(self.base_url, "Model: base_url")
        of_type(self.api_key_env, str, "Model: api_key_env", "the name of a variable")
        try:
            json.dumps(
                by_text(
                    of_type(self.params, Mapping, "Model: params", "a dict"), object, "Model: params", "JSON"
                )
            )
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Model: params must be JSON ({error}).") from None
        at_least(self.window, 1, "Model: window")
        at_least(self.retries, 0, "Model: retries")
        seconds(self.timeout, "Model: timeout")
        if taken := {"messages", "tools", "model", "stream", "n"} & self.params.keys():
            raise DefinitionError(f"Model: params can't set {min(taken)!r}, which Perdure sets itself.")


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


class Agent:
    """A step that calls a model in a loop, and runs the tools that it asks for, until it answers.

    The answer is the first reply with no tool call. It is written to the partition that has the agent's
    name.

    - `instructions`: the system prompt.
    - `reads`: the partitions that the agent is shown.
    - `writes`: the type of its answer. An answer that does not fit goes back to the model with the errors.
    - `tools`: functions decorated with `@tool`, and any `Board`, `Memory`, `Commitments` or `Mcp`.
    - `sandbox`: a VM, with the tools `shell`, `read_file` and `write_file`.
    - `model`: a `Model` or a model's name. By default, `PERDURE_MODEL`.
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
        model: Model | str | None = None,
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
        of_type(model, Model | str | None, f"{self.label}: model", "one model's name, or one Model")
        self.model = model if isinstance(model, Model) else Model(model)
        self.max_turns = at_least(max_turns, 1, f"{self.label}: max_turns")
        self.context = of_type(context, Context | None, f"{self.label}: context", "a Context") or Context()
        self.ask = flag(ask, f"{self.label}: ask")
        self.notes = flag(notes, f"{self.label}: notes")
        self.sees_input = flag(sees_input, f"{self.label}: sees_input")
        self.version = of_type(version, str | int | float | None, f"{self.label}: version", "a label")
        given = [unwrapped(each) for each in listed(tools, f"{self.label}: tools", "a list of tools")]
        self.builtins = [each for each in given if isinstance(each, Builtin)]
        self.tools: dict[str, Tool] = {}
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
            node.sandbox = self._add_sandbox(self.sandbox, planner)
        return planner.write_result(node, self.writes, place)

    def _add_sandbox(self, sandbox: Sandbox, planner: Planner) -> str:
        """Add the sandbox to the plan unless an earlier agent has, and return its name there."""
        name = sandbox.name or self.name
        wanted = SandboxPlan(spec=sandbox.spec(), shared=sandbox.name is not None)
        known = planner.sandboxes.setdefault(name, wanted)
        if known.shared != wanted.shared:
            raise planner.error(f"The sandbox {name!r} bears the name of an agent with its own. Rename it.")
        if known.spec != wanted.spec and sandbox != Sandbox(name):
            raise planner.error(
                f"{self.label} gives the sandbox {name!r} other settings than its first user. "
                f"Write Sandbox({name!r}) alone to share it."
            )
        return name

    def check_reserved(self, reserved: Iterable[str], owner: str, planner: Planner) -> None:
        """Refuse a tool of this agent that has the name of one that `owner`, such as a team, gives it."""
        if taken := self.tools.keys() & reserved:
            raise planner.error(f"{self.label} gets a tool {min(taken)!r} from {owner}. Give yours a name=.")

    def __repr__(self) -> str:
        return f"<agent {self.name}>"
