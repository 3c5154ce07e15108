"""Chooses a driver. An openable /dev/kvm proves nothing, so a guest is booted, once for each machine."""

import asyncio
import dataclasses
import logging
import platform
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from blake3 import blake3

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.vmhost.drivers.base import Driver, Machine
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


def candidates(wanted: str) -> list[Driver]:
    """The drivers that are installed here, best first."""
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
    wanted: str, cache: Path, machine: Callable[[Path], Awaitable[Machine]], patience: float
) -> Driver:
    """The last candidate is taken on trust: if it fails too, the template's boot says how."""
    *preferred, last = candidates(wanted)
    for driver in preferred:
        if remembered(driver, cache) is None:
            with tempfile.TemporaryDirectory(dir=cache) as work:
                works = await _boots(driver, await machine(Path(work)), _PROBE_SECONDS * patience)
            _verdict(driver, cache).parent.mkdir(exist_ok=True)
            _verdict(driver, cache).write_text("works" if works else "fails")
        if remembered(driver, cache):
            return driver
        # Whoever installed Firecracker counts on its jail.
        level = logging.WARNING if isinstance(driver, FirecrackerDriver) else logging.INFO
        logger.log(level, "%s booted no guest. To try again, delete %s.", driver.name, cache / "probes")
    return last


def remembered(driver: Driver, cache: Path) -> bool | None:
    verdict = _verdict(driver, cache)
    return verdict.read_text() == "works" if verdict.exists() else None


def _verdict(driver: Driver, cache: Path) -> Path:
    """A new kernel, CPU or VMM deserves a new trial."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(line for line in lines if line.startswith("model name"))
    host = blake3(f"{platform.release()} {platform.version()} {cpu}{driver.installation}".encode()).hexdigest(
        8
    )
    return cache / "probes" / f"{driver.name}-{host}"


async def _boots(driver: Driver, machine: Machine, seconds: float) -> bool:
    machine = dataclasses.replace(machine, kernel_arguments=f"{machine.kernel_arguments} perdure_probe=1")
    try:
        async with asyncio.timeout(seconds):
            vmm = await driver.boot(machine)
            try:
                while vmm.process.alive:
                    if "perdure-probe-passed" in vmm.process.console():
                        return True
                    await asyncio.sleep(0.05)
            finally:
                await vmm.kill()
    except (TimeoutError, VmLost, SetupError) as error:
        logger.debug("The trial boot under %s failed: %r", driver.name, error)
    return False
