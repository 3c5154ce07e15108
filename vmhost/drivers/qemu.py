"""QEMU's microvm machine, under KVM or in software emulation (TCG).

Guest RAM is a shared mapping of the RAM file, so a snapshot writes only the device state, and a restore
reads nothing that the guest doesn't touch.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

from qemu.qmp import QMPClient, QMPError

from perdure.errors import SetupError
from perdure.vmhost import programs
from perdure.vmhost.drivers.base import (
    AGENT_SERIAL_PORT,
    DISK,
    RAM,
    STATE,
    Driver,
    Identity,
    Stream,
    VmConfig,
    Vmm,
)
from perdure.vmhost.drivers.process import Process
from perdure.vmhost.errors import StorageFailed, VmLost

# The library logs a traceback whenever a VMM ends, which is how every VM here is parked.
logging.getLogger("qemu.qmp").setLevel(logging.CRITICAL)


class QemuDriver(Driver):
    def __init__(self, kvm: bool) -> None:
        self.name = "qemu-kvm" if kvm else "qemu-tcg"
        self._kvm = kvm
        self._program = programs.find("qemu-system-x86_64")
        if kvm and not os.access("/dev/kvm", os.R_OK | os.W_OK):
            raise SetupError("/dev/kvm can't be opened. Add this user to the group kvm, or use qemu-tcg.")

    async def identity(self) -> Identity:
        banner = await programs.run(self._program, "--version", purpose="ask QEMU for its version")
        # microvm has no versioned machine types, so only one release series is sure to load a state file.
        series = re.findall(r"\d+\.\d+", banner.decode())[0]
        return Identity(self.name, series, _cpu_field("model name") if self._kvm else "Nehalem")

    async def boot(self, config: VmConfig) -> Vmm:
        async with self._process(config, restore=False) as vmm:
            return await vmm.attach(restore=False)

    async def restore(self, config: VmConfig) -> Vmm:
        async with self.restoring(config) as restore:
            return await restore()

    @contextlib.asynccontextmanager
    async def restoring(self, config: VmConfig) -> AsyncIterator[Callable[[], Awaitable[Vmm]]]:
        # QEMU would make an empty RAM file, and report success.
        if not (config.folder / RAM).exists():
            raise VmLost(f"{config.folder / RAM} is missing.")
        # It maps the RAM file and opens the disk, but keeps none of their contents before `attach`.
        async with self._process(config, restore=True) as vmm:
            yield partial(vmm.attach, restore=True)

    @contextlib.asynccontextmanager
    async def _process(self, config: VmConfig, restore: bool) -> AsyncIterator["QemuVmm"]:
        """Start QEMU, and end it if the block raises."""
        with _socket_pair() as (monitor, monitor_fd), _socket_pair() as (agent, agent_fd):
            argv = self._arguments(config, monitor_fd, agent_fd) + (["-incoming", "defer"] * restore)
            process = await Process.spawn(argv, config.folder, (monitor_fd, agent_fd))
            vmm = QemuVmm(process, config.folder, monitor.dup(), agent.dup())
        try:
            yield vmm
        except BaseException:
            await vmm.kill()
            raise

    def _arguments(self, config: VmConfig, monitor_fd: int, agent_fd: int) -> list[str]:
        kernel_arguments = f"{config.kernel_arguments} reboot=t"
        if not self._kvm:
            # Calibrating the timer hangs under emulation. BogoMIPS are twice the host's steady TSC rate.
            khz = round(float(_cpu_field("bogomips")) * 500)
            kernel_arguments += f" tsc_early_khz={khz} tsc=reliable no_timer_check"
            # Translated code is found by its address: with random ones, each process is translated anew.
            kernel_arguments += " norandmaps mitigations=off"
        root = str(config.root).replace(",", ",,")
        return [
            self._program,
            *("-M", "microvm,memory-backend=ram,rtc=on", "-m", f"{config.memory_mib}M"),
            *("-accel", "kvm" if self._kvm else "tcg,tb-size=128"),
            *("-cpu", "host" if self._kvm else "Nehalem-v1", "-smp", str(config.cpus)),
            *("-object", f"memory-backend-file,id=ram,size={config.memory_mib}M,mem-path={RAM},share=on"),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio"),
            *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"),
            *("-kernel", str(config.kernel), "-initrd", str(config.initrd), "-append", kernel_arguments),
            *("-global", "virtio-mmio.force-legacy=false"),
            *("-drive", f"id=root,if=none,format=raw,readonly=on,file={root}"),
            *("-device", "virtio-blk-device,drive=root"),
            # Only the snapshot in the store has to be durable, so this file is never flushed.
            *("-drive", f"id=disk,if=none,format=raw,cache=unsafe,discard=unmap,werror=stop,file={DISK}"),
            *("-device", "virtio-blk-device,drive=disk"),
            *("-device", "virtio-serial-device,max_ports=2"),
            *("-chardev", f"socket,id=agent,fd={agent_fd}"),
            *("-device", f"virtserialport,chardev=agent,name={AGENT_SERIAL_PORT}"),
            *("-chardev", f"socket,id=monitor,fd={monitor_fd}", "-mon", "monitor,mode=control"),
        ]


class QemuVmm(Vmm):
    def __init__(self, process: Process, folder: Path, monitor: socket.socket, agent: socket.socket) -> None:
        self.process = process
        self.folder = folder
        self._monitor = monitor
        self._agent = agent
        self._qmp = QMPClient()
        self._events: asyncio.Task[None] | None = None

    async def attach(self, restore: bool) -> Self:
        try:
            await self._qmp.connect(self._monitor)
        except QMPError as error:
            raise await self._lost(error) from error
        self._events = asyncio.create_task(self._watch_events())
        capabilities = [{"capability": "x-ignore-shared", "state": True}]
        await self._execute("migrate-set-capabilities", {"capabilities": capabilities})
        if restore:
            await self._migrate("migrate-incoming", os.O_RDONLY)
            await self.resume()
        return self

    async def connect(self) -> Stream:
        return await asyncio.open_unix_connection(sock=self._agent.dup())

    async def save(self) -> None:
        await self._execute("stop")
        await self._execute("migrate-set-parameters", {"max-bandwidth": 2**40})
        # ext4 flushes a file that is truncated and written again, but not a new one.
        (self.folder / STATE).unlink(missing_ok=True)
        await self._migrate("migrate", os.O_WRONLY | os.O_CREAT)

    async def resume(self) -> None:
        await self._execute("cont")

    async def kill(self) -> None:
        await self.process.kill()
        if self._events:
            self._events.cancel()
        # `disconnect` raises whatever ended the connection, which is normally our own kill.
        with contextlib.suppress(Exception):
            await self._qmp.disconnect()
        self._monitor.close()
        self._agent.close()

    async def _migrate(self, command: str, flags: int) -> None:
        state = os.open(self.folder / STATE, flags, 0o600)
        try:
            self._qmp.send_fd_scm(state)
        except (QMPError, OSError) as error:
            raise await self._lost(error) from error
        finally:
            os.close(state)
        await self._execute("getfd", {"fdname": "state"})
        await self._execute(command, {"uri": "fd:state"})
        while (progress := await self._execute("query-migrate")).get("status") != "completed":
            if progress.get("status") == "failed":
                raise StorageFailed(f"QEMU could not transfer the device state: {progress.get('error-desc')}")
            await asyncio.sleep(0.002)
        # QEMU reports a save complete a moment before it would accept `cont`.
        while (await self._execute("query-status"))["status"] in ("finish-migrate", "inmigrate"):
            await asyncio.sleep(0.001)

    async def _execute(self, command: str, arguments: dict[str, object] | None = None) -> dict[str, Any]:
        try:
            return cast(dict[str, Any], await self._qmp.execute(command, arguments))
        except (QMPError, OSError, EOFError) as error:
            raise await self._lost(error) from error

    async def _lost(self, error: Exception) -> VmLost:
        await self.process.kill()
        errors = re.findall(r"^qemu-system.*", self.process.console(), re.MULTILINE)
        return VmLost(f"QEMU failed ({error}). {' '.join(errors[-3:])[:1000]}")

    async def _watch_events(self) -> None:
        async for event in self._qmp.events:
            # With its disk full, QEMU would stay paused for ever; going on would checkpoint a damaged disk.
            data = cast(dict[str, Any], event.get("data", {}))
            if event["event"] == "BLOCK_IO_ERROR" and data["action"] == "stop":
                self.process.note(f"The host could not write the VM's disk: {data['reason']}")
                await self.process.kill()


@contextlib.contextmanager
def _socket_pair() -> Iterator[tuple[socket.socket, int]]:
    """Yield our end of a socket pair, and QEMU's as a descriptor above the 9 that `Process.spawn` uses."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        descriptor = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 10)
        try:
            yield ours, descriptor
        finally:
            os.close(descriptor)


def _cpu_field(name: str) -> str:
    return str(re.findall(rf"^{name}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0])
