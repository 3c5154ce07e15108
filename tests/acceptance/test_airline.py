"""Real traffic: 100 recorded GPT-4o conversations from tau-bench, replayed through the real stack.

Perdure's own agent gets them all. Each framework gets a different tenth, or all of them with FULL_SIZE=1.
"""

import asyncio
import json
import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest

from perdure import Agent, Call, Hosted, Pipeline, tool
from perdure.testing import reply
from tests.frameworks import FRAMEWORKS, agent_of, with_schema

DATA = Path(__file__).parents[3] / "shared/data/airline/conversations.jsonl"
WRITES = ("book_", "cancel_", "update_", "send_")

pytestmark = pytest.mark.skipif(
    not DATA.exists(), reason="../shared/data/airline is not beside this checkout"
)


def recorded_turns(messages):
    """Each assistant message with what answered it. One with no call becomes `reply_to_customer`."""
    turns = []
    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        following = messages[index + 1]["content"] if index + 1 < len(messages) else ""
        if message.get("tool_calls"):
            [call] = message["tool_calls"]
            asked = reply.ToolCall(call["function"]["name"], call["function"]["arguments"], id=call["id"])
            turns.append((reply.calls(asked, content=message["content"]), following))
        else:
            turns.append((reply.call("reply_to_customer", text=message["content"]), following))
    return turns


def own_agent(instructions, names, receive):
    def replaying(name):
        @tool(effect=effect_of(name), name=name)
        async def replay(call: Call, **arguments) -> str:
            return receive(name, arguments, call)

        return replay

    return Agent("agent", instructions=instructions, tools=[replaying(name) for name in names])


def hosted_agent(framework, instructions, names, receive):
    def replaying(name):
        async def replay(**arguments):
            return receive(name, arguments, Call.current())

        return with_schema(framework, name, replay)

    agent = agent_of(framework, *map(replaying, names), instructions=instructions)
    return Hosted("agent", agent, tools={name: tool(effect=effect_of(name)) for name in names})


def effect_of(name):
    return "once" if name.startswith(WRITES) else "read"


@pytest.mark.parametrize("framework", [None, *FRAMEWORKS])
async def test_every_recorded_call_arrives_once_and_in_order(harness, client, model, framework):
    conversations = [json.loads(line) for line in DATA.read_text().splitlines()]
    whole = not framework or os.environ.get("FULL_SIZE") == "1"
    if not whole:
        conversations = conversations[FRAMEWORKS.index(framework) :: 10]
    recordings = {
        harness.unique(f"air-{each['task']}-{each['trial']}"): each["messages"] for each in conversations
    }
    turns = {run: recorded_turns(messages) for run, messages in recordings.items()}
    arrived = defaultdict(list)

    def receive(name, arguments, call):
        arrived[call.run].append((name, arguments, call.key))
        return turns[call.run][len(arrived[call.run]) - 1][1]

    def script(request):
        recorded = turns[request.run]
        assert request.results == [result for _, result in recorded[: request.turn][-1:]]
        return recorded[request.turn][0] if request.turn < len(recorded) else reply.text("Goodbye.")

    model.script = script
    names = sorted({answer.tool_calls[0].name for each in turns.values() for answer, _ in each})
    instructions = conversations[0]["messages"][0]["content"]
    agent = (partial(hosted_agent, framework) if framework else own_agent)(instructions, names, receive)
    # Half the conversations go each way.
    pipelines = [Pipeline("ordinary", steps=[agent]), Pipeline("local", steps=[agent], local_activities=True)]
    room = asyncio.Semaphore(10)

    async def converse(number, run_id):
        async with room:
            run = await client.start(pipelines[number % 2], recordings[run_id][1]["content"], id=run_id)
            return await run.result(600)

    async with harness.serve(*pipelines):
        results = await asyncio.gather(*(converse(number, run) for number, run in enumerate(recordings)))

    assert results == ["Goodbye."] * (100 if whole else 10)
    for run, recorded in turns.items():
        expected = [
            (answer.tool_calls[0].name, json.loads(answer.tool_calls[0].argument_text))
            for answer, _ in recorded
        ]
        assert [(name, arguments) for name, arguments, _ in arrived[run]] == expected
    calls = [call for each in arrived.values() for call in each if call[0] != "reply_to_customer"]
    keys = [key for name, _, key in calls if name.startswith(WRITES)]
    assert len(set(keys)) == len(keys) > 0
    if whole:
        assert (len(calls), len(keys)) == (621, 149)
