"""Makes the same agent in each framework, as its own docs would. None of it knows of Perdure.

A framework is imported only where it is used, since each adds seconds to the start of a worker.
"""

import functools
import inspect
import os
import typing

import pydantic_core
from openai import AsyncOpenAI

from perdure.testing import reply

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langchain")


def model_of(framework, name="scripted"):
    """The model at OPENAI_BASE_URL. Its SDK makes no retries, so that tests can count requests."""
    url = os.environ["OPENAI_BASE_URL"]
    if framework == "langchain":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=name, base_url=url, api_key="scripted", max_retries=0)
    client = AsyncOpenAI(base_url=url, api_key="scripted", max_retries=0)
    if framework == "pydantic_ai":
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))
    import agents

    return agents.OpenAIChatCompletionsModel(name, client)


def agent_of(
    framework, *tools, instructions="You are a clerk.", output=None, marked=(), name="clerk", **more
):
    """`marked` names the tools that need approval. A function's first parameter `deps` gets the dependencies.

    `instructions` may be a function. A tool that is not a function is taken to be the framework's own.
    """
    model = more.pop("model", None) or model_of(framework)
    tools = [_tool(framework, each, marked) if inspect.isroutine(each) else each for each in tools]
    dynamic = callable(instructions)
    if framework == "pydantic_ai":
        import pydantic_ai

        return pydantic_ai.Agent(
            model, name=name, instructions=instructions, tools=tools, output_type=output or str, **more
        )
    if framework == "openai_agents":
        import agents

        told = (lambda context, agent: instructions()) if dynamic else instructions
        return agents.Agent(name, instructions=told, model=model, tools=tools, output_type=output, **more)
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, dynamic_prompt
    from langchain.agents.structured_output import ToolStrategy

    middleware = [HumanInTheLoopMiddleware(dict.fromkeys(marked, True))] if marked else []
    middleware += [dynamic_prompt(lambda request: instructions())] if dynamic else []
    return create_agent(
        model,
        tools,
        system_prompt=None if dynamic else instructions,
        response_format=output and ToolStrategy(output),
        middleware=[*middleware, *more.pop("middleware", ())],
        **more,
    )


def _tool(framework, function, marked):
    name = function.__name__
    if "deps" in inspect.signature(function).parameters:
        function = _given_deps(framework, function)
    if framework == "pydantic_ai":
        import pydantic_ai

        return pydantic_ai.Tool(function, requires_approval=name in marked)
    if framework == "openai_agents":
        import agents

        return agents.function_tool(function, needs_approval=name in marked, strict_mode=False)
    from langchain_core.tools import StructuredTool

    kind = "coroutine" if inspect.iscoroutinefunction(function) else "func"
    return StructuredTool.from_function(**{kind: function}, name=name, description=name)


def _given_deps(framework, function):
    import agents
    import pydantic_ai
    from langchain.tools import ToolRuntime

    kind, attribute = {
        "pydantic_ai": (pydantic_ai.RunContext[typing.Any], "deps"),
        "openai_agents": (agents.RunContextWrapper[typing.Any], "context"),
        "langchain": (ToolRuntime[typing.Any], "context"),
    }[framework]

    @functools.wraps(function)
    async def given(runtime, *arguments, **named):
        return await function(getattr(runtime, attribute), *arguments, **named)

    first, *others = inspect.signature(function).parameters.values()
    given.__signature__ = inspect.Signature([first.replace(name="runtime", annotation=kind), *others])
    given.__annotations__ = {"runtime": kind} | {each.name: each.annotation for each in others}
    del given.__wrapped__
    return given


def with_schema(framework, name, function):
    """A tool that takes any arguments."""
    import agents
    import pydantic_ai
    from langchain_core.tools import StructuredTool

    schema = {"type": "object", "properties": {}, "additionalProperties": True}
    if framework == "pydantic_ai":
        return pydantic_ai.Tool.from_schema(function, name, name, schema)
    if framework == "langchain":
        return StructuredTool(name=name, description=name, args_schema=schema, coroutine=function)

    async def invoke(context, arguments):
        return await function(**pydantic_core.from_json(arguments))

    return agents.FunctionTool(name, name, schema, invoke, strict_json_schema=False)


def as_tool(framework, nested, name):
    """A tool that runs `nested`, and the `tools=` that says so."""
    if framework == "openai_agents":
        return nested.as_tool(name, name), {}

    async def ask(input: str) -> str:
        if framework == "pydantic_ai":
            return (await nested.run(input)).output
        return (await nested.ainvoke({"messages": [input]}))["messages"][-1].text

    ask.__name__ = name
    return ask, {name: nested}


def typed_answer(request, value):
    """The reply that gives a typed output. Two of the frameworks ask for it through a tool."""
    final = [name for name in request.tools if name == "final_result" or name[0].isupper()]
    return reply.call(final[0], **value) if final else reply.json(value)
