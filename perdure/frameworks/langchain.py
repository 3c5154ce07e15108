"""Hosts an agent from LangChain's `create_agent`, through a middleware inside all of its own."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core import messages
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from perdure.errors import ToolError
from perdure.frameworks import interface
from perdure.frameworks.interface import FRAMEWORKS_OWN, Json, Lane, Unsupported
from perdure.messages.models import TokenCounts

Graph = CompiledStateGraph[Any, Any, Any, Any]
_NO_INTERRUPTS = "it calls interrupt(), and only HumanInTheLoopMiddleware's become requests"

_BAD_ARGUMENTS = "Error invoking tool"

_attached: WeakSet[Graph] = WeakSet()
# For each lane, the ids of the calls that a `HumanInTheLoopMiddleware` would have stopped for.
_marked: WeakKeyDictionary[Lane, set[str | None]] = WeakKeyDictionary()


def describe(agent: Any) -> interface.Description:
    made_with = _cells(agent)
    if agent not in _attached:
        _attach(agent, made_with)
    if agent.interrupt_before_nodes or agent.interrupt_after_nodes:
        raise Unsupported("it has interrupt_before or interrupt_after. Use approval=True on its tools")
    tools = made_with["default_tools"].cell_contents
    output = getattr(made_with["initial_response_format"].cell_contents, "schema", str)
    return interface.Description(
        {each.name: _schema(each) for each in tools if isinstance(each, BaseTool)},
        complete=made_with["awrap_model_call_handler"].cell_contents is None,
        output=output if isinstance(output, type) else Any,
        provider_tools=_provider_tools(tools),
        takes_more_tools="tools" in agent.nodes,
    )


async def run(agent: Graph, prompt: Any, deps: Any, lane: Lane) -> Any:
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    # The ledger takes the checkpointer's place. A thread that was kept would grow with each replay.
    state = await agent.copy({"checkpointer": None}).ainvoke(
        given if isinstance(given, dict) else {"messages": given}, context=deps
    )
    if "__interrupt__" in state:
        raise Unsupported(_NO_INTERRUPTS)
    structured = state.get("structured_response")
    return str(state["messages"][-1].text) if structured is None else structured


def hosting(agent: Graph) -> AbstractContextManager[object]:
    return nullcontext()


def _cells(agent: Any) -> dict[str, Any]:
    """The variables in which `create_agent` keeps its arguments, by name."""
    with suppress(AttributeError, KeyError, TypeError):
        node = agent.builder.nodes["model"].runnable
        cells = {
            name: cell
            for function in (node.func, node.afunc)
            for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True)
        }
        if {"_execute_model_async", "_execute_model_sync", "default_tools"} <= cells.keys():
            return cells
    raise Unsupported("give it what langchain.agents.create_agent returns, not another graph")


def _attach(agent: Graph, made_with: dict[str, Any]) -> None:
    """Add `Recording` as the agent's innermost middleware.

    LangChain has no way to do that to an agent that exists, so this relies on how `create_agent` is written.
    """
    recording, cell = Recording(), made_with["_execute_model_async"]
    cell.cell_contents = partial(recording.awrap_model_call, handler=cell.cell_contents)
    cell = made_with["_execute_model_sync"]
    cell.cell_contents = partial(recording.wrap_model_call, handler=cell.cell_contents)
    nodes: dict[str, Any] = {name: node.runnable for name, node in agent.builder.nodes.items()}
    if tools := nodes.get("tools"):
        execute = tools._execute_tool_async
        tools._execute_tool_async = lambda request, *more: recording.awrap_tool_call(
            request, lambda changed: execute(changed, *more)
        )
    for node in nodes.values():
        middleware = getattr(getattr(node, "afunc", None), "__self__", None)
        for rule in (
            middleware.interrupt_on.values() if isinstance(middleware, HumanInTheLoopMiddleware) else ()
        ):
            if getattr(rule.get("when"), "func", None) is not _mark:
                rule["when"] = partial(_mark, rule.get("when"))
    _attached.add(agent)


def _mark(when: Callable[[ToolCallRequest], bool] | None, request: ToolCallRequest) -> bool:
    """Say whether to interrupt for a call. In a hosted loop, the call is marked instead."""
    should, lane = when is None or when(request), interface.current_lane.get()
    if should and lane:
        _marked.setdefault(lane, set()).add(request.tool_call["id"])
    return should and not lane


def _schema(tool: BaseTool) -> Json:
    schema: Json = convert_to_openai_tool(tool)["function"].get("parameters", {})
    return schema


def _provider_tools(tools: list[Any]) -> list[str]:
    given = [each for each in tools if isinstance(each, dict) and each.get("type") != "function"]
    return [str(each.get("name") or each.get("type") or next(iter(each))) for each in given]


class Recording(AgentMiddleware):
    """Hands each call to the current lane. Outside a hosted loop it changes nothing."""

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> Any:
        if interface.current_lane.get():
            raise Unsupported("a tool runs its agent with invoke(). Make the tool async, and await ainvoke()")
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        if not (lane := interface.current_lane.get()):
            return await handler(request)
        if not isinstance(request.model, BaseChatModel):
            raise Unsupported(f"its model is a {type(request.model).__name__}, and not a BaseChatModel")
        # The handler makes the typed output from the reply, so it must run on a replay too.
        model = request.model.model_copy()
        vars(model)["ainvoke"] = partial(_ask, lane, request)
        extra = [{"type": "function", "function": each} for each in lane.extra_tools]
        return await handler(request.override(model=model, tools=[*request.tools, *extra]))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        lane, asked, tool = interface.current_lane.get(), request.tool_call, request.tool
        if not lane or not (tool or any(each["name"] == asked["name"] for each in lane.extra_tools)):
            return await handler(request)

        async def run(changed: Json, approved: bool) -> Any:
            assert tool
            raising = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
            own = request.override(tool=raising, tool_call={**asked, "args": asked["args"] | changed})
            try:
                return _recorded(await handler(own), own)
            except ToolException as error:
                return interface.result_of_error(error, str(error))
            except GraphInterrupt:
                raise Unsupported(_NO_INTERRUPTS) from None

        schema = _schema(tool) if tool else {}
        properties = schema.get("properties", {}).items()
        defaults = {name: each["default"] for name, each in properties if "default" in each}
        call = interface.ToolCall(
            asked["id"] or "",
            asked["name"],
            interface.as_text(defaults | asked["args"]),
            tool.description if tool else "",
            schema,
            run,
            needs_approval=asked["id"] in _marked.get(lane, ()),
        )
        answer = await lane.tool(call)
        if answer.nested:
            with answer.nested:
                return await handler(request)
        return _restored(answer, request)


async def _ask(
    lane: Lane, request: ModelRequest, history: list[BaseMessage], config: Any = None, **bound: Any
) -> BaseMessage:
    model, system = request.model, request.system_message
    talk = history[1:] if system else history

    def prompt() -> interface.Prompt:
        tools = [convert_to_openai_tool(each) for each in request.tools if isinstance(each, BaseTool)]
        tools += [interface.offered(**each) for each in lane.extra_tools]
        return interface.Prompt(str(system.text) if system else "", list(map(_as_chat, talk)), tools)

    async def send(added: interface.Additions) -> interface.Reply:
        sent = [_with_notes(system, added.notes), *talk] if added.notes else history
        fields = type(model).model_fields
        named: Json = ({"extra_headers": added.headers} if "default_headers" in fields else {}) | bound
        if not (on_text := added.on_text):
            return _reply(await model.ainvoke(sent, config, **named), added)
        usage: Json = {"stream_usage": True} if "stream_usage" in fields else {}
        whole: Any = None
        async for chunk in model.astream(sent, config, **named | usage):
            on_text("text", str(chunk.text))
            whole = whole + chunk if whole else chunk
        return _reply(messages.message_chunk_to_message(whole), added)

    call = interface.ModelCall(
        str(getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__)),
        interface.api_named(type(model).__name__),
        getattr(model, "openai_api_base", None),
        getattr(model, "max_tokens", None),
        len(talk),
        prompt,
        send,
        _provider_tools(request.tools),
    )
    _marked.pop(lane, None)
    return messages.messages_from_dict([await lane.model(call)])[0]


def _with_notes(system: SystemMessage | None, notes: str) -> SystemMessage:
    content = system.content if system else ""
    if isinstance(content, str):
        return SystemMessage(f"{content}\n\n{notes}".strip())
    return SystemMessage([*content, {"type": "text", "text": notes}])


def _calls(message: AIMessage) -> list[tuple[str, str, str]]:
    return [(each["id"] or "", each["name"], interface.as_text(each["args"])) for each in message.tool_calls]


def _reply(message: BaseMessage, added: interface.Additions) -> interface.Reply:
    assert isinstance(message, AIMessage)
    for call in message.tool_calls:
        call["id"] = added.own_id(call["id"])
    used: Any = message.usage_metadata or {}
    sent, written = used.get("input_token_details", {}), used.get("output_token_details", {})
    counts = [used.get("input_tokens"), used.get("output_tokens"), sent.get("cache_read")]
    counts += [sent.get("cache_creation"), written.get("reasoning")]
    return interface.Reply(
        interface.as_json(messages.message_to_dict(message)),
        str(message.text) or None,
        _calls(message),
        TokenCounts(*(each or 0 for each in counts)),
    )


def _as_chat(message: BaseMessage) -> Json:
    if isinstance(message, AIMessage):
        return interface.said(str(message.text), _calls(message))
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": str(message.text)}
    return {"role": "system" if isinstance(message, SystemMessage) else "user", "content": str(message.text)}


def _recorded(result: Any, request: ToolCallRequest) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        # LangChain takes a ValidationError for bad arguments, even if the tool raised it after its effect.
        tool = request.tool
        if tool and result.text.startswith(_BAD_ARGUMENTS) and _fits(tool, request.tool_call["args"]):
            raise RuntimeError(result.text)
        raise ToolError(result.text)
    if not isinstance(result, ToolMessage):
        return {FRAMEWORKS_OWN: {"results": list(_dumped(result if isinstance(result, list) else [result]))}}
    if result.artifact is not None or not isinstance(result.content, str):
        content = (
            result.content if isinstance(result.content, str) else list(map(_without_id, result.content))
        )
        return {FRAMEWORKS_OWN: interface.as_json({"content": content, "artifact": result.artifact})}
    # LangChain has made text of the result. Hooks and people are better served by its data.
    with suppress(ValueError, RecursionError):
        data = json.loads(result.content)
        if isinstance(data, dict | list) and interface.as_text(data) == result.content:
            return data
    return result.content


def _without_id(block: Any) -> Any:
    """Drop the random id that LangChain gives a block, or no read would ever give the same result twice."""
    if isinstance(block, dict) and str(block.get("id")).startswith("lc_"):
        return {name: value for name, value in block.items() if name != "id"}
    return block


def _fits(tool: BaseTool, arguments: Json) -> bool:
    schema = tool.tool_call_schema
    with suppress(ValidationError):
        return (
            inspect.isclass(schema)
            and issubclass(schema, BaseModel)
            and bool(schema.model_validate(arguments))
        )
    return False


def _dumped(results: list[Any]) -> Iterator[Json]:
    for each in results:
        if isinstance(each, Command):
            update = dict(each.update or {})
            said = messages.messages_to_dict(messages.convert_to_messages(update.pop("messages", ())))
            yield interface.as_json({"update": update, "messages": said, "goto": each.goto})
        else:
            yield interface.as_json({"messages": messages.messages_to_dict([each])})


def _restored(answer: interface.Answer, request: ToolCallRequest) -> Any:
    text = answer.value if isinstance(answer.value, str) else interface.as_text(answer.value)
    own = answer.own or {"content": text}
    if "results" not in own:
        return ToolMessage(
            **own,
            name=request.tool_call["name"],
            tool_call_id=request.tool_call["id"],
            status="error" if answer.failed else "success",
        )
    results: list[Any] = []
    for each in own["results"]:
        said = messages.messages_from_dict(each["messages"])
        results.append(
            Command(update=each["update"] | {"messages": said}, goto=each["goto"])
            if "update" in each
            else said[0]
        )
    return results[0] if len(results) == 1 else results
