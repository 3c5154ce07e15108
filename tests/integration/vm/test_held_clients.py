"""Held requests of clients that are less plain than one `curl`."""

import os
from datetime import timedelta

from perdure import Allow, Command, Pipeline, Sandbox
from perdure.examples.coding import git_server, project
from perdure.examples.coding.app import is_push
from perdure.testing import eventually
from tests.bank import Bank
from tests.sandboxing import LONG, hosting
from tests.waiting import entries, open_request, open_requests

PYTHON = """
import urllib.request as u
request = u.Request("{url}/pay", iter([b"in ", b"pieces"]), method="DELETE")
print(u.urlopen(request, timeout=10).read().decode())
"""


async def test_requests_that_wait_together_are_each_decided(harness, client):
    with Bank() as bank:
        rule = Allow(bank.host, methods=["POST", "DELETE"], approval=True)
        program = f"""
            python3 -c '{PYTHON.format(url=bank.url)}' > python & {bank.pay("no")} > refused &
            {bank.pay("expects")} -H 'Expect: 100-continue' > curl
            wait; cat refused; grep -c receipt python curl
        """
        steps = [Command("pay", program, sandbox=Sandbox(allow=[rule]))]
        async with hosting(harness, Pipeline("p", steps=steps, local_activities=True)):
            run, seen = await client.start("p"), []
            for _ in range(3):
                seen.append(request := (await open_requests(run, 1, seen, LONG))[0])
                await (client.reject if request.arguments["body"] == "no" else client.approve)(
                    request.id, by="ann"
                )
            assert await run.result(LONG) == "Perdure egress: Rejected by ann.\npython:1\ncurl:1\n"
    assert sorted((each.method, each.body) for each in bank.seen) == [
        ("DELETE", b"in pieces"),
        ("POST", b"expects"),
    ]
    assert not (await run.audit()).faults


async def test_a_request_that_expires_is_refused(harness, client):
    with Bank() as bank:
        command = Command(
            "pay", f"{bank.pay()} -w %{{http_code}}", sandbox=bank.sandbox(expires=timedelta(seconds=1))
        )
        async with hosting(harness, Pipeline("p", steps=[command])):
            printed = await (await client.start("p")).result(LONG)
    assert "expired" in printed and printed.endswith("403") and not bank.seen


async def test_a_fetch_and_a_large_push_need_one_approval(harness, client, tmp_path):
    with git_server.serve(tmp_path / "origins") as server:
        project.create(tmp_path / "repo", server)
        (tmp_path / "repo/large").write_bytes(os.urandom(1_200_000))
        sandbox = Sandbox(
            packages=["git"],
            files={".": tmp_path / "repo"},
            allow=[Allow(server.host, methods=["POST"], approval=is_push)],
        )
        program = "git clone -q $(git remote get-url origin) /tmp/copy && git add . && git commit -qm More"
        steps = [Command("push", f"{program} && git push -q origin main && ls /tmp/copy", sandbox=sandbox)]
        async with hosting(harness, Pipeline("p", steps=steps)):
            run = await client.start("p")
            request = await open_request(run, timeout=LONG)
            assert "refs/heads/main" in request.arguments["body_begins"] and not server.pushes
            await client.approve(request.id)
            assert await run.result(LONG) == "prices.py\ntest_prices.py\n"
    assert server.pushes == [await run.read(request.arguments["body"]["sha256"])]
    assert len(await entries(run, "request")) == 1


async def test_a_host_that_is_stopped_hands_its_program_on(harness, client):
    with Bank() as bank:
        program = f"echo $RANDOM; {bank.pay()}; until curl -s {bank.url}/slow; do :; done; {bank.pay('6')}"
        async with harness.serve(
            Pipeline("p", steps=[Command("pay", program, sandbox=bank.sandbox(approval=False))])
        ):
            host = await harness.vmhost(env={"PERDURE_DRAIN_SECONDS": "1"})
            run = await client.start("p")
            await eventually(lambda: any(each.path == "/slow" for each in bank.seen), timeout=LONG)
            await host.stop()
            bank.gate.set()
            await harness.vmhost()
            assert (await run.result(LONG)).endswith("receipt 1receipt 1receipt 2")
    assert bank.paid == ["5", "6"] and not (await run.audit()).faults
