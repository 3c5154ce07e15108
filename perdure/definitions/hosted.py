"""An agent of another framework, as a step."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import PydanticSchemaGenerationError, TypeAdapter

from perdure.definitions.actions import Target, Tool
from perdure.definitions.agents import Agent
from perdure.definitions.functions import Function
from perdure.definitions.injected import Call
from perdure.definitions.options import by_text, flag, of_type
from perdure.definitions.planner import Place, Planner
from perdure.definitions.prices import Price
from perdure.definitions.sandboxes import SANDBOX_TOOLS, Sandbox
from perdure.errors import DefinitionError
from perdure.frameworks import adapter_for
from perdure.frameworks.interface import Adapter, Description, Json, Unsupported, offered
from perdure.messages.plan import Node
from perdure.values import Contract


class Hosted(Agent):
    """A step that runs an agent of Pydantic AI, of the OpenAI Agents SDK, or from LangChain's `create_agent`.

    Each of its model calls and tool calls is recorded in the ledger. After a crash or a wait, its loop is run
    again from the start, and is given what was recorded.

    - `agent`: the framework's own agent, unchanged.
    - `reads`: the partitions that it is shown, beside the run's input.
    - `writes`: the type of its answer. By default, the agent's own output type.
    - `tools`: by a tool's name, its options as in `tool(effect="read")`. A tool that is not listed is `once`.
      For a tool that runs another agent, give that agent, and its calls are recorded one by one.
    - `prompt`: a function that makes the agent's input. Its parameters name partitions, as a step's do.
    - `deps`: the agent's dependencies or context, or a function like `prompt` that makes them.
    - `stream`: whether its replies are streamed, so that people can watch them being written.
    - `price`: what its models' tokens cost, if that is not their published price. It may be a dict by model.
    - `sandbox`, `max_turns`, `version`, `sees_input`: as for `Agent`.
    """

    def __init__(
        self,
        name: str,
        agent: Any,
        *,
        reads: Sequence[str] = (),
        writes: Any = None,
        tools: Mapping[str, Any] | None = None,
        prompt: Callable[..., Any] | None = None,
        deps: Any = None,
        stream: bool = False,
        price: Price | Mapping[str, Price] | None = None,
        sandbox: Sandbox | None = None,
        max_turns: int = 100,
        version: str | None = None,
        sees_input: bool = True,
    ) -> None:
        super().__init__(
            name, reads=reads, sandbox=sandbox, max_turns=max_turns, version=version, sees_input=sees_input
        )
        self.agent = agent
        self.adapter, own = self._adopt(agent, self.label)
        self.writes = Contract(own.output if writes is None else writes, f"{self.label}: writes")
        self.prompt = None if prompt is None else Function(prompt, f"{self.label}: prompt")
        is_function = inspect.isroutine(deps) or isinstance(deps, functools.partial | type)
        self.deps = Function(deps, f"{self.label}: deps") if is_function else deps
        self.stream = flag(stream, f"{self.label}: stream")
        self._price = of_type(
            price, Price | Mapping | None, f"{self.label}: price", "a Price, or a dict of them"
        )
        if isinstance(price, Mapping):
            by_text(price, Price, f"{self.label}: price", "prices")
        self._unlisted: Tool = Tool(_any_call, "once", {"name": "unlisted"})
        # For each tool that runs an agent, that agent and its adapter.
        self.nested: dict[str, tuple[Any, Adapter]] = {}
        self._add_tools(of_type(tools or {}, Mapping, f"{self.label}: tools", "a dict by name"), own)
        if sandbox and not own.takes_more_tools:
            raise DefinitionError(f"{self.label} can't have a sandbox unless it has a tool of its own.")

    @staticmethod
    def _adopt(agent: Any, label: str) -> tuple[Adapter, Description]:
        adapter = adapter_for(agent, label)
        try:
            return adapter, adapter.describe(agent)
        except Unsupported as error:
            raise DefinitionError(f"{label} can't be hosted: {error}.") from None

    def _add_tools(self, given: Mapping[str, Any], own: Description) -> None:
        described = [own]
        options = {}
        for name, each in by_text(given, object, f"{self.label}: tools", "options").items():
            if inspect.isfunction(each) and each.__module__.startswith("perdure."):
                options[name] = each
            else:
                adapter, nested = self._adopt(each, f"{self.label}: tools[{name!r}], unless it is tool(...),")
                self.nested[name] = each, adapter
                described.append(nested)
        schemas = {name: schema for each in described for name, schema in each.tools.items()}
        provider_tools = [name for each in described for name in each.provider_tools]
        self.has_unknown_tools = not all(each.complete for each in described)
        if not self.has_unknown_tools and (unknown := given.keys() - {*schemas, *provider_tools}):
            raise DefinitionError(
                f"{self.label} has no tool {min(unknown)!r}. It has: {', '.join(schemas) or 'none'}."
            )
        if self.sandbox and (taken := schemas.keys() & SANDBOX_TOOLS):
            raise DefinitionError(
                f"{self.label} has a tool {min(taken)!r}, and so has its sandbox. Rename it."
            )
        self.listed = {name: self._declared(name, each, schemas.get(name)) for name, each in options.items()}
        self.tools = {name: self.tool(name, schema) for name, schema in schemas.items()} | self.listed
        try:
            self.check_provider_tools(provider_tools)
        except Unsupported as error:
            raise DefinitionError(f"{self.label} can't be hosted: {error}.") from None

    def _declared(self, name: str, define: Callable[[Target], Tool], schema: Json | None) -> Tool:
        """Make the `Tool` that holds one tool's options, and check them against its schema, if known."""
        target = functools.update_wrapper(functools.partial(_any_call), _any_call)
        target.__name__ = name
        tool = define(target)
        if not isinstance(tool, Tool) or tool.name != name:
            raise DefinitionError(f"{self.label}: tools[{name!r}] takes tool(effect=...), with no name=.")
        if schema is not None:
            tool = _with_schema(tool, name, schema)
            tool.policy.check_fields(tool.argument_schemas, tool.label)
        for hook, extra in ((tool.approval, []), (tool.reconcile, []), (tool.undo, ["result"])):
            if isinstance(hook, Function):
                names = hook.types.keys() - {"call"} if schema is None else tool.function.offers
                _validate_arguments(hook.limit_to([*names, *extra]))
        return tool

    def tool(self, name: str, schema: Json, runs_agent: bool = False) -> Tool:
        """Return a `Tool` with the options for the framework's tool `name`. Its function does nothing."""
        tool = _with_schema(self.listed.get(name, self._unlisted), name, schema)
        if name not in self.listed and (runs_agent or name in self.nested):
            tool.effect = "pure"
        return tool

    def check_provider_tools(self, names: list[str]) -> None:
        """Raise `Unsupported` for a tool that the model's provider runs, unless it is listed as harmless."""
        for name in names:
            tool = self.listed.get(name)
            if not tool or tool.changes_world or tool.approval:
                raise Unsupported(
                    f"the model's provider runs its tool {name!r}, so Perdure can't record, gate or undo "
                    f'its calls. If they change nothing, say so with tools={{"{name}": tool(effect="read")}}'
                )

    def price_of(self, model: str) -> Price | None:
        return self._price.get(model) if isinstance(self._price, Mapping) else self._price

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        functions = [each for each in (self.prompt, self.deps) if isinstance(each, Function)]
        more = [planner.read_parameters(each.owner, each, place) for each in functions]
        node = super().add_to_plan(planner, place)
        for reads in more:
            node.reads |= reads
        return node

    def check_reserved(self, reserved: Any, owner: str, planner: Planner) -> None:
        raise planner.error(f"{self.label} is hosted, so it can't take the tools that {owner} would give it.")


async def _any_call(perdure_call: Call, **arguments: Any) -> Any: ...


def _with_schema(tool: Tool, name: str, schema: Json) -> Tool:
    made = copy.copy(tool)
    made.name, made.label = name, f"The tool {name!r}"
    made.schema = offered(name, "", schema)
    made.function = copy.copy(tool.function)
    made.function.owner, made.function.keywords = made.label, list(schema.get("properties", ()))
    return made


def _validate_arguments(hook: Function) -> None:
    """Have a hook get the types that it declares, since a hosted call is recorded as JSON."""
    try:
        types = {name: TypeAdapter(kind) for name, kind in hook.types.items()}
    except PydanticSchemaGenerationError as error:
        raise DefinitionError(f"{hook.owner} takes a type that can't be made from JSON. {error}") from None
    target = hook.target
    hook.target = lambda **given: target(
        **{
            name: types[name].validate_python(value) if name in types else value
            for name, value in given.items()
        }
    )
