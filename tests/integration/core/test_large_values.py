"""Large values are worked on away from the event loop, which every run of a worker shares."""

import contextlib
import sys
import threading

from pydantic import BaseModel, field_serializer
from temporalio import activity

from perdure import Agent, Choose, Pipeline, Wait, check, step, tool
from perdure.testing import reply


class Row(BaseModel):
    id: int
    name: str
    tags: list[str]


def rows(count):
    return [{"id": number, "name": f"item number {number}", "tags": ["a", "b"]} for number in range(count)]


class Work:
    """What activities have done on the event loop's thread."""

    calls_about_values = 0
    longest_json = 0


@contextlib.contextmanager
def work_on_loop():
    work = Work()

    def note(frame, event, returned):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(("perdure.values", "perdure.store.payloads")) or not activity.in_activity():
            return
        if event == "call":
            work.calls_about_values += 1
            if frame.f_code.co_name == "decode" and module == "perdure.store.payloads":
                work.longest_json = max(work.longest_json, len(frame.f_locals["body"]))

    sys.setprofile(note)
    try:
        yield work
    finally:
        sys.setprofile(None)


async def test_a_tool_result_of_5_7_mb_is_stored_and_read_off_the_loop(harness, client, model):
    @tool(effect="read")
    def export() -> list[dict]:
        """Export everything."""
        return rows(100_000)

    model.script = lambda request: reply.text("done") if request.turn else reply.call("export")
    async with harness.serve(Pipeline("p", steps=[Agent("agent", tools=[export])])):
        with work_on_loop() as work:
            run = await client.start("p")
            assert await run.result(120) == "done"
    assert "The whole has 5677781 characters" in model.requests[-1].text
    assert 0 < work.calls_about_values < 20_000
    assert 0 < work.longest_json < 300_000


async def test_large_inputs_events_and_arguments_are_validated_off_the_loop(harness, client):
    count = 20_000

    @check
    def complete(input: list[Row], more: list[Row]) -> bool:
        return len(input) == len(more) == count

    @step
    def total(input: list[Row], more: list[Row]) -> int:
        return len(input) + len(more)

    def size(input: list[Row]) -> str:
        return "large"

    steps = [Wait("more", event=list[Row]), complete, Choose("sum", by=size, cases={"large": total})]
    async with harness.serve(Pipeline("p", input=list[Row], steps=steps)):
        with work_on_loop() as work:
            run = await client.start("p", rows(count))
            await run.send("more", rows(count), wait=60)
            assert await run.result(120) == 2 * count
    assert 0 < work.calls_about_values < count


async def test_a_large_value_is_stored_away_from_the_event_loop(harness, client):
    threads = set()

    class Line(BaseModel):
        cents: int

        @field_serializer("cents")
        def note_the_thread(self, cents):
            threads.add(threading.current_thread())
            return cents

    @step
    async def lines() -> list[Line]:
        return [Line(cents=cents) for cents in range(5000)]

    @step
    async def total(lines: list[Line]) -> int:
        return sum(line.cents for line in lines)

    async with harness.serve(Pipeline("p", steps=[lines, total])):
        assert await (await client.start("p")).result(60) == sum(range(5000))
    assert threads and threading.current_thread() not in threads
