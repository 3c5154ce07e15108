"""Tools that a hosted agent has from an MCP server, through its framework's own client."""

import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from agents.mcp import MCPServerStdio
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

from perdure import Hosted, Pipeline, tool
from perdure.testing import reply
from tests.frameworks import agent_of
from tests.repairs import audited
from tests.sandboxing import turns
from tests.waiting import entries, open_request

pytestmark = pytest.mark.filterwarnings("ignore:`langchain.mcp` is in beta")


async def banker(framework, books, started):
    books.touch()
    arguments = [str(Path(__file__).with_name("mcp_bank.py")), str(books)]
    if framework == "openai_agents":
        server = MCPServerStdio(
            {"command": sys.executable, "args": arguments}, client_session_timeout_seconds=60
        )
        return agent_of(framework, mcp_servers=[await started.enter_async_context(server)])
    transport = StdioTransport(sys.executable, arguments)
    started.push_async_callback(transport.close)
    if framework == "pydantic_ai":
        return agent_of(framework, toolsets=[MCPToolset(transport, init_timeout=60)])
    from langchain.mcp import MCPAdapter

    return agent_of(framework, *await (await started.enter_async_context(MCPAdapter(transport))).list_tools())


async def test_they_are_gated_and_rechecked(harness, client, model, framework, tmp_path):
    model.script = turns(reply.call("balance"), reply.call("pay", cents=5))
    tools = {"balance": tool(effect="read"), "pay": tool(effect="once", approval=True)}
    async with AsyncExitStack() as started:
        clerk = Hosted("clerk", await banker(framework, tmp_path / "books", started), tools=tools)
        async with harness.serve(Pipeline("office", steps=[clerk])):
            run = await client.start("office", "Pay.")
            await client.approve((await open_request(run)).id)
            assert "paid 5" in await run.result(90)
            assert [each.tool for each in (await run.preview_rollback("clerk", undo=True)).standing] == [
                "pay"
            ]
    assert (tmp_path / "books").read_text() == "5\n"
    assert len(await entries(run, "used")) == 1 and "100" in model.requests[1].results[0]
    await audited(client, run)


async def test_a_server_that_dies_after_paying_leaves_the_call_in_doubt(
    harness, client, model, framework, tmp_path
):
    model.script = turns(*[reply.call("pay", cents=5, then_die=True)] * 2)
    async with AsyncExitStack() as started:
        clerk = Hosted("clerk", await banker(framework, tmp_path / "books", started))
        async with harness.serve(Pipeline("office", steps=[clerk])):
            run = await client.start("office", "Pay.")
            assert (await open_request(run)).kind == "in_doubt"
    assert (tmp_path / "books").read_text() == "5\n" and len(model.requests) == 1
