"""Hosts an agent of Pydantic AI, through a capability that wraps its model and its toolsets."""

import copy
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_ai import Agent, DeferredToolRequests, RunContext, UsageLimits, exceptions, messages
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, ToolReturn
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import Tool
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

from perdure.errors import ToolError
from perdure.frameworks import interface
from perdure.frameworks.interface import FRAMEWORKS_OWN, Json, Lane, OnText, Unsupported
from perdure.messages.models import TokenCounts

# Marks a recorded refusal that was a `ModelRetry`, which counts against the tool's retries.
_RETRY = "Try again: "
_NEEDS_APPROVAL = "perdure_needs_approval"
_TOOL_RETURN = TypeAdapter(ToolReturn[Any])


def describe(agent: Any) -> interface.Description:
    if not isinstance(agent, Agent):
        raise Unsupported(f"give it a pydantic_ai.Agent, not {type(agent).__name__}")
    plain = [each for each in agent.toolsets if isinstance(each, FunctionToolset)]
    native = agent.root_capability.get_native_tools()
    given = agent.output_type if isinstance(agent.output_type, list | tuple) else [agent.output_type]
    outputs = [each for each in given if each is not DeferredToolRequests]
    return interface.Description(
        {name: tool.function_schema.json_schema for each in plain for name, tool in each.tools.items()},
        complete=len(plain) == len(agent.toolsets) and not any(map(callable, native)),
        output=outputs[0] if len(outputs) == 1 and isinstance(outputs[0], type) else Any,
        provider_tools=_provider_tools([each for each in native if not callable(each)]),
    )


def _provider_tools(native: list[Any]) -> list[str]:
    # Every agent has tool search, which only picks among its own tools.
    return [each.kind for each in native if each.kind != "tool_search"]


async def run(agent: Agent[Any, Any], prompt: Any, deps: Any, lane: Lane) -> Any:
    # These functions are never called, since the VM worker runs such tools.
    extra = [
        Tool.from_schema(dict, each["name"], each["description"], each["parameters"])
        for each in lane.extra_tools
    ]
    result = await agent.run(
        prompt,
        deps=deps,
        capabilities=[Recording(lane)],
        toolsets=[FunctionToolset(extra)] if extra else None,
        usage_limits=UsageLimits(request_limit=None),
        infer_name=False,
    )
    if isinstance(result.output, DeferredToolRequests):
        raise Unsupported("its run ended with deferred calls, as those of an external toolset do")
    return result.output


def hosting(agent: Agent[Any, Any]) -> AbstractContextManager[object]:
    return agent.override(capabilities=[*agent.root_capability.capabilities, Recording()])


@dataclass
class Recording(AbstractCapability[Any]):
    """Hands a run's calls to `lane`. Without one, each run gets a branch of the current lane."""

    lane: Lane | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Recording":
        current = interface.current_lane.get()
        return self if self.lane or not current else Recording(current.branch("agent"))

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _Model(model, self.lane) if self.lane else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return _Toolset(toolset, self.lane) if self.lane else None


