"""`Command`: a program in a VM as a step."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from perdure import Agent, Command, File, Pipeline, RunFailed, Sandbox, step
from perdure.testing import eventually
from tests.sandboxing import LONG, hosting, kill_vmms, shell, turns
from tests.waiting import entries


class Order(BaseModel):
    item: str
    count: int


class Report(BaseModel):
    total: int
    sheet: File


@step
def note() -> str:
    return 'say "hé" $HOME\n'


async def test_partitions_go_in_as_files_and_a_typed_result_comes_out(harness, client):
    program = """
        cp /inputs/note.txt sheet.txt; echo working >&2
        total=$(grep -o '[0-9]*' /inputs/input.json)
        printf '{"total": %s, "sheet": {"path": "sheet.txt"}}' $total >$PERDURE_RESULT
    """
    box = Sandbox("box", output_limit=300)
    steps = [
        note,
        Command("report", program, reads=["note"], writes=Report, sandbox=box),
        Command("printed", "seq 1000 | paste -sd, | sed 's/.*/[&]/'", writes=list[int], sandbox=box),
        Command("long", ["seq", "1000"], sandbox=box),
    ]
    async with hosting(harness, Pipeline("p", input=Order, steps=steps)):
        run = await client.start("p", {"item": "pen", "count": 7})
        long = await run.result(LONG)
    state = await run.state()
    assert state["report"].value["total"] == 7
    assert await run.read(state["report"].value["sheet"]["sha256"]) == note().encode()
    assert state["printed"].value == list(range(1, 1001))
    assert long.startswith("1\n2\n") and "All 3893 bytes of the output are in the run's file" in long
    assert (await run.read(long.split()[-1].rstrip(".]"))).split() == [b"%d" % n for n in range(1, 1001)]
    assert not (await run.audit()).faults


async def test_an_agent_is_told_of_the_file_that_has_output_past_the_limit(harness, client, model):
    model.script = turns(
        shell("seq 1000"), shell("seq 1000 | cmp - /var/log/perdure/output-*.log && echo same")
    )
    async with hosting(harness, Pipeline("p", steps=[Agent("agent", sandbox=Sandbox(output_limit=300))])):
        assert await (await client.start("p")).result(LONG) == "same\n"
    assert "All 3893 bytes of the output are in /var/log/perdure/output-" in model.requests[1].results[0]


async def test_a_program_streams_its_output_and_goes_on_after_its_vm_is_lost(harness, client):
    program = "echo begun >> log; me=$RANDOM; echo I am $me; sleep 6; echo still $me $(wc -l < log)"
    async with hosting(harness, Pipeline("p", steps=[Command("count", program, checkpoint_every=1)])):
        run = await client.start("p")
        seen = []

        async def watch():
            async for delta in run.stream():
                seen.append(delta)

        async def midway():
            return seen and [each for each in await entries(run, "checkpoint") if "held" in each.facts]

        watching = asyncio.create_task(watch())
        await eventually(midway, timeout=LONG)
        assert (seen[0].step, seen[0].kind) == ("count", "text") and "still" not in seen[0].text
        kill_vmms(harness)
        result = await run.result(LONG)
        await watching
    me = seen[0].text.split()[-1]
    assert result == seen[-1].text == f"I am {me}\nstill {me} 1\n"
    assert await entries(run, "rewound") and not (await run.audit()).faults


async def test_a_program_that_fails_or_runs_too_long_fails_its_step_and_a_retry_runs_it_again(
    harness, client
):
    program = (
        "echo try >> tries; case $(wc -l < tries) in 1) echo no luck; exit 3;; 2) sleep 99;; esac; echo '{'"
    )
    async with hosting(harness, Pipeline("p", steps=[Command("flaky", program, writes=Order, timeout=3)])):
        run = await client.start("p")
        for expected in (
            "exit code 3.*no luck",
            "exit code 124.*limit of 3 seconds",
            *["not valid JSON"] * 2,
        ):
            with pytest.raises(RunFailed, match=f"(?s){expected}"):
                await run.result(LONG)
            await run.retry()
    # A program that has succeeded is not run again for a result that does not fit.
    assert len(await entries(run, "intent")) == 3
    assert "no luck" not in json.dumps([(e.facts, e.position) for e in await run.ledger(payloads=False)])
