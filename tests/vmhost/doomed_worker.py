"""A VM worker for a test to kill: it parks one VM, and stalls half way through a snapshot of another."""

import asyncio
import json
import sys
import threading
from pathlib import Path

from perdure.vmhost import HostConfig, LocalKeys, Vm, VmHost
from perdure.vmhost.snapshots.objects import Objects
from tests.vmhost.sandbox import WITNESS, Sandbox, shell


async def main(config, keys, tenant):
    async with VmHost(HostConfig.model_validate_json(config), keys=LocalKeys(Path(keys))) as host:
        parked, busy = Sandbox(host, Vm(tenant, "parked")), Sandbox(host, Vm(tenant, "busy"))
        witness = await parked.sh(WITNESS)
        await parked.park()
        await busy.sh("echo kept >file")
        await host.run(busy.vm, busy.base, "k", shell("echo lost >file"))
        facts = {"witness": witness, "parked": parked.base, "busy": busy.base, "vmm": host.pid(busy.vm)}
        put = Objects.put

        def put_and_stall(*arguments):
            put(*arguments)
            print(json.dumps(facts), flush=True)
            threading.Event().wait()

        Objects.put = put_and_stall
        await host.checkpoint(busy.vm, busy.base, "k")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
