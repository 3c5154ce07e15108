"""All the VMs that one host holds.

Runs one call at a time for each VM, demotes idle VMs from hot to warm to cold, and drops a VM whose lease
another host has taken.
"""

import asyncio
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from perdure.errors import PerdureError
from perdure.logs import about, logger
from perdure.vmhost.clones import Clones
from perdure.vmhost.errors import StorageFailed, VmLost
from perdure.vmhost.slot import Services, Slot
from perdure.vmhost.spares import SPARE_DISK_BYTES
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Vm

T = TypeVar("T")
# A cold VM's slot is kept this long, so that callers can still ask for its token and its console.
_COLD_SLOT_SECONDS = 600.0
_RETRY_SECONDS = 30.0
_FULL_DISK_BYTES = 8 * 2**20
_PREEMPTING = "preempting a VM"


class Fleet:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.clones = Clones(services)
        self._slots: dict[tuple[str, str], Slot] = {}
        self._tasks: dict[Slot, set[asyncio.Task[Any]]] = defaultdict(set)
        self._retry_at: dict[Slot, float] = {}
        self._maintenance: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._services.spares.clear()
        for folder in (self._services.config.folder / "vms").iterdir():
            if slot := await in_thread(Slot.reclaim, folder, self._services):
                self._slots[slot.vm.tenant, slot.vm.id] = slot
        self._maintenance = asyncio.create_task(self._maintain())

    async def close(self) -> None:
        maintenance, self._maintenance = self._maintenance, None
        if maintenance:
            maintenance.cancel()
            await asyncio.wait([maintenance])
        await self.clones.close()
        await asyncio.gather(*(self._shut_down(slot) for slot in self._slots.values()))
        await self._services.spares.clear()

    def find(self, vm: Vm) -> Slot | None:
        return self._slots.get((vm.tenant, vm.id))

    def held(self) -> list[Vm]:
        return [slot.vm for slot in self._slots.values() if slot.tier != "cold"]

    async def call(self, vm: Vm, work: Callable[[Slot], Awaitable[T]], until_command: bool = False) -> T:
        """Run `work` once the VM's earlier calls have ended.

        If the caller is cancelled, work that has begun goes on, so that a retry finds it done. With
        `until_command`, the work is cancelled too, unless its command is already running in the guest.
        """
        if self._maintenance is None:
            raise VmLost("This VM host is not running.")
        slot = self._slots.setdefault((vm.tenant, vm.id), Slot(vm, self._services))
        slot.vm = vm
        begun = False

        async def in_turn() -> T:
            nonlocal begun
            async with slot.lock:
                begun = True
                await self._check_lease(slot)
                try:
                    return await work(slot)
                finally:
                    slot.idle_since = time.monotonic()

        task = self._spawn(slot, in_turn())
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if not begun or (until_command and slot.running is None):
                task.cancel()
            raise
        if task.cancelled():
            raise VmLost(f"VM {vm.id} was released, rolled back or taken by another host during the call.")
        if isinstance(error := task.exception(), OSError):
            raise StorageFailed(f"The files of VM {vm.id} on this host can't be used: {error}") from error
        folder = self._services.config.folder
        # A VMM that can't page in its RAM file dies with no message, so name the likely cause.
        if isinstance(error, VmLost) and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
            raise VmLost(f"The disk that holds {folder} is full. {error}") from error
        return task.result()

    async def abandon_other_command(self, vm: Vm, base: str | None, key: str | None) -> None:
        """Kill a running command if the call for `base` and `key` would discard its effects anyway."""
        slot = self.find(vm)
        if slot and slot.running is not None and slot.position:
            position = slot.position.seen_from(base)
            if not (position and position.changed_only_by(key)):
                with about(tenant=vm.tenant):
                    logger.info("VM %s drops a running command that the next call does not build on.", vm.id)
                await self._preempt(slot, slot.drop)

    async def release(self, vm: Vm) -> None:
        if await self.clones.release(vm):
            return
        slot = self._slots.setdefault((vm.tenant, vm.id), Slot(vm, self._services))

        async def forget() -> None:
            await slot.drop()
            slot.clear_console()
            # Taking the lease makes any other host drop its copy too.
            await slot.acquire()
            await slot.delete_resting_record(always=True)
            await slot.report()
            slot.token = None

        await self._preempt(slot, forget)

    async def evict(self) -> bool:
        """Park the hot VM that has been idle longest, and say whether there was one.

        VMs whose last command is about to be checkpointed are chosen last.
        """
        idle = [slot for slot in self._slots.values() if slot.instance and not self._tasks[slot]]
        if not idle:
            return False
        slot = min(idle, key=lambda slot: (_awaits_checkpoint(slot), slot.idle_since))
        task = self._spawn(slot, self._demote(slot))
        await asyncio.wait([task])
        if not task.cancelled():
            try:
                task.result()
            except VmLost:
                with about(tenant=slot.vm.tenant):
                    logger.warning("VM %s was lost while it was parked to free memory.", slot.vm.id)
        return True

    def _spawn(self, slot: Slot, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        def done(task: asyncio.Task[T]) -> None:
            self._tasks[slot].discard(task)
            self._services.memory.wake_waiters()
            if not task.cancelled() and (error := task.exception()):
                logger.debug("Work on VM %s failed with %s.", slot.vm.id, type(error).__name__)

        # The run and position, if there are any, come from the caller's own `about`.
        with about(tenant=slot.vm.tenant):
            task = asyncio.create_task(work)
            task.add_done_callback(done)
        self._tasks[slot].add(task)
        return task

    async def _preempt(self, slot: Slot, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` at once, cancelling whatever else is under way or waiting."""

        async def in_turn() -> None:
            async with slot.lock:
                await work()

        self._cancel(slot)
        task = self._spawn(slot, in_turn())
        task.set_name(_PREEMPTING)
        await asyncio.shield(task)

    def _cancel(self, slot: Slot) -> None:
        for task in self._tasks[slot]:
            # A second cancellation would cut short the clean-up after the first.
            if task.get_name() != _PREEMPTING and not task.cancelling():
                task.cancel()

    async def _check_lease(self, slot: Slot) -> None:
        if slot.token is not None and await self._services.leases.superseded([(slot.vm, slot.token)]):
            await self._drop_superseded(slot, slot.token)

    async def _drop_superseded(self, slot: Slot, token: int) -> None:
        """Drop a VM that another host now owns. Its old token stays, so that a late commit is refused."""
        if slot.token == token:
            if slot.tier != "cold":
                logger.info(
                    "Another host took over VM %s, so its %s copy here is dropped.", slot.vm.id, slot.tier
                )
            await slot.drop()
            await slot.report()

    async def _demote(self, slot: Slot) -> None:
        """Move a VM one tier down: park a hot one, or delete the files of a warm or dead one."""
        async with slot.lock:
            hot = slot.instance is not None
            await self._check_lease(slot)
            if slot.instance and slot.instance.vmm.process.alive:
                await slot.park_idle()
            elif slot.position or hot:
                if slot.dead:
                    logger.warning("The process of VM %s has died, so its files are dropped.", slot.vm.id)
                await slot.drop()
                await slot.report()
            slot.idle_since = time.monotonic()

    async def _maintain(self) -> None:
        config = self._services.config
        while True:
            await asyncio.sleep(max(0.05, min(config.lease_seconds, config.hot_seconds, config.warm_seconds)))
            try:
                for slot in list(self._slots.values()):
                    if not self._tasks[slot]:
                        self._apply_idle_limit(slot)
                await self._services.spares.make_room()
                self._limit_warm_files()
                await self._watch_leases()
            except Exception as error:
                logger.warning("Could not check the tiers, disk and leases of VMs: %s", error)

    def _limit_warm_files(self) -> None:
        config = self._services.config
        warm = [slot for slot in self._slots.values() if slot.tier == "warm" and not self._tasks[slot]]
        over_budget = sum(slot.local_bytes for slot in warm) - config.warm_mib * 2**20
        excess = max(over_budget, SPARE_DISK_BYTES - shutil.disk_usage(config.folder).free)
        for slot in sorted(warm, key=lambda slot: slot.idle_since):
            if excess > 0:
                excess -= slot.local_bytes
                self._spawn(slot, self._try_to_demote(slot))

    def _apply_idle_limit(self, slot: Slot) -> None:
        config = self._services.config
        now = time.monotonic()
        limits = {"hot": config.hot_seconds, "warm": config.warm_seconds, "cold": _COLD_SLOT_SECONDS}
        if (now - slot.idle_since < limits[slot.tier] and not slot.dead) or now < self._retry_at.get(slot, 0):
            return
        self._retry_at.pop(slot, None)
        if slot.tier == "cold":
            del self._slots[slot.vm.tenant, slot.vm.id], self._tasks[slot]
        else:
            self._spawn(slot, self._try_to_demote(slot))

    async def _try_to_demote(self, slot: Slot) -> None:
        try:
            await self._demote(slot)
        except Exception as error:
            self._retry_at[slot] = time.monotonic() + _RETRY_SECONDS
            level = logging.WARNING if isinstance(error, PerdureError | OSError) else logging.ERROR
            with about(tenant=slot.vm.tenant):
                logger.log(level, "Could not move VM %s to a lower tier: %r", slot.vm.id, error)

    async def _watch_leases(self) -> None:
        held = {slot: slot.token for slot in self._slots.values() if slot.position and slot.token is not None}
        if not held:
            return
        for vm in await self._services.leases.superseded([(slot.vm, token) for slot, token in held.items()]):
            slot = self.find(vm)
            # A call under way with no process is taking the lease back, and our answer is already stale.
            if slot in held and slot.token == held[slot] and (slot.instance or not self._tasks[slot]):
                await self._preempt(slot, partial(self._drop_superseded, slot, held[slot]))

    async def _shut_down(self, slot: Slot) -> None:
        """Stop a VM as the host stops. A running command is lost, as in a crash; an idle VM is parked."""
        while tasks := self._tasks[slot]:
            if slot.running is not None:
                with about(tenant=slot.vm.tenant):
                    logger.warning("The host stops, and VM %s loses its running command.", slot.vm.id)
                await self._preempt(slot, slot.drop)
                continue
            if slot.instance is None:
                self._cancel(slot)
            await asyncio.wait(tasks, timeout=0.1)
        if slot.instance:
            await self._try_to_demote(slot)
        if slot.instance:
            await slot.drop()


def _awaits_checkpoint(slot: Slot) -> bool:
    return (
        slot.position is not None
        and not slot.position.changed_only_by(None)
        and slot.position.checkpoint is None
    )
