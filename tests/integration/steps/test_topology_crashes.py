"""One SIGKILL catches every topology half way. Each ends as it does undisturbed."""

import asyncio
from collections import Counter
from pathlib import Path

from perdure.testing import eventually, reply
from perdure.testing.reply import ToolCall
from tests.waiting import has_status

APP = Path(__file__).with_name("topology_app.py")
EFFECTS = {
    "parallel": ["before", "after before"],
    "each": ["ship 0", "ship 1", "ship 2"],
    "choose": ["before", "after before"],
    "repeat": ["1", "2", "3"],
    "wait": ["before"],
    "later": ["order"],
    "team": ["worker[1]", "worker[2]", "worker[3]"],
    "swarm": ["a#0", "b#1"],
    "board": ["miner"],
}
ASLEEP = ("wait", "later")


def send(request):
    return reply.call("send", text=request.step)


def worker(request):
    if request.turn == 1 and request.step == "worker[2]":
        return reply.call("ponder")
    return f"{request.step} is done." if request.turn else send(request)


SCRIPT = {
    "lead": [
        reply.call("delegate", tasks=[{"worker": "worker", "task": task} for task in "xyz"]),
        lambda request: request.results[0],
    ],
    "worker": worker,
    "a": [send, reply.call("handoff_to_b", note="Yours.")],
    "b": [send, reply.call("ponder"), "Settled."],
    "miner": [
        reply.calls(ToolCall("add_tasks", {"tasks": [{"title": "Dig"}]}), ToolCall("claim_task")),
        send,
        reply.call("ponder"),
        reply.call("finish_task", note="Dug."),
        "Done.",
    ],
}


async def test_every_topology_survives_a_kill(harness, client, model, tmp_path):
    model.script = SCRIPT
    (tmp_path / "route").write_text("a")
    process = await harness.worker(APP, env={"TOPOLOGY_FOLDER": str(tmp_path)})

    async def start(label):
        runs = {name: await client.start(name, 0, id=harness.unique(f"{label}-{name}")) for name in EFFECTS}
        for name in ASLEEP:
            await has_status(runs[name], "waiting")
        return runs

    async def wake(runs):
        await runs["wait"].send("go", "gone", wait=0)
        await runs["later"].send((tmp_path / f"{runs['later'].id}.key").read_text(), "delivered", wait=0)

    async def results(runs):
        return dict(zip(runs, await asyncio.gather(*(run.result(180) for run in runs.values())), strict=True))

    calm = await start("calm")
    await wake(calm)
    expected = await results(calm)

    (tmp_path / "stall").touch()
    killed = await start("killed")
    await eventually(lambda: len(list(tmp_path.glob("*.stalled"))) == len(EFFECTS) - len(ASLEEP))
    process.kill()
    (tmp_path / "stall").unlink()
    # The choice is on record, so it holds though the selector would now choose otherwise.
    (tmp_path / "route").write_text("b")
    await wake(killed)
    await process.restart()

    assert await results(killed) == expected
    assert (
        expected["each"] == ["SHIP 0", "SHIP 1", "SHIP 2"] and expected["board"]["tasks"][0]["note"] == "Dug."
    )
    for name, run in killed.items():
        assert (tmp_path / f"{run.id}.effects").read_text().splitlines() == EFFECTS[name]
    assert set(Counter((each.run, each.step, each.turn) for each in model.requests).values()) == {1}
