"""Hosts an agent of the OpenAI Agents SDK, by running a copy whose model and tools are wrapped."""

import copy
import inspect
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import agents
from agents import Agent, FunctionTool, Handoff, Model, ModelProvider, ModelResponse, RunConfig
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types.responses import Response, ResponseCompletedEvent, ResponseUsage
from pydantic import BaseModel

from perdure.errors import ToolError
from perdure.frameworks import interface
from perdure.frameworks.interface import Json, Lane, OnText, Unsupported
from perdure.messages.models import TokenCounts

_PROVIDER_TOOLS = (
    agents.WebSearchTool | agents.FileSearchTool | agents.CodeInterpreterTool | agents.ImageGenerationTool
    | agents.HostedMCPTool | agents.ToolSearchTool
)  # fmt: skip


def describe(agent: Any) -> interface.Description:
    if not isinstance(agent, Agent):
        raise Unsupported(f"give it an agents.Agent, not {type(agent).__name__}")
    if not isinstance(runner := get_default_agent_runner(), _Runner):
        set_default_agent_runner(_Runner(runner))
    team = list(_reachable(agent, {}, as_tools=False))
    everyone = list(_reachable(agent, {}, as_tools=True))
    tools = [tool for each in everyone for tool in each.tools]
    # Only the function of a `Handoff` knows where it leads.
    known = not any(isinstance(each, Handoff) for member in everyone for each in member.handoffs)
    output = agent.output_type or str
    same = known and isinstance(output, type) and all((each.output_type or str) is output for each in team)
    return interface.Description(
        {tool.name: tool.params_json_schema for tool in tools if isinstance(tool, FunctionTool)},
        complete=known and not any(each.mcp_servers for each in everyone),
        output=output if same and agent.tool_use_behavior == "run_llm_again" else Any,
        provider_tools=_provider_tools(tools),
    )


async def run(agent: Agent[Any], prompt: Any, deps: Any, lane: Lane) -> Any:
    copies = _Copies(lane)
    result = await agents.Runner.run(
        copies.of(agent), prompt, context=deps, max_turns=None, run_config=copies.config(None)
    )
    return result.final_output


def hosting(agent: Agent[Any]) -> AbstractContextManager[object]:
    return nullcontext()


def _reachable(agent: Agent[Any], seen: dict[int, Agent[Any]], as_tools: bool) -> Iterator[Agent[Any]]:
    if id(agent) not in seen:
        seen[id(agent)] = agent
        yield agent
        for other in [*agent.handoffs, *(map(_agent_of, agent.tools) if as_tools else ())]:
            yield from _reachable(other, seen, as_tools) if isinstance(other, Agent) else ()


def _agent_of(tool: agents.Tool) -> Agent[Any] | None:
    """The agent of a tool that `Agent.as_tool` made."""
    return getattr(tool, "_agent_instance", None)


def _provider_tools(tools: list[agents.Tool]) -> list[str]:
    for tool in tools:
        if not isinstance(tool, FunctionTool | _PROVIDER_TOOLS):
            raise Unsupported(
                f"the SDK runs a {type(tool).__name__} itself, and would run it again on each replay. "
                "Use a function tool, or sandbox="
            )
    return [tool.name for tool in tools if not isinstance(tool, FunctionTool)]


class _Runner(AgentRunner):
    """Hosts the runs that a hosted loop starts, as for a guardrail or an agent as a tool."""

    def __init__(self, usual: AgentRunner) -> None:
        self._usual = usual

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        return await self._start(self._usual.run, starting_agent, input, options)

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        return self._start(self._usual.run_sync, starting_agent, input, options)

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        return self._start(self._usual.run_streamed, starting_agent, input, options)

    def _start(self, start: Any, agent: Agent[Any], input: Any, options: dict[str, Any]) -> Any:
        lane = interface.current_lane.get()
        if lane is None or "get_all_tools" in vars(agent):
            return start(agent, input, **options)
        copies = _Copies(lane.branch(agent.name))
        return start(
            copies.of(agent), input, **options | {"run_config": copies.config(options.get("run_config"))}
        )


