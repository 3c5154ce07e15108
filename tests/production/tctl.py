"""`make test-tctl`: the commands that the docs give for Temporal's older CLI, run as they stand there."""

import os
import re
import shutil
from pathlib import Path

from perdure import Approval, Pipeline, step
from perdure.testing import eventually
from perdure.testing.harness import run_command

PAGE = Path(__file__).parents[2] / "docs/temporal-workers.md"


@step
def order(input: dict) -> str:
    return f"Ordered {input['item']}."


async def test_tctl_starts_queries_and_approves_a_run(harness, client, tmp_path):
    assert shutil.which("tctl"), "This test needs `tctl` on PATH."
    start, query, approve, observe = re.findall(r"^tctl .*", PAGE.read_text(), re.MULTILINE)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "TEMPORAL_CLI_ADDRESS": harness.stack.temporal.address,
    }

    async def run(command):
        command = command.replace("--taskqueue perdure", f"--taskqueue {harness.task_queue}")
        done = await run_command(["sh", "-c", command], env, 60)
        assert done.code == 0, done
        return done.stdout

    async def open_request():
        return re.search(r'"id":"(\w+)"', await run(query))

    async with harness.serve(Pipeline("procurement", steps=[Approval("ok"), order])):
        await run(start)
        request = (await eventually(open_request))[1]
        await run(approve.replace("REQUEST", request))
        assert "Ordered laptops." in await run(observe)
    assert (await client.request(request)).status == "used"
