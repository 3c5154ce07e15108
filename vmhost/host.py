"""VmHost: runs, checkpoints, parks and wakes the VMs of one machine.

The caller's ledger decides what state a VM should be in. Each call names `base`, the snapshot to start from
(None for the template), and the host discards any state of its own that disagrees.
"""

import contextlib
import fcntl
import secrets
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

import psutil

from perdure.errors import SetupError
from perdure.logs import about, logger
from perdure.vmhost.config import HostConfig
from perdure.vmhost.egress import Egress
from perdure.vmhost.errors import SnapshotDamaged, VmLost
from perdure.vmhost.fleet import Fleet
from perdure.vmhost.images.cache import Cache
from perdure.vmhost.images.templates import Templates
from perdure.vmhost.keys import Keys, LocalKeys
from perdure.vmhost.leases import Leases, LocalLeases
from perdure.vmhost.memory import MemoryBudget
from perdure.vmhost.operations import Job, Operation, ReadFile, Result
from perdure.vmhost.position import Command, Position
from perdure.vmhost.slot import Services, Slot, is_template
from perdure.vmhost.snapshots.store import SnapshotStore
from perdure.vmhost.spares import Spares
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Checkpoint, Progress, Spec, Tier, Vm, Wake


class VmHost:
    """Use it as an async context manager. Leaving parks the idle hot VMs, and ends every process."""

    def __init__(
        self,
        config: HostConfig,
        *,
        leases: Leases | None = None,
        keys: Keys | None = None,
        egress: Egress | None = None,
    ) -> None:
        folders = {name: getattr(config, name).expanduser().absolute() for name in ("folder", "cache")}
        self.config = config = config.model_copy(update=folders)
        keys = keys or LocalKeys(config.folder / "keys")
        self.store = SnapshotStore(
            config.store_url or str(config.folder / "store"), keys, config.store_options
        )
        half_of_memory = psutil.virtual_memory().total // 2**21
        memory = MemoryBudget(config.memory_mib or half_of_memory, lambda: self._fleet.evict())
        self.templates = Templates(config, Cache(config.cache, self.store.objects), memory)
        leases, spares = leases or LocalLeases(), Spares(config.folder / "spares")
        services = Services(config, self.store, self.templates, spares, memory, leases, keys, egress)
        self._fleet: Fleet = Fleet(services)
        self.clones = self._fleet.clones
        self._services = services
        self._exit = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            (self.config.folder / "vms").mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((self.config.folder / "lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(f"Another VM host is using {self.config.folder}.") from None
            if self._services.egress:
                stack.push_async_callback(self._services.egress.close)
            await self._fleet.open()
            stack.push_async_callback(self._fleet.close)
            self._exit = stack.pop_all()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._exit.aclose()

    async def prepare(self, spec: Spec, progress: Callable[[Progress], None] | None = None) -> None:
        """Build the image and the template unless they are cached. `progress` is called only if not."""
        self._services.allowed(spec)
        await self.templates.prepare(spec, progress)

    async def check(self, vm: Vm, base: str | None) -> None:
        """Raise `SnapshotIncompatible` if this host can't wake the VM. It changes nothing."""
        slot = self._fleet.find(vm)
        if slot and slot.position:
            await self.templates.get(slot.template)
        elif base:
            try:
                await self._services.read(vm, base)
            except SnapshotDamaged:
                # The call that goes on to use the snapshot raises this error.
                with about(tenant=vm.tenant):
                    logger.debug("The snapshot %s of VM %s is damaged.", base, vm.id)

    async def run(
        self, vm: Vm, base: str | None, key: str, operation: Operation, *, reattach: bool = False
    ) -> Result:
        """Perform one operation on top of `base`. The same `key` again returns the same command's result.

        If the VM was lost since, that runs the command again, or with `reattach` raises `VmLost`.
        A command that has begun goes on if this call is cancelled. `interrupt` and `release` stop it.
        """

        async def work(slot: Slot) -> Result:
            position = await (_position_with_command if reattach else _position_or_base)(slot, base, key)
            await slot.ensure_running(position)
            assert slot.instance and slot.position
            if not position.has_command(key):
                new = Command(key=key, nonce=secrets.token_hex(8), read_only=isinstance(operation, ReadFile))
                slot.position = Position(base=base, command=new)
            command = slot.position.command
            assert command
            if isinstance(operation, Job):
                # The job moves on, so a checkpoint that the caller failed to record is out of date.
                slot.position = slot.position.replace(checkpoint=None)
                # A job may call a model, though its sandbox allows no host.
                await slot.open_tunnel()
            slot.running = key
            try:
                return await slot.instance.perform(command.nonce, operation)
            finally:
                slot.running = None

        await self._fleet.abandon_other_command(vm, base, key)
        return await self._fleet.call(vm, work, until_command=True)

    async def checkpoint(self, vm: Vm, base: str | None, key: str) -> Checkpoint:
        """Store `base` plus the command `key` durably, and leave the VM running."""

        async def work(slot: Slot) -> Checkpoint:
            position = await _position_with_command(slot, base, key)
            if position.checkpoint:
                return position.checkpoint
            if position.saved:
                return await slot.use_as_checkpoint(position, position.saved)
            checkpoint = await slot.snapshot(keep_running=True)
            slot.position = position.replace(checkpoint=checkpoint)
            await slot.report()
            return checkpoint

        return await self._fleet.call(vm, work)

    async def park(self, vm: Vm, base: str | None, key: str | None = None) -> Checkpoint:
        """Store the VM durably and end its process. If it isn't running, return the checkpoint it is at.

        With `key`, that command is part of the snapshot, as in `checkpoint`. Without, a command that was
        never checkpointed counts as abandoned.
        """

        async def work(slot: Slot) -> Checkpoint:
            position = await (
                _position_or_base(slot, base, None)
                if key is None
                else _position_with_command(slot, base, key)
            )
            if position.saved:
                return await slot.use_as_checkpoint(position, position.saved)
            if slot.instance:
                checkpoint = await slot.snapshot(keep_running=False)
                await slot.stop_and_keep_files(position.replace(checkpoint=checkpoint, saved=checkpoint))
                await slot.report()
                return checkpoint
            # The caller fences its record of this answer, so it needs a token here too.
            await slot.acquire()
            await slot.report()
            return await self._describe(vm, base)

        if key is None:
            await self._fleet.abandon_other_command(vm, base, None)
        return await self._fleet.call(vm, work)

    async def wake(self, vm: Vm, base: str | None) -> Wake:
        """Make the VM run, ahead of its next command."""
        started = time.monotonic()

        async def work(slot: Slot) -> str:
            found = await slot.find_position()
            key = found.command.key if found and found.command and found.base == base else None
            return await slot.ensure_running(await _position_or_base(slot, base, key))

        tier = await self._fleet.call(vm, work)
        return Wake(time.monotonic() - started, tier)

    async def interrupt(self, vm: Vm) -> None:
        """Kill the command in flight, if there is one. Its result has the exit code 137."""
        slot = self._fleet.find(vm)
        if slot and slot.instance and slot.running is not None:
            try:
                await slot.instance.interrupt()
            except VmLost:
                with about(tenant=vm.tenant):
                    logger.info("VM %s was lost while its command was being interrupted.", vm.id)

    async def release(self, vm: Vm) -> None:
        """End the VM's process and delete its files, on any host. Its checkpoints stay in the store."""
        await self._fleet.release(vm)

    async def logs(self, vm: Vm) -> str:
        """The end of the guest's console, while this host holds the VM. It is the guest's text: escape it."""
        slot = self._fleet.find(vm)
        return slot.console() if slot else ""

    def token(self, vm: Vm) -> int | None:
        """The fencing token under which this host last worked on the VM."""
        slot = self._fleet.find(vm)
        return slot.token if slot else None

    def tier(self, vm: Vm) -> Tier:
        slot = self._fleet.find(vm)
        return slot.tier if slot and not slot.dead else "cold"

    def holds(self, vm: Vm, base: str | None, key: str) -> bool:
        """Whether the VM is here with the command `key` begun on top of `base`."""
        slot = self._fleet.find(vm)
        position = slot.position.seen_from(base) if slot and slot.position and not slot.dead else None
        return position is not None and position.has_command(key)

    def running(self, vm: Vm) -> str | None:
        """The key of the command that is in flight in the VM, if there is one."""
        slot = self._fleet.find(vm)
        return slot.running if slot else None

    def held(self) -> list[Vm]:
        """The VMs that are hot or warm here."""
        return self._fleet.held()

    def pid(self, vm: Vm) -> int | None:
        """The VMM's process id, while the VM is hot."""
        slot = self._fleet.find(vm)
        return slot.instance.vmm.process.pid if slot and slot.instance else None

    async def _describe(self, vm: Vm, base: str | None) -> Checkpoint:
        if base is None:
            return (await self.templates.prepare(vm.spec)).checkpoint
        if is_template(base):
            return (await self.templates.get(base)).checkpoint
        snapshots = await self.store.of(vm.tenant)
        return Checkpoint(base, (await in_thread(snapshots.manifest, base)).workspace)


async def _position_or_base(slot: Slot, base: str | None, key: str | None) -> Position:
    """Return the VM's position if it is `base` plus at most the command `key`. Else reset it to `base`."""
    found = await slot.find_position()
    position = found.seen_from(base) if found else None
    if position and position.changed_only_by(key):
        return position
    if found:
        logger.info(
            "VM %s is not where the call expects, so it restarts from %s.", slot.vm.id, base or "its template"
        )
    await slot.drop()
    await slot.delete_resting_record()
    return Position(base=base)


async def _position_with_command(slot: Slot, base: str | None, key: str) -> Position:
    """Return the VM's position if it is `base` plus the command `key`. Else raise VmLost."""
    found = await slot.find_position()
    position = found.seen_from(base) if found else None
    if position and position.has_command(key):
        return position
    raise VmLost(f"This host does not hold VM {slot.vm.id} after the command {key}. Run the command again.")
