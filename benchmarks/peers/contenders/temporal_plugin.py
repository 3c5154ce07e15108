"""Temporal's OpenAI Agents plugin: `Runner.run` in a workflow, with the tool as an activity.

Each request is stored in the workflow's history. So a trimmed run goes in stretches, drops old turns
between them, and continues as new when Temporal suggests it.
"""

from contextlib import AbstractAsyncContextManager
from typing import Any

from agents import Agent, MaxTurnsExceeded, OpenAIProvider, Runner, set_trace_processors, set_tracing_disabled
from temporalio import workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from benchmarks.peers.contenders import Contender, temporal_worker
from benchmarks.peers.contenders.temporal_worker import ACTIVITIES, TIMEOUT
from benchmarks.peers.workload import INSTRUCTIONS, MAX_TURNS, MODEL, MOST_TURNS_KEPT, Job, trim


@workflow.defn(name="job")
class AgentRun:
    @workflow.run
    async def run(self, job: Job, history: list[Any]) -> str:
        tool = activity_as_tool(ACTIVITIES[job.tool], start_to_close_timeout=TIMEOUT)
        agent = Agent(name="clerk", instructions=INSTRUCTIONS, model=MODEL, tools=[tool])
        # Content parts, because version 1.1 fails on a plain string with openai 3.76.
        history = history or [{"role": "user", "content": [{"type": "input_text", "text": job.brief}]}]
        while True:
            turns = MOST_TURNS_KEPT + 1 - len(history) // 2 if job.trimmed else MAX_TURNS
            try:
                return str((await Runner.run(agent, history, max_turns=turns)).final_output)
            except MaxTurnsExceeded as stopped:
                assert stopped.run_data
                history = trim([*history, *(item.to_input_item() for item in stopped.run_data.new_items)])
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[job, history])


def serve(name: str) -> AbstractAsyncContextManager[Contender]:
    # By default the SDK sends traces to OpenAI.
    set_tracing_disabled(True)
    set_trace_processors([])
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT),
        model_provider=OpenAIProvider(use_responses=False),
        add_temporal_spans=False,
    )
    return temporal_worker.serve(name, AgentRun, [[]], plugins=[plugin])