class _Copies(ModelProvider):
    """Makes the copies of agents and models that hand their calls to one lane."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._made: dict[int, Agent[Any]] = {}

    def config(self, given: RunConfig | None) -> RunConfig:
        given = given or RunConfig()
        provider = given.model_provider
        self._provider: ModelProvider = provider._provider if isinstance(provider, _Copies) else provider
        # The SDK would send its trace again on each replay.
        return replace(given, model=self._model(given.model), model_provider=self, tracing_disabled=True)

    def get_model(self, model_name: str | None) -> Model:
        model: Model = self._model(self._provider.get_model(model_name))
        return model

    def of(self, agent: Agent[Any]) -> Agent[Any]:
        if made := self._made.get(id(agent)):
            return made

        async def get_all_tools(context: Any) -> list[agents.Tool]:
            extra = [
                FunctionTool(each["name"], each["description"], each["parameters"], _in_vm, False)
                for each in self._lane.extra_tools
            ]
            tools = [*await agent.get_all_tools(context), *extra]
            return [_tool(each, self._lane) if isinstance(each, FunctionTool) else each for each in tools]

        made = copy.copy(agent)
        self._made |= {id(agent): made, id(made): made}
        vars(made).update(get_all_tools=get_all_tools, model=self._model(agent.model))
        made.handoffs = [self.of(to) if isinstance(to, Agent) else self._handoff(to) for to in agent.handoffs]
        return made

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def hand_off(context: Any, arguments: str) -> Agent[Any]:
            return self.of(await handoff.on_invoke_handoff(context, arguments))

        made = copy.copy(handoff)
        made.on_invoke_handoff = hand_off
        return made

    def _model(self, model: Any) -> Any:
        """Copy a `Model`. The copy keeps its class, from which the SDK takes default settings."""
        if not isinstance(model, Model):
            return model
        calls = _ModelCalls(vars(model).get("perdure_original", model), self._lane)
        made = copy.copy(model)
        vars(made).update(
            get_response=calls.get_response,
            stream_response=calls.stream_response,
            perdure_original=calls.model,
        )
        return made


async def _in_vm(context: ToolContext[Any], arguments: str) -> None:
    """Never called, since the VM worker runs a sandbox's tools."""


