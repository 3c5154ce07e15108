"""Firecracker, always under its jailer, with the guest agent on vsock."""

import asyncio
import os
import platform
import re
import shutil
import socket
import struct
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.vmhost.drivers.base import (
    AGENT_VSOCK_PORT,
    DISK,
    RAM,
    STATE,
    Driver,
    Identity,
    Stream,
    VmConfig,
    Vmm,
    kernel_series,
)
from perdure.vmhost.drivers.firecracker_api import Api, Rejected
from perdure.vmhost.drivers.firecracker_jail import API_SOCKET, Jail, has_cgroups, remove_abandoned_cgroups
from perdure.vmhost.drivers.process import Process
from perdure.vmhost.errors import SnapshotIncompatible, StorageFailed, VmLost

KVM = Path("/dev/kvm")
OLDEST_RELEASE = (1, 16, 1)  # 1.16.0 can hang vsock after a restore

# Firecracker exits on a keyboard-controller reset, and has no PCI bus, mouse or need for bounce buffers.
_KERNEL_ARGUMENTS = "reboot=k pci=off i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce"
# Firecracker reports these four failures only as text.
_FAILED_WRITE = re.compile(r"Failed to execute (?:Out|Flush) virtio block request: (.*)")
_BAD_SYSCALL = re.compile(r"intercepting a bad syscall \((\d{1,4})\)")
_OTHER_FORMAT = re.compile(r"Invalid data version: ([\d.]+)")
# The jailer has just copied the program in, so the missing file is the dynamic loader.
_NO_LOADER = "Failed to exec into Firecracker: No such file or directory"
# Firecracker catches these signals, and exits with a code of its own.
_FATAL_EXIT_CODES = {
    148: "Firecracker made a system call that its seccomp filter forbids",
    149: "Firecracker could not read the VM's memory file (SIGBUS)",
    150: "Firecracker crashed (SIGSEGV)",
    151: "Firecracker wrote past its limit on file size (SIGXFSZ)",
}
_VSOCK = "vsock.sock"
_ROOT = "root"
_NEXT_STATE, _NEXT_RAM = f"{STATE}.next", f"{RAM}.next"


class FirecrackerDriver(Driver):
    name = "firecracker"

    def __init__(self) -> None:
        self._firecracker = find_program("firecracker")
        self._jailer = find_program("jailer")
        if platform.machine() != "x86_64":
            raise SetupError("Perdure runs Firecracker on x86_64 only.")
        if not KVM.exists():
            raise SetupError(f"Firecracker needs {KVM}: use bare metal, or turn on nested virtualisation.")
        if os.geteuid() != 0:
            raise SetupError("Firecracker's jailer must start as root. Run the VM worker as root.")
        unshare = shutil.which("unshare")
        if unshare is None:
            raise SetupError("Firecracker's namespaces need `unshare`: sudo apt-get install util-linux")
        self._unshare = unshare
        self._snapshot_format = _ask_version(self._firecracker, "--snapshot-version")
        self._first_launch = True
        self.installation = self._installed()

    async def identity(self) -> Identity:
        # The format, not the release: an upgrade that keeps the format keeps parked VMs.
        return Identity(self.name, _dotted(self._snapshot_format), _cpu_model(), kernel_series())

    def can_restore(self, ours: Identity, theirs: Identity) -> bool:
        # The kernel is checked for each snapshot, and not for its template: see `upgrades`.
        if (ours.vmm, ours.cpu) != (theirs.vmm, theirs.cpu):
            return False
        our_major, our_minor, _ = map(int, ours.version.split("."))
        their_major, their_minor, _ = map(int, theirs.version.split("."))
        return their_major == our_major and their_minor <= our_minor

    async def boot(self, config: VmConfig) -> Vmm:
        shared = {_ROOT: config.root, "kernel": config.kernel, "initrd": config.initrd}
        async with self._launch(config, shared, own=[DISK]) as vmm:
            await vmm.api.set_machine(config.cpus, config.memory_mib)
            await vmm.api.set_kernel("kernel", "initrd", f"{config.kernel_arguments} {_KERNEL_ARGUMENTS}")
            await vmm.api.add_drive(_ROOT, read_only=True)
            await vmm.api.add_drive(DISK, read_only=False)
            await vmm.api.add_vsock(_VSOCK)
            await vmm.api.add_entropy()
            await vmm.api.start()
        return vmm

    async def restore(self, config: VmConfig) -> Vmm:
        async with self._launch(config, {_ROOT: config.root}, own=[DISK, STATE, RAM]) as vmm:
            await vmm.load(track_writes=config.diff_snapshots)
            for drive in (_ROOT, DISK):
                await vmm.api.limit_drive(drive, config.disk_mib_per_second, config.disk_iops)
        return vmm

    def _installed(self) -> str:
        files = [program.stat() for program in (self._firecracker, self._jailer)]
        return str([(file.st_size, file.st_mtime) for file in files])

    async def _refuse_a_new_format(self) -> None:
        """Raise if an upgrade has changed the format that `identity` gave, which would mislabel snapshots."""
        if (installed := self._installed()) == self.installation:
            return
        now = await asyncio.to_thread(_ask_version, self._firecracker, "--snapshot-version")
        if now != self._snapshot_format:
            raise SnapshotIncompatible(
                f"{self._firecracker} was replaced by a release with the snapshot format {_dotted(now)}, "
                f"from {_dotted(self._snapshot_format)}. Restart the VM worker."
            )
        self.installation = installed

    @asynccontextmanager
    async def _launch(
        self, config: VmConfig, shared: dict[str, Path], own: list[str]
    ) -> AsyncIterator["_Firecracker"]:
        """Yield a jailed process that awaits its configuration. Any failure leaves nothing behind."""
        jail = Jail(config, self._firecracker)
        first, self._first_launch = self._first_launch, False
        try:
            await self._refuse_a_new_format()
            if first:
                remove_abandoned_cgroups()
            jail.create()
            for name, source in shared.items():
                await asyncio.to_thread(jail.link_read_only, source, name)
            for name in own:
                jail.link_writable(name)
            process = await Process.spawn(jail.command(self._unshare, self._jailer), config.folder)
        except BaseException as error:
            jail.remove()
            if isinstance(error, OSError):
                raise StorageFailed(f"Could not prepare Firecracker's jail: {error}") from error
            raise
        vmm = _Firecracker(process, jail, config.folder)
        try:
            await vmm.wait_for_api()
            await vmm.api.limit_console()
            if first:
                _warn_of_weak_setup(config)
            yield vmm
        except BaseException as error:
            await vmm.kill()
            if isinstance(error, VmLost):
                raise VmLost(f"{error}\n{process.console()[-2000:]}".strip()) from error
            raise


