"""Pipelines on Firecracker: an approval wakes a VM, warm and then cold, and programs wait in mid-command."""

import json

import pytest

from perdure import Agent, Pipeline, Sandbox, tool
from perdure.definitions import App
from perdure.examples.coding import demo, project
from perdure.examples.coding.git_server import git
from perdure.testing import eventually, reply
from perdure.workers.cli import building
from tests.acceptance.test_parked_programs import test_programs_wait_a_minute_through_the_death_of_their_host
from tests.firecracker.workers import LIMIT, start_vm_worker
from tests.vmhost.sandbox import ASK_WITNESS, WITNESS
from tests.waiting import open_request

__all__ = ["start_vm_worker", "test_programs_wait_a_minute_through_the_death_of_their_host"]

pytestmark = pytest.mark.timeout(4 * LIMIT)
NAME_THE_VMM = "grep -ao FIRECK /sys/firmware/acpi/tables/DSDT | head -1"


@tool(effect="idempotent", approval=True)
async def publish(part: int) -> str:
    """Publish a part of the report."""
    return f"published {part}"


report = Pipeline(
    "report",
    steps=[Agent("writer", instructions="Write it.", tools=[publish], sandbox=Sandbox(timeout=LIMIT))],
)


async def test_an_approval_wakes_a_firecracker_vm(start_vm_worker, harness, client, model):
    model.script = {
        "writer": [
            reply.call("shell", command=f"{NAME_THE_VMM}; echo draft >report; {WITNESS}{ASK_WITNESS}"),
            reply.call("publish", part=1),
            reply.call("shell", command=ASK_WITNESS),
            reply.call("publish", part=2),
            reply.call("shell", command=f"cat report; {ASK_WITNESS}"),
            reply.text("done"),
        ]
    }

    async def its_vms():
        return [machine for machine in await client.vms() if machine.run == run.id]

    async def parked_for(part):
        requests, machines = (await run.show()).requests, await its_vms()
        assert [request.arguments for request in requests] == [{"part": part}]
        assert [machine.tier for machine in machines] == ["warm"]
        return requests[0].id, machines[0].host

    first = await start_vm_worker("first")
    async with harness.serve(report):
        run = await client.start(report, id=harness.unique("report"))
        request, first_host = await eventually(lambda: parked_for(1), timeout=LIMIT, interval=1)
        await client.approve(request, by="editor")
        request, host = await eventually(lambda: parked_for(2), timeout=LIMIT, interval=1)
        assert host == first_host

        first.kill()
        await start_vm_worker("second")
        await client.approve(request, by="editor")
        assert await run.result(timeout=LIMIT) == "done"

    messages = model.requests[-1].messages
    started, _, warm, _, cold = (message["content"] for message in messages if message["role"] == "tool")
    lines = started.splitlines()
    witness = lines[lines.index("FIRECK") + 1]
    assert f"{witness} 1 100" in started
    assert f"{witness} 2 101" in warm
    assert f"draft\n{witness} 3 102" in cold
    assert [machine.host for machine in await its_vms()] != [first_host]


async def test_mini_swe_agent_mends_a_test_and_its_push_waits(start_vm_worker, harness, client, tmp_path):
    async with demo.team(tmp_path / "team", harness.settings, None) as team:
        team.begin_again()
        await building.prepare_images_of(App([team.pipeline]), harness.settings)
        await start_vm_worker("only", json.loads((tmp_path / "team/ports.json").read_text()).values())
        async with harness.serve(team.pipeline):
            run = await client.start(team.pipeline, project.TASK)
            request = await open_request(run, timeout=3 * LIMIT)
            assert request.arguments["url"].endswith("/git-receive-pack") and not team.server.pushes
            await client.approve(request.id)
            report = await run.result(LIMIT)
    pushed = git("-C", project.origin(team.repository, team.server), "rev-parse", "main").decode().strip()
    assert (report.commit, report.passes, report.pushed, len(team.server.pushes)) == (pushed, True, True, 1)