class _ModelCalls:
    def __init__(self, model: Model, lane: Lane) -> None:
        self.model, self._lane = model, lane

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        return _as_result(await self._ask(arguments, named))

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[ResponseCompletedEvent]:
        response = await self._ask(arguments, named)
        yield ResponseCompletedEvent.construct(
            type="response.completed", response=response, sequence_number=0
        )

    async def _ask(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Response:
        given = _GET_RESPONSE.bind(None, *arguments, **named).arguments
        del given["self"]
        items = (
            [{"role": "user", "content": given["input"]}]
            if isinstance(given["input"], str)
            else given["input"]
        )
        instructions = given["system_instructions"] or ""

        def prompt() -> interface.Prompt:
            tools = [each for each in given["tools"] if isinstance(each, FunctionTool)]
            listed = [interface.offered(t.name, t.description, t.params_json_schema) for t in tools]
            listed += [
                interface.offered(h.tool_name, h.tool_description, h.input_json_schema)
                for h in given["handoffs"]
            ]
            return interface.Prompt(instructions, [_as_chat(item) for item in items], listed)

        async def send(added: interface.Additions) -> interface.Reply:
            settings = copy.copy(given["model_settings"])
            settings.extra_headers = added.headers | dict(settings.extra_headers or {})
            sent = given | {"model_settings": settings}
            if added.notes:
                sent["system_instructions"] = f"{instructions}\n\n{added.notes}".strip()
            if added.on_text:
                settings.include_usage = True
                return _reply(await self._stream(sent, added.on_text), added)
            return _reply(await self.model.get_response(**sent), added)

        call = interface.ModelCall(
            str(getattr(self.model, "model", type(self.model).__name__)),
            interface.api_named(type(self.model).__name__),
            str(getattr(getattr(self.model, "_client", None), "base_url", "")) or None,
            given["model_settings"].max_tokens,
            len(items),
            prompt,
            send,
            _provider_tools(given["tools"]),
        )
        return Response.construct(**await self._lane.model(call))

    async def _stream(self, given: dict[str, Any], on_text: OnText) -> ModelResponse:
        response = None
        async for event in self.model.stream_response(**given):
            if event.type == "response.output_text.delta":
                on_text("text", event.delta)
            elif event.type == "response.reasoning_summary_text.delta":
                on_text("thinking", event.delta)
            elif event.type == "response.completed":
                response = event.response
        if response is None:
            raise ConnectionError("The model's stream ended before its reply was whole.")
        return _as_result(response)


_GET_RESPONSE = inspect.signature(Model.get_response)


def _as_result(response: Response) -> ModelResponse:
    used: ResponseUsage | None = response.usage
    usage = agents.Usage(requests=1, **{name: getattr(used, name) for name in _USAGE if used})
    return ModelResponse(response.output, usage, response.id)


_USAGE = ("input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details", "total_tokens")


def _reply(response: ModelResponse, added: interface.Additions) -> interface.Reply:
    used, output = response.usage, [item.to_dict(mode="json", warnings=False) for item in response.output]
    calls = [item for item in output if item["type"] == "function_call"]
    for call in calls:
        call["call_id"] = added.own_id(str(call["call_id"] or ""))
    usage = {name: getattr(used, name) for name in _USAGE}
    usage = {name: each.model_dump() if isinstance(each, BaseModel) else each for name, each in usage.items()}
    details = used.input_tokens_details.cached_tokens, 0, used.output_tokens_details.reasoning_tokens
    return interface.Reply(
        {"id": response.response_id, "output": output, "usage": usage},
        "".join(_text(item["content"]) for item in output if item["type"] == "message") or None,
        list(map(_call, calls)),
        TokenCounts(used.input_tokens, used.output_tokens, *details),
        "".join(_text(item.get("summary")) for item in output if item["type"] == "reasoning"),
    )


def _call(item: Any) -> tuple[str, str, str]:
    return item["call_id"], item["name"], item["arguments"]


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(each.get("text", f"[{each.get('type')}]") for each in content or ())


def _as_chat(item: Json) -> Json:
    match item.get("type", "message"):
        case "message":
            return {"role": item["role"], "content": _text(item["content"])}
        case "function_call":
            return interface.said(None, [_call(item)])
        case "function_call_output":
            return {"role": "tool", "tool_call_id": item["call_id"], "content": _text(item["output"])}
        case other:
            return interface.said(f"[{other}]", [])


def _tool(original: FunctionTool, lane: Lane) -> FunctionTool:
    """Copy a tool, so that Perdure sees to its approval, its timeout and its errors.

    The SDK would tell the model of an error or a timeout, and the model would make the call again.
    """
    made = set_function_tool_failure_error_function(copy.copy(original), None)
    invoke_own = made.on_invoke_tool

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        async def run(changed: Json, approved: bool) -> Any:
            context.tool_arguments = json.dumps(json.loads(arguments) | changed) if changed else arguments
            try:
                return await invoke_own(context, context.tool_arguments)
            except agents.ModelBehaviorError as error:
                if not str(error).startswith(f"Invalid JSON input for tool {original.name}"):
                    raise
                raise ToolError(str(error)) from None

        call = interface.ToolCall(
            context.tool_call_id,
            original.name,
            arguments or "{}",
            original.description,
            original.params_json_schema,
            run,
            needs_approval=await _needs_approval(original, context, arguments),
            runs_agent=_agent_of(original) is not None,
            timeout=original.timeout_seconds,
        )
        answer = await lane.tool(call)
        if answer.nested:
            with answer.nested:
                return await invoke_own(context, arguments)
        return answer.value

    made.on_invoke_tool, made.needs_approval, made.timeout_seconds = invoke, False, None
    return made


async def _needs_approval(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> bool:
    """Ask the tool's own mark. As with a predicate of Perdure's, a person is asked if that fails."""
    if isinstance(tool.needs_approval, bool):
        return tool.needs_approval
    with suppress(Exception):
        needs = tool.needs_approval(context, json.loads(arguments or "{}"), context.tool_call_id)
        return bool(await needs if inspect.isawaitable(needs) else needs)
    return True
