"""`Each` over many items: does it stay inside Temporal's limits, and does an item's cost stay flat?

python -m benchmarks.each [--items 5000] [--body step|agent] [--local] [--json]
"""

import argparse
import asyncio
import sys
import time
from collections.abc import Iterator
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowHistory

from benchmarks.rig import new_stack, show
from perdure import Agent, Each, Pipeline, step
from perdure.client import RunHandle
from perdure.client.temporal import connect_temporal
from perdure.testing import ModelRequest

LIMITS = {
    "longest_history_events": 51_200,
    "largest_history_bytes": 50 * 2**20,
    "largest_payload_bytes": 2 * 2**20,
}


@step
async def work(item: int) -> int:
    return item * 2


def double(request: ModelRequest) -> str:
    return str(int(request.step.removeprefix("work[").removesuffix("]")) * 2)


def payload_sizes(message: Any) -> Iterator[int]:
    if isinstance(message, Payload):
        yield message.ByteSize()
        return
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        if field.message_type.GetOptions().map_entry:
            children = list(value.values())
        else:
            children = [value] if hasattr(value, "ListFields") else list(value)
        for child in children:
            if hasattr(child, "ListFields"):
                yield from payload_sizes(child)


async def histories(temporal: Client, workflow_id: str) -> list[WorkflowHistory]:
    run_id = (await temporal.get_workflow_handle(workflow_id).describe()).raw_info.first_run_id
    found = []
    while run_id:
        found.append(await temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history())
        run_id = (
            found[-1].events[-1].workflow_execution_continued_as_new_event_attributes.new_execution_run_id
        )
    return found


async def milliseconds_an_item(run: RunHandle) -> list[float]:
    """For each fifth of the items, in the order in which they ended. A quadratic cost makes these grow."""
    ends = [entry.at for entry in await run.ledger(payloads=False) if entry.kind == "done"]
    fifth = (len(ends) - 1) // 5
    spans = [ends[(number + 1) * fifth] - ends[number * fifth] for number in range(5)]
    return [round(span.total_seconds() * 1000 / fifth, 1) for span in spans]


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    body = work if options.body == "step" else Agent("work", writes=int)
    each = Each("all", over="input", steps=[body], concurrency=options.concurrency)
    pipeline = Pipeline("each", input=list[int], steps=[each], local_activities=options.local)
    items = list(range(options.items))
    async with new_stack(double) as harness, harness.serve(pipeline):
        client = await harness.connect()
        began = time.monotonic()
        run = await client.start(pipeline, items)
        result = await run.result()
        seconds = time.monotonic() - began
        found = await histories(await connect_temporal(harness.settings), run.id)
        fifths = await milliseconds_an_item(run)
    figures = {
        "longest_history_events": max(len(history.events) for history in found),
        "largest_history_bytes": max(sum(event.ByteSize() for event in history.events) for history in found),
        "largest_payload_bytes": max(
            size for h in found for event in h.events for size in payload_sizes(event)
        ),
    }
    return {
        **{name: getattr(options, name) for name in ("items", "body", "local", "concurrency")},
        "correct": result == [item * 2 for item in items],
        "inside_limits": all(figures[name] < limit for name, limit in LIMITS.items()),
        **figures,
        "executions": len(found),
        # No item fails, so these are timeouts: a sign that the machine was overloaded.
        "activities_retried": sum(
            event.activity_task_started_event_attributes.attempt > 1 for h in found for event in h.events
        ),
        "seconds": round(seconds, 1),
        "ms_an_item_by_fifth": fifths,
        "last_fifth_over_first": round(fifths[-1] / fifths[0], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--body", choices=["step", "agent"], default="step")
    parser.add_argument("--local", action="store_true", help="use local activities")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.items < 10:
        parser.error("--items must be at least 10")
    report = asyncio.run(measure(options))
    show(report, options.json)
    sys.exit(not (report["correct"] and report["inside_limits"]))


if __name__ == "__main__":
    main()
