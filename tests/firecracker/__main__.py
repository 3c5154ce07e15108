"""`make test-firecracker`: the VM tests against the real `firecracker` and `jailer` on PATH.

With arguments, it passes them to pytest in place of the whole suite, and leaves out the pipelines.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from perdure.errors import PerdureError, SetupError
from perdure.vmhost import HostConfig, Spec, VmHost
from perdure.vmhost.drivers.firecracker import find_program
from perdure.workers.devstack import Process
from tests.firecracker import emulated_host
from tests.vmhost.sandbox import CACHE

SUITE = [
    "tests/firecracker/jail.py",
    "tests/firecracker/diff_snapshots.py",
    *(
        f"tests/vmhost/test_{name}.py"
        for name in ("conformance", "faults", "tiers", "egress_guest", "upgrades")
    ),
]
APPROVAL = "tests/firecracker/approval.py"
PYTEST = [sys.executable, "-m", "pytest", "-v", "--tb=short"]
# The checkout is read-only in there, and each plugin takes many seconds to import.
LEAN = ["-p", "no:cacheprovider", "--disable-plugin-autoload", "-p", "asyncio", "--color=no"]


async def boots_here(work):
    """Whether a VM host on this machine chooses Firecracker. Finding out also builds the guest image."""
    async with VmHost(HostConfig(folder=work / "host", cache=CACHE)) as host:
        template = await host.templates.prepare(Spec(), lambda progress: print(progress.stage, flush=True))
    return template.platform.identity.vmm == "firecracker"


async def run(command, **variables):
    process = Process("pytest", command, env={**os.environ, **variables})
    try:
        await process.start()
        return await process.wait()
    finally:
        process.kill()


async def run_emulated(command, work):
    variables = {
        "PERDURE_TEST_DRIVER": "firecracker",
        "PERDURE_TEST_CACHE": f"{emulated_host.CACHE_INSIDE}/vm",
        "PERDURE_TEST_PATIENCE": emulated_host.PATIENCE,
    }
    await run(await emulated_host.prepare(command, variables, work, CACHE))
    status = work / "out/status"
    if not status.exists():
        raise SetupError("The emulated host stopped before the tests ended.")
    return int(status.read_text())


async def main(arguments):
    for name in ("firecracker", "jailer"):
        print(find_program(name))
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE.parent, prefix="test-firecracker-") as folder:
        work = Path(folder)
        suite = [*PYTEST, *(arguments or SUITE)]
        direct = await boots_here(work)
        place = "directly on this machine's KVM" if direct else "inside an emulated AMD-V host"
        print(f"Firecracker runs {place}.", flush=True)
        if direct:
            failed = await run(suite, PERDURE_TEST_DRIVER="firecracker")
        else:
            failed = await run_emulated([*suite, *LEAN], work / "emulated")
    if not arguments:
        failed |= await run([*PYTEST, APPROVAL], PERDURE_TEST_EMULATED="" if direct else "1")
    print(f"{'FAILED' if failed else 'Passed'}, with Firecracker {place}.")
    return failed


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main(sys.argv[1:])))
    except PerdureError as error:
        sys.exit(str(error))