class _Model(WrapperModel):
    def __init__(self, wrapped: Model, lane: Lane) -> None:
        super().__init__(wrapped)
        self._lane = lane
        self._size: int | None = None

    def prepare_messages(
        self, messages: list[ModelMessage], model_request_parameters: ModelRequestParameters | None = None
    ) -> list[ModelMessage]:
        """Skip this for a request that will not be sent. It would take almost half of a replay's time."""
        self._size = len(messages)
        if self._lane.is_replaying:
            return messages
        return self.wrapped.prepare_messages(messages, model_request_parameters)

    async def request(
        self, history: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        return await self._ask(history, settings, parameters, must_stream=False)

    @asynccontextmanager
    async def request_stream(
        self,
        history: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        response = await self._ask(history, settings, parameters, must_stream=True)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)

    async def _ask(
        self,
        history: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        must_stream: bool,
    ) -> ModelResponse:
        instructions = parameters.instruction_parts or []

        def prompt() -> interface.Prompt:
            tools = [*parameters.function_tools, *parameters.output_tools]
            return interface.Prompt(
                messages.InstructionPart.join(instructions) or "",
                [each for message in history for each in _as_chat(message)],
                [interface.offered(t.name, t.description, t.parameters_json_schema) for t in tools],
            )

        async def send(added: interface.Additions) -> interface.Reply:
            noted = [*instructions, messages.InstructionPart(added.notes, dynamic=True)]
            sent = replace(parameters, instruction_parts=noted) if added.notes else parameters
            own = ModelSettings(**(settings or {}))
            own["extra_headers"] = added.headers | own.get("extra_headers", {})
            if not (added.on_text or must_stream):
                return _reply(await self.wrapped.request(history, own, sent), added)
            async with self.wrapped.request_stream(history, own, sent) as stream:
                async for event in stream:
                    if added.on_text:
                        _tell(added.on_text, event)
            return _reply(stream.get(), added)

        call = interface.ModelCall(
            self.model_name,
            interface.api_named(type(self.wrapped).__name__),
            self.base_url,
            (settings or {}).get("max_tokens"),
            self._size or len(history),
            prompt,
            send,
            _provider_tools(parameters.native_tools),
        )
        [response] = ModelMessagesTypeAdapter.validate_python([await self._lane.model(call)])
        assert isinstance(response, ModelResponse)
        return response


def _tell(on_text: OnText, event: messages.ModelResponseStreamEvent) -> None:
    match event:
        case messages.PartStartEvent(part=messages.TextPart() | messages.ThinkingPart() as part):
            on_text(part.part_kind, part.content)
        case messages.PartDeltaEvent(delta=messages.TextPartDelta() | messages.ThinkingPartDelta() as delta):
            on_text(delta.part_delta_kind, delta.content_delta or "")


def _calls(response: ModelResponse) -> list[tuple[str, str, str]]:
    calls = [part for part in response.parts if part.part_kind == "tool-call"]
    return [(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in calls]


def _reply(response: ModelResponse, added: interface.Additions) -> interface.Reply:
    for call in response.tool_calls:
        call.tool_call_id = added.own_id(call.tool_call_id)
    used = response.usage
    counts = TokenCounts(
        used.input_tokens,
        used.output_tokens,
        used.cache_read_tokens,
        used.cache_write_tokens,
        used.output_reasoning_tokens,
    )
    [own] = ModelMessagesTypeAdapter.dump_python([response], mode="json")
    return interface.Reply(own, response.text, _calls(response), counts, response.thinking or "")


def _as_chat(message: ModelMessage) -> Iterator[Json]:
    if isinstance(message, ModelResponse):
        is_one_call = len(message.parts) == 1 and message.parts[0].part_kind == "tool-call"
        yield interface.said(None if is_one_call else message.text, _calls(message))
        return
    for part in message.parts:
        if isinstance(part, messages.BaseToolReturnPart):
            # This is done for the whole history on every turn, so text is spared the framework's walk.
            is_text = type(part.content) is str and part.outcome == "success"
            result = part.content if is_text else part.model_response_str()
            yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": result}
        elif content := getattr(part, "content", None):
            pieces = [content] if isinstance(content, str) else content
            text = "\n".join(each if isinstance(each, str) else f"[{type(each).__name__}]" for each in pieces)
            yield {"role": "system" if part.part_kind == "system-prompt" else "user", "content": text}


@dataclass
class _Toolset(WrapperToolset[Any]):
    lane: Lane

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Make ordinary tools of those that need approval, so that their calls reach `call_tool`."""
        tools = dict(await self.wrapped.get_tools(ctx))
        for name, tool in tools.items():
            if tool.tool_def.kind == "unapproved":
                marked = (tool.tool_def.metadata or {}) | {_NEEDS_APPROVAL: True}
                tools[name] = replace(tool, tool_def=replace(tool.tool_def, kind="function", metadata=marked))
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        given, defined = interface.as_json(tool_args), tool.tool_def
        # A tool whose one parameter is a model is offered with that model's fields as its own.
        properties = defined.parameters_json_schema.get("properties", {})
        whole = next(iter(given), None) if len(given) == 1 and not given.keys() & properties else None
        shown = given[whole] if whole and isinstance(given[whole], dict) else given

        async def run(changed: Json, approved: bool) -> Any:
            arguments = _with_changes(tool, tool_args, shown | changed) if changed else tool_args
            own = replace(ctx, tool_call_approved=approved, pending_messages=[])
            try:
                return _recorded(await self.wrapped.call_tool(name, arguments, own, tool), own)
            except exceptions.ApprovalRequired:
                raise interface.NeedsApproval from None
            except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
                return interface.result_of_error(
                    error, _RETRY * isinstance(error, exceptions.ModelRetry) + error.message
                )

        call = interface.ToolCall(
            ctx.tool_call_id or "",
            name,
            interface.as_text(shown),
            defined.description or "",
            defined.parameters_json_schema,
            run,
            needs_approval=_NEEDS_APPROVAL in (defined.metadata or ()),
        )
        answer = await self.lane.tool(call)
        if answer.nested:
            with answer.nested:
                return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        return _restored(answer, ctx)


def _with_changes(tool: ToolsetTool[Any], asked: dict[str, Any], wanted: Json) -> dict[str, Any]:
    """Return the typed arguments for `wanted`, which an approver edited or an earlier replay recorded."""
    try:
        typed: dict[str, Any] = tool.args_validator.validate_json(json.dumps(wanted))
    except ValidationError as error:
        raise ToolError(f"Not run. The approved arguments do not fit the tool: {error}") from None
    now = interface.as_json(typed)
    shown = now if now.keys() & wanted.keys() else next(iter(now.values()))
    # They were validated once already. A validator that converts, as from dollars to cents, must not again.
    if not all(_is_same(shown.get(name), value) for name, value in wanted.items()):
        raise ToolError("Not run. The tool's validators would change the arguments that were approved.")
    return {name: _merged(asked.get(name), each) for name, each in typed.items()}


def _merged(asked: Any, wanted: Any) -> Any:
    """Keep what has not changed as the loop has it, since JSON has only the mask of a secret."""
    if interface.as_json(asked) == interface.as_json(wanted):
        return asked
    if isinstance(asked, dict) and isinstance(wanted, dict):
        return {name: _merged(asked.get(name), each) for name, each in wanted.items()}
    if type(asked) is type(wanted) and (isinstance(wanted, BaseModel) or is_dataclass(wanted)):
        wanted = copy.copy(wanted)
        for name in getattr(wanted, "__dataclass_fields__", None) or vars(wanted):
            object.__setattr__(wanted, name, _merged(getattr(asked, name), getattr(wanted, name)))
    return wanted


def _is_same(validated: Any, given: Any) -> bool:
    """Compare JSON. A `Decimal` comes back as text, though it may have been typed as a number."""
    if isinstance(validated, dict) and isinstance(given, dict):
        return all(_is_same(validated.get(name), value) for name, value in given.items())
    return bool(validated == given or str(validated) == str(given))


def _recorded(result: Any, ctx: RunContext[Any]) -> Any:
    if not (
        isinstance(result, ToolReturn) or ctx.pending_messages or messages.ToolReturnPart("", result).files
    ):
        return result
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    enqueued = [
        [ModelMessagesTypeAdapter.dump_python(each.messages, mode="json"), each.priority]
        for each in ctx.pending_messages or ()
    ]
    return {FRAMEWORKS_OWN: {"result": _TOOL_RETURN.dump_python(whole, mode="json"), "enqueued": enqueued}}


def _restored(answer: interface.Answer, ctx: RunContext[Any]) -> Any:
    if answer.failed:
        text = answer.value.removeprefix("Error: ")
        raise (
            exceptions.ModelRetry(text.removeprefix(_RETRY))
            if text.startswith(_RETRY)
            else exceptions.ToolFailed(text)
        )
    if not answer.own:
        return answer.value
    for enqueued, priority in answer.own["enqueued"]:
        ctx.enqueue(*ModelMessagesTypeAdapter.validate_python(enqueued), priority=priority)
    return _TOOL_RETURN.validate_python(answer.own["result"])
