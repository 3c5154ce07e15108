"""What waiting costs: runs that ran Python, wrote 1 MiB of random bytes, and sleep on an approval.

python -m benchmarks.parked [--runs 200] [--idle-seconds 30] [--json]
"""

import argparse
import asyncio
from pathlib import Path
from typing import Any

from benchmarks import rig
from perdure import Agent, Approval, Pipeline, Sandbox
from perdure.client import RunHandle
from perdure.client.temporal import connect_temporal
from perdure.testing import reply
from perdure.vmhost import Vm
from perdure.workers.vm import vm_worker

WORK = "python3 -c \"import os; open('data', 'wb').write(os.urandom(2**20))\""
PIPELINE = Pipeline("parked", steps=[Agent("agent", sandbox=Sandbox("box")), Approval("ok", over=["agent"])])


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    script = [reply.call("shell", command=WORK), reply.text("done")]
    async with rig.new_stack(script) as harness, harness.serve(PIPELINE), vm_worker(harness.settings) as host:
        client, temporal = await harness.connect(), await connect_temporal(harness.settings)
        room = asyncio.Semaphore(3)

        async def park() -> RunHandle:
            async with room:
                run = await client.start(PIPELINE)
                await rig.next_request(run, interval=0.5)
                return run

        async def events(runs: list[RunHandle]) -> int:
            return sum(
                [(await temporal.get_workflow_handle(run.id).describe()).history_length for run in runs]
            )

        runs = await asyncio.gather(*(park() for _ in range(options.runs)))
        await asyncio.sleep(2)
        before = await events(runs)
        await asyncio.sleep(options.idle_seconds)
        machines = await client.vms()
        stored = [await host.store.stored_bytes("default", machine.id) / 2**20 for machine in machines]
        return {
            "runs": len(machines),
            "vmm_processes": sum(host.pid(Vm("default", machine.id)) is not None for machine in machines),
            "idle_seconds": options.idle_seconds,
            "history_events_added": await events(runs) - before,
            "mib_a_run_mean": round(sum(stored) / len(stored), 2),
            "mib_a_run_most": round(max(stored), 2),
            "store_mib_with_template": round(folder_bytes(harness.settings.home / "snapshots") / 2**20),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--idle-seconds", type=float, default=30)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options)), options.json)


if __name__ == "__main__":
    main()
