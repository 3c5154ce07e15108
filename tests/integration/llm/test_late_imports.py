"""Model calls in a new process, while another thread imports a library for the first time."""

import asyncio
import subprocess
import sys

import pytest

from perdure.activities.core.model_clients import ModelClients
from perdure.activities.llm import requesting
from perdure.activities.llm.providers.interface import Request
from perdure.context import parts
from perdure.testing.model import ScriptedModel


@pytest.mark.parametrize("module", ["httpx", "perdure.activities.llm.providers.gemini"])
def test_no_reply_is_lost_while_a_tool_or_another_model_imports(module):
    done = subprocess.run([sys.executable, __file__, module], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


async def ask_while_importing(url, module):
    messages = [parts.literal("system", "Greet."), parts.literal("user", "Hello.")]
    request = Request(messages, {"model": "m"}, {}, (), 1000, url, "key", {}, 120, ModelClients())
    async with request.clients.closing:
        await requesting.ask("chat", request)
        importing = asyncio.create_task(asyncio.to_thread(__import__, module))
        while not importing.done():
            assert (await requesting.ask("chat", request)).text == "Hello."
        await importing


if __name__ == "__main__":
    with ScriptedModel(["Hello."]) as model:
        asyncio.run(ask_while_importing(model.url, sys.argv[1]))