class _Firecracker(Vmm):
    def __init__(self, process: Process, jail: Jail, folder: Path) -> None:
        self.process = process
        self._jail = jail
        self.folder = folder
        self._saving: asyncio.Task[None] | None = None
        self._paused = False
        self._tracks_writes = False
        # The version of the RAM file that holds all of the guest's memory but the tracked pages, if any does.
        self._diff_base: tuple[int, int] | None = None

    @property
    def api(self) -> Api:
        if not self.process.alive:
            raise VmLost("Firecracker has exited.")
        return Api(self._jail.socket_path(API_SOCKET))

    async def wait_for_api(self) -> None:
        while self.process.alive:
            with suppress(OSError):
                _, writer = await asyncio.open_unix_connection(self._jail.socket_path(API_SOCKET))
                with closing(writer):
                    self.process.follow(_peer_pid(writer))
                return
            await asyncio.sleep(0.002)
        if _NO_LOADER in self.process.console():
            raise VmLost("Firecracker must be statically linked, as its release binaries are.")
        raise VmLost("Firecracker exited as it started.")

    async def load(self, track_writes: bool) -> None:
        try:
            await self.api.load_snapshot(STATE, RAM, track_writes=track_writes)
        except Rejected as error:
            # A manifest gives its template's format, and a host with a later minor one may have saved it.
            if found := _OTHER_FORMAT.search(str(error)):
                raise SnapshotIncompatible(f"This snapshot needs firecracker {found[1]}.") from error
            raise
        self._tracks_writes = track_writes
        self._diff_base = self._ram_version()

    async def connect(self) -> Stream:
        while self.process.alive:
            with suppress(OSError):
                if stream := await self._dial():
                    return stream
            await asyncio.sleep(0.02)
        raise VmLost(f"Firecracker exited before the guest answered.\n{self.process.console()[-2000:]}")

    async def save(self) -> None:
        # After a pause with no snapshot, vsock waits for ever for the guest to acknowledge a reset that
        # was never sent. So once begun, a save runs to its end even if its caller is cancelled.
        self._saving = asyncio.create_task(self._save())
        await asyncio.shield(self._saving)

    async def resume(self) -> None:
        await self._finish_saving()
        if self._paused:
            await self.api.resume()
            self._paused = False

    async def kill(self) -> None:
        await self.process.kill()
        await self._finish_saving()
        self._jail.remove()

    def exit_reason(self) -> str:
        if self.process.exit_code not in _FATAL_EXIT_CODES:
            return super().exit_reason()
        numbers = _BAD_SYSCALL.findall(self.process.console()) if self.process.exit_code == 148 else []
        return f"{_FATAL_EXIT_CODES[self.process.exit_code]}{f': number {numbers[-1]}' if numbers else ''}."

    async def _dial(self) -> Stream | None:
        """Connect to the agent over vsock, or return None if it is not listening yet."""
        reader, writer = await asyncio.open_unix_connection(self._jail.socket_path(_VSOCK))
        accepted = False
        try:
            writer.write(b"CONNECT %d\n" % AGENT_VSOCK_PORT)
            accepted = (await reader.readline()).startswith(b"OK ")
        finally:
            if not accepted:
                writer.close()
        return (reader, writer) if accepted else None

    async def _save(self) -> None:
        # The running guest may map RAM, so a full snapshot goes to a new file, which is then renamed. A diff
        # goes into RAM itself: it holds only pages of which the guest has its own copy.
        files = {_NEXT_STATE: STATE, _NEXT_RAM: RAM}
        # A snapshot that fails may still clear the record of written pages, so the next must be a full one.
        base, self._diff_base = self._diff_base, None
        try:
            diff = self._tracks_writes and base is not None and base == self._ram_version()
            if diff:
                os.link(self.folder / RAM, self.folder / _NEXT_RAM)
            for name in files:
                (self.folder / name).touch(mode=0o600)
                self._jail.link_writable(name)
            await self.api.pause()
            self._paused = True
            await self._refuse_a_damaged_disk()
            await self.api.create_snapshot(_NEXT_STATE, _NEXT_RAM, diff=diff)
            for name, final in files.items():
                (self.folder / name).replace(self.folder / final)
            self._diff_base = self._ram_version()
        except (OSError, Rejected) as error:
            raise StorageFailed(f"Could not write the VM's snapshot: {error}") from error
        finally:
            for name in files:
                self._jail.unlink(name)
                (self.folder / name).unlink(missing_ok=True)

    def _ram_version(self) -> tuple[int, int] | None:
        """Return a value that changes when the RAM file is replaced or written, or None if it is missing."""
        with suppress(FileNotFoundError):
            file = (self.folder / RAM).stat()
            return file.st_ino, file.st_mtime_ns
        return None

    async def _refuse_a_damaged_disk(self) -> None:
        """Raise VmLost if a write to the disk has failed. The guest drops such data and carries on."""
        if failure := _FAILED_WRITE.search(self.process.console()):
            await self.process.kill()
            raise VmLost(f"The host could not write the VM's disk: {failure[1][:300]!r}.")

    async def _finish_saving(self) -> None:
        if self._saving:
            await asyncio.wait([self._saving])


