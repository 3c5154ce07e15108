"""The yardstick for benchmarks: what the VMM alone takes from a snapshot's files to a command's reply."""

import tempfile
import time
from pathlib import Path

from perdure.vmhost.host import VmHost
from perdure.vmhost.instance import Instance
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Shell, Spec


async def restore_seconds(host: VmHost, spec: Spec, command: str = "true") -> float:
    """Time one restore of the template from files in place: no store, lease, clock or seed."""
    template = await host.templates.prepare(spec)
    driver, _ = await host.templates.driver(template.image)
    with tempfile.TemporaryDirectory(dir=host.config.folder / "vms") as folder:
        await in_thread(template.clone, Path(folder))
        started = time.perf_counter()
        launch = driver.restore(template.machine(Path(folder)))
        instance = await Instance.start(launch, host.config.patience, refresh=False)
        try:
            await instance.perform("bare", Shell(command))
            return time.perf_counter() - started
        finally:
            await instance.kill()
