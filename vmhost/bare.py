"""The baseline for benchmarks: the time that the VMM alone needs to restore a VM and run a command."""

import tempfile
import time
from pathlib import Path

from perdure.vmhost.host import VmHost
from perdure.vmhost.instance import Instance
from perdure.vmhost.operations import Shell
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Spec


async def restore_seconds(host: VmHost, spec: Spec, command: str = "true") -> float:
    """Time one restore of the template from files in place: no store, lease, clock or seed."""
    template = await host.templates.prepare(spec)
    driver, _ = await host.templates.driver(template.image)
    with tempfile.TemporaryDirectory(dir=host.config.folder / "vms") as folder:
        await in_thread(template.clone, Path(folder))
        started = time.perf_counter()
        launch = driver.restore(template.vm_config(Path(folder)).on_host(host.config))
        instance = await Instance.start(launch, host.config.patience, refresh=False)
        try:
            await instance.perform("bare", Shell(command))
            return time.perf_counter() - started
        finally:
            await instance.kill()
