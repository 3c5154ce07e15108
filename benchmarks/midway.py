"""What it costs to park a VM in the middle of a command, and to wake it, beside a bare VMM restore.

python -m benchmarks.midway [--cycles 30] [--runs 10] [--json]

A wake is timed from the approval signal until the waiting `curl` has been given its reply. For storage, each
run writes 1 MiB of random bytes, and then waits in `curl`.
"""

import argparse
import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from benchmarks import rig
from benchmarks.wake import in_tier
from perdure import Allow, Command, Pipeline, Sandbox
from perdure.client import Client
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually
from perdure.testing.harness import Harness
from perdure.vmhost import Spec, Vm, VmHost
from perdure.vmhost.bare import restore_seconds
from perdure.workers.vm import vm_worker


class Bank(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def pipelines() -> Iterator[list[Pipeline]]:
    with HTTPServer(("127.0.0.1", 0), Bank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        sandbox = Sandbox(allow=[Allow(address, methods=["POST"], approval=True)])
        write, pay = "head -c 1M /dev/urandom > data", f"curl -fsS -d $((++count)) http://{address}"
        # The pause keeps the next park out of the time that is measured.
        programs = {"wake": f"{write}; while {pay}; do sleep 0.2; done", "parked": f"{write}; {pay}"}
        yield [Pipeline(name, steps=[Command("pay", run, sandbox=sandbox)]) for name, run in programs.items()]
        server.shutdown()


async def wakes(harness: Harness, client: Client, host: VmHost, tier: str, cycles: int) -> dict[str, Any]:
    workflows = await connect_temporal(harness.settings)
    run = await client.start("wake")
    bare, replies = [], []
    request = await rig.next_request(run)
    for _ in range(cycles):
        await eventually(lambda: in_tier(client, run, tier))
        bare.append(await restore_seconds(host, Spec()))
        sent = time.time()
        await workflows.get_workflow_handle(run.id).signal("approve", {"id": request.id})
        # Polling would take processor time from what is being measured.
        await asyncio.sleep(1)
        seq, request = request.seq, await rig.next_request(run, request.id)
        [delivery] = (each for each in await run.ledger(after=seq, payloads=False) if each.kind == "delivery")
        replies.append(delivery.at.timestamp() - sent)
    await run.cancel()
    below, above = rig.spread(bare), rig.spread(replies)
    return {
        f"{tier}_bare_restore_ms": below,
        f"{tier}_signal_to_reply_ms": above,
        f"{tier}_over_bare": round(above["p50"] / below["p50"], 2),
    }


async def storage(client: Client, host: VmHost, count: int) -> dict[str, Any]:
    ids = []
    for _ in range(count):
        run = await client.start("parked")
        await rig.next_request(run)
        ids.append(run.id)
    machines = [each.id for each in await client.vms() if each.run in ids]
    stored = [await host.store.stored_bytes("default", each) / 2**20 for each in machines]
    return {
        "parked_runs": len(machines),
        "vmm_processes": sum(host.pid(Vm("default", each)) is not None for each in machines),
        "mib_written_a_run": 1,
        "mib_stored_a_run_most": round(max(stored), 2),
    }


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    report: dict[str, Any] = {"cycles": options.cycles}
    with pipelines() as served:
        async with rig.new_stack(None) as harness, harness.serve(*served):
            client = await harness.connect()
            for tier, warm_seconds in (("warm", "3600"), ("cold", "0")):
                os.environ["PERDURE_VM_WARM_SECONDS"] = warm_seconds
                async with vm_worker(harness.settings) as host:
                    report |= await wakes(harness, client, host, tier, options.cycles)
            async with vm_worker(harness.settings) as host:
                return report | await storage(client, host, options.runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=30)
    parser.add_argument("--runs", type=int, default=10, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options)), options.json)
