"""Agents and their models."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from perdure.definitions.actions import Tool
from perdure.definitions.functions import Duration, at_least, check_name, names, seconds
from perdure.definitions.sandboxes import SANDBOX_TOOLS, Sandbox
from perdure.definitions.values import Contract
from perdure.errors import DefinitionError


@dataclass(frozen=True)
class Model:
    """A model on any server that speaks Chat Completions. By default PERDURE_MODEL at OPENAI_BASE_URL."""

    name: str | None = None
    _: KW_ONLY
    window: int = 128_000
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    params: Mapping[str, Any] = field(default_factory=dict)
    timeout: Duration = 600
    retries: int = 8

    def __post_init__(self) -> None:
        at_least(self.window, 1, "Model: window")
        at_least(self.retries, 0, "Model: retries")
        seconds(self.timeout, "Model: timeout")
        if taken := {"messages", "tools", "model", "stream", "n"} & self.params.keys():
            raise DefinitionError(f"Model: params can't set {min(taken)!r}, which Perdure sets itself.")


@dataclass(frozen=True, kw_only=True)
class Context:
    """When an agent's context is rebuilt: at `share` of the window or `cap` tokens, whichever is less.

    At each rebuild, the agent's `recheck` latest reads are made again.
    """

    share: float = 0.75
    cap: int = 100_000
    recheck: int = 8

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise DefinitionError(f"Context: share must be above 0 and at most 1, not {self.share!r}.")
        at_least(self.cap, 1, "Context: cap")
        at_least(self.recheck, 0, "Context: recheck")


class Builtin:
    """Gives an agent tools that Perdure itself carries out. List one among the agent's `tools`."""

    # The module of `perdure.activities` that carries it out.
    module: ClassVar[str]


class Agent:
    """A model in a loop with tools. Its reply with no tool call is written to the partition of its name."""

    def __init__(
        self,
        name: str,
        *,
        instructions: str = "",
        reads: Sequence[str] = (),
        writes: Any = str,
        tools: Sequence[Tool | Builtin] = (),
        sandbox: Sandbox | None = None,
        model: Model | str | None = None,
        max_turns: int = 100,
        context: Context | None = None,
        ask: bool = False,
        notes: bool = False,
        version: str | None = None,
    ) -> None:
        self.name = check_name(name, "an agent")
        self.label = f"The agent {name!r}"
        if not isinstance(instructions, str):
            raise DefinitionError(f"{self.label}: instructions must be text.")
        if not isinstance(sandbox, Sandbox | None):
            raise DefinitionError(f"{self.label}: write sandbox=Sandbox().")
        self.instructions = instructions
        self.reads = names(reads, f"{self.label}: reads")
        self.writes = Contract(writes, self.label)
        self.sandbox = sandbox
        self.model = model if isinstance(model, Model) else Model(model)
        self.max_turns = at_least(max_turns, 1, f"{self.label}: max_turns")
        self.context = context or Context()
        self.ask = ask
        self.notes = notes
        self.version = version
        self.builtins = [each for each in tools if isinstance(each, Builtin)]
        self.tools: dict[str, Tool] = {}
        for each in tools:
            if not isinstance(each, Builtin):
                self._add(each)

    def _add(self, tool: Tool) -> None:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", tool)
            raise DefinitionError(
                f"{self.label}: {name!r} is not a tool. Decorate it with @tool(effect=...)."
            )
        if tool.name in self.tools or (self.sandbox and tool.name in SANDBOX_TOOLS):
            raise DefinitionError(f"{self.label} has two tools named {tool.name!r}. Give one a name=.")
        self.tools[tool.name] = tool

    def __repr__(self) -> str:
        return f"<agent {self.name}>"