def _peer_pid(writer: asyncio.StreamWriter) -> int:
    """Return the id, in our namespace, of the process that listens at the other end of a Unix socket."""
    credentials = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[0])


def _warn_of_weak_setup(config: VmConfig) -> None:
    if not has_cgroups():
        logger.warning("No writable cgroup v2: Firecracker's own memory and CPU use will not be limited.")
    if config.root.stat().st_dev != config.folder.stat().st_dev:
        logger.warning("The image cache and the VMs are on two file systems, so every wake copies an image.")


def find_program(program: str) -> Path:
    wanted = f"{program} {_dotted(OLDEST_RELEASE)} or later"
    found = shutil.which(program)
    if found is None:
        raise SetupError(f"{program} is not on PATH. Install {wanted}.")
    release = _ask_version(Path(found), "--version")
    if release < OLDEST_RELEASE:
        raise SetupError(f"{found} is release {_dotted(release)}. Install {wanted}.")
    return Path(found).resolve()


def _ask_version(program: Path, flag: str) -> tuple[int, ...]:
    try:
        output = subprocess.run([program, flag], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{program} does not run: {error}") from error
    version = re.search(r"v(\d+)\.(\d+)\.(\d+)", output)
    if version is None:
        raise SetupError(f"`{program} {flag}` printed no version.")
    return tuple(map(int, version.groups()))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _cpu_model() -> str:
    first_cpu = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first_cpu, re.MULTILINE))
    return f"{fields['vendor_id']} family {fields['cpu family']} model {fields['model']}"
