"""Chooses a driver by a trial boot, since /dev/kvm may open and still not work."""

import asyncio
import dataclasses
import platform
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from blake3 import blake3

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.vmhost.drivers.base import Driver, VmConfig
from perdure.vmhost.drivers.firecracker import FirecrackerDriver
from perdure.vmhost.drivers.qemu import QemuDriver
from perdure.vmhost.errors import VmLost

_DRIVERS: dict[str, Callable[[], Driver]] = {
    "firecracker": FirecrackerDriver,
    "qemu-kvm": lambda: QemuDriver(kvm=True),
    "qemu-tcg": lambda: QemuDriver(kvm=False),
}
# A working KVM reaches the initramfs in under a second.
_PROBE_SECONDS = 5.0
# A busy machine or a full disk can fail a trial, so it is tried again at once, and a failure expires.
_PROBE_TRIES = 2
_FAILURE_SECONDS = 3600


def candidates(wanted: str) -> list[Driver]:
    """Return the drivers that are installed here, best first."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError("Sandboxes need a VM host on x86-64 Linux. Generated code never runs outside a VM.")
    found = []
    problem = None
    for name, driver in _DRIVERS.items():
        if wanted == "auto" or name.startswith(wanted):
            try:
                found.append(driver())
            except SetupError as error:
                problem = error
    if not found:
        raise SetupError(f"No VMM can run here, and generated code never runs outside a VM. {problem}")
    return found


async def choose(
    wanted: str, cache: Path, make_config: Callable[[Path], Awaitable[VmConfig]], timeout_factor: float
) -> Driver:
    """Return the best driver that boots a guest. The last is not tried: the template's boot will test it."""
    *preferred, last = candidates(wanted)
    for driver in preferred:
        # Whoever installed Firecracker expects its isolation: every worker tries it, and warns if it fails.
        expected = isinstance(driver, FirecrackerDriver)
        works = saved_probe_result(driver, cache)
        if works is None or (expected and not works):
            works = await _probe(driver, cache, make_config, _PROBE_SECONDS * timeout_factor)
            _probe_file(driver, cache).parent.mkdir(exist_ok=True)
            _probe_file(driver, cache).write_text("works" if works else "fails")
        if works:
            return driver
        if expected:
            logger.warning("%s booted no guest. To try again, restart the VM worker.", driver.name)
        else:
            logger.info("%s booted no guest. To try again, delete %s.", driver.name, cache / "probes")
    return last


def saved_probe_result(driver: Driver, cache: Path) -> bool | None:
    """Say whether the driver's trial boot on this machine worked, or return None if one is due."""
    result = _probe_file(driver, cache)
    if not result.exists():
        return None
    if result.read_text() == "works":
        return True
    return False if abs(time.time() - result.stat().st_mtime) < _FAILURE_SECONDS else None


def _probe_file(driver: Driver, cache: Path) -> Path:
    """Return the file with the trial's result. Its name changes with the kernel, the CPU and the VMM."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(line for line in lines if line.startswith("model name"))
    host = blake3(f"{platform.release()} {platform.version()} {cpu}{driver.installation}".encode()).hexdigest(
        8
    )
    return cache / "probes" / f"{driver.name}-{host}"


async def _probe(
    driver: Driver, cache: Path, make_config: Callable[[Path], Awaitable[VmConfig]], seconds: float
) -> bool:
    with tempfile.TemporaryDirectory(dir=cache) as work:
        config = await make_config(Path(work))
        for _ in range(_PROBE_TRIES):
            if await _boots(driver, config, seconds):
                return True
    return False


async def _boots(driver: Driver, config: VmConfig, seconds: float) -> bool:
    config = dataclasses.replace(config, kernel_arguments=f"{config.kernel_arguments} perdure_probe=1")
    try:
        async with asyncio.timeout(seconds):
            vmm = await driver.boot(config)
            try:
                while vmm.process.alive:
                    if "perdure-probe-passed" in vmm.process.console():
                        return True
                    await asyncio.sleep(0.05)
            finally:
                await vmm.kill()
    except (TimeoutError, VmLost, SetupError) as error:
        logger.info("A trial boot under %s failed: %r", driver.name, error)
    return False
