"""The VMs that one host holds: one call at a time for each, timers, eviction, and the watch on leases."""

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
from perdure.vmhost.errors import StorageFailed, VmLost
from perdure.vmhost.slot import Services, Slot
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Vm

T = TypeVar("T")
# A slot that holds nothing is kept this long for its token and its console.
_LINGER_SECONDS = 600.0
_RETRY_SECONDS = 30.0
# Hot VMs need room to grow, and warm files only save time.
_SPARE_DISK_BYTES = 2**30
_FULL_DISK_BYTES = 8 * 2**20
_SEIZING = "seizing a VM"


class Fleet:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._slots: dict[tuple[str, str], Slot] = {}
        self._tasks: dict[Slot, set[asyncio.Task[Any]]] = defaultdict(set)
        self._retry_at: dict[Slot, float] = {}
        self._keeper: asyncio.Task[None] | None = None

    async def open(self) -> None:
        for folder in (self._services.config.folder / "vms").iterdir():
            if slot := await in_thread(Slot.reclaim, folder, self._services):
                self._slots[slot.vm.tenant, slot.vm.id] = slot
        self._keeper = asyncio.create_task(self._keep())

    async def close(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.cancel()
            await asyncio.wait([keeper])
        await asyncio.gather(*(self._shut(slot) for slot in self._slots.values()))

    def find(self, vm: Vm) -> Slot | None:
        return self._slots.get((vm.tenant, vm.id))

    def held(self) -> list[Vm]:
        return [slot.vm for slot in self._slots.values() if slot.tier != "cold"]

    async def call(self, vm: Vm, work: Callable[[Slot], Awaitable[T]], until_command: bool = False) -> T:
        """Do `work` in its turn. It goes on without a caller who is cancelled, and a retry finds it done.

        With `until_command`, it is cancelled too as long as its command has not begun.
        """
        if self._keeper is None:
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
        # A VMM that can't page in its RAM file dies without a word.
        if isinstance(error, VmLost) and shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
            raise VmLost(f"The disk that holds {folder} is full. {error}") from error
        return task.result()

    async def abandon_other_command(self, vm: Vm, base: str | None, key: str | None) -> None:
        """Don't wait for a command whose effects the next call would discard anyway."""
        slot = self.find(vm)
        if slot and slot.running is not None and slot.position:
            position = slot.position.on(base)
            if not (position and position.admits(key)):
                with about(tenant=vm.tenant):
                    logger.info("VM %s drops a running command that the next call does not build on.", vm.id)
                await self._seize(slot, slot.drop)

    async def release(self, vm: Vm) -> None:
        slot = self._slots.setdefault((vm.tenant, vm.id), Slot(vm, self._services))

        async def forget() -> None:
            await slot.drop()
            slot.clear_console()
            # Taking the lease makes any other host drop its copy too.
            await slot.acquire()
            await slot.forget_resting(surely=True)
            await slot.report()
            slot.token = None

        await self._seize(slot, forget)

    async def evict(self) -> bool:
        """Move down the hot VM that has been idle longest, sparing those about to be checkpointed."""
        idle = [slot for slot in self._slots.values() if slot.instance and not self._tasks[slot]]
        if not idle:
            return False
        slot = min(idle, key=lambda slot: (_awaits_checkpoint(slot), slot.idle_since))
        task = self._spawn(slot, self._move_down(slot))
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
            self._services.memory.reconsider()
            if not task.cancelled() and (error := task.exception()):
                logger.debug("Work on VM %s failed with %s.", slot.vm.id, type(error).__name__)

        # The run and position, if there are any, come from the caller's own `about`.
        with about(tenant=slot.vm.tenant):
            task = asyncio.create_task(work)
            task.add_done_callback(done)
        self._tasks[slot].add(task)
        return task

    async def _seize(self, slot: Slot, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` at once, cancelling whatever else is under way or waiting."""

        async def in_turn() -> None:
            async with slot.lock:
                await work()

        self._cancel(slot)
        task = self._spawn(slot, in_turn())
        task.set_name(_SEIZING)
        await asyncio.shield(task)

    def _cancel(self, slot: Slot) -> None:
        for task in self._tasks[slot]:
            # A second cancellation would cut short the clean-up after the first.
            if task.get_name() != _SEIZING and not task.cancelling():
                task.cancel()

    async def _check_lease(self, slot: Slot) -> None:
        if slot.token is not None and await self._services.leases.superseded([(slot.vm, slot.token)]):
            await self._yield(slot, slot.token)

    async def _yield(self, slot: Slot, token: int) -> None:
        """Another host owns the VM now. The old token stays, so that a late commit under it is refused."""
        if slot.token == token:
            if slot.tier != "cold":
                logger.info(
                    "Another host took over VM %s, so its %s copy here is dropped.", slot.vm.id, slot.tier
                )
            await slot.drop()
            await slot.report()

    async def _move_down(self, slot: Slot) -> None:
        async with slot.lock:
            hot = slot.instance is not None
            await self._check_lease(slot)
            if slot.instance and slot.instance.vmm.process.alive:
                await slot.rest()
            elif slot.position or hot:
                if slot.dead:
                    logger.warning("The process of VM %s has died, so its files are dropped.", slot.vm.id)
                await slot.drop()
                await slot.report()
            slot.idle_since = time.monotonic()

    async def _keep(self) -> None:
        config = self._services.config
        while True:
            await asyncio.sleep(max(0.05, min(config.lease_seconds, config.hot_seconds, config.warm_seconds)))
            try:
                for slot in list(self._slots.values()):
                    if not self._tasks[slot]:
                        self._tend(slot)
                self._bound_warm_files()
                await self._watch_leases()
            except Exception as error:
                logger.warning("Could not check the tiers, disk and leases of VMs: %s", error)

    def _bound_warm_files(self) -> None:
        config = self._services.config
        warm = [slot for slot in self._slots.values() if slot.tier == "warm" and not self._tasks[slot]]
        over_budget = sum(slot.local_bytes for slot in warm) - config.warm_mib * 2**20
        excess = max(over_budget, _SPARE_DISK_BYTES - shutil.disk_usage(config.folder).free)
        for slot in sorted(warm, key=lambda slot: slot.idle_since):
            if excess > 0:
                excess -= slot.local_bytes
                self._spawn(slot, self._try_to_move_down(slot))

    def _tend(self, slot: Slot) -> None:
        config = self._services.config
        now = time.monotonic()
        limits = {"hot": config.hot_seconds, "warm": config.warm_seconds, "cold": _LINGER_SECONDS}
        if (now - slot.idle_since < limits[slot.tier] and not slot.dead) or now < self._retry_at.get(slot, 0):
            return
        self._retry_at.pop(slot, None)
        if slot.tier == "cold":
            del self._slots[slot.vm.tenant, slot.vm.id], self._tasks[slot]
        else:
            self._spawn(slot, self._try_to_move_down(slot))

    async def _try_to_move_down(self, slot: Slot) -> None:
        try:
            await self._move_down(slot)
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
                await self._seize(slot, partial(self._yield, slot, held[slot]))

    async def _shut(self, slot: Slot) -> None:
        """Commands in flight are lost, as in a crash. Snapshots finish, and idle VMs lose nothing."""
        while tasks := self._tasks[slot]:
            if slot.running is not None:
                with about(tenant=slot.vm.tenant):
                    logger.warning("The host stops, and VM %s loses its running command.", slot.vm.id)
                await self._seize(slot, slot.drop)
                continue
            if slot.instance is None:
                self._cancel(slot)
            await asyncio.wait(tasks, timeout=0.1)
        if slot.instance:
            await self._try_to_move_down(slot)
        if slot.instance:
            await slot.drop()


def _awaits_checkpoint(slot: Slot) -> bool:
    return slot.position is not None and not slot.position.admits(None) and slot.position.checkpoint is None
