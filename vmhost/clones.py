"""Clones: VMs that are restored from a snapshot for a person to look into, and then thrown away.

A clone has no lease and no tunnel, so it can disturb no VM and send no request. Its folder is among the VMs'
and has no marker, so a restarted worker deletes whatever a killed one left.
"""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncIterator

from perdure.errors import Conflict, Unavailable
from perdure.vmhost.errors import StorageFailed, VmLost
from perdure.vmhost.guest.frames import Header
from perdure.vmhost.images.templates import Template
from perdure.vmhost.instance import Instance
from perdure.vmhost.slot import Services, folder_of, is_template
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Checkpoint, Vm

_MEMORY_SECONDS = 60.0
_START_SECONDS = 300.0


class Clone:
    """A place for one running VM at a time. `start` replaces the one that is there."""

    def __init__(self, vm: Vm, services: Services) -> None:
        self._vm = vm
        self._services = services
        self._folder = folder_of(services.config, vm)
        self._instance: Instance | None = None
        self._source: tuple[str, Template] | None = None

    async def template_of(self, snapshot: str) -> str:
        """Return the snapshot of the VM as it began. Raises if this host can't wake either."""
        template, _ = await self._services.read(self._vm, snapshot)
        self._services.memory.check(template.platform.memory_mib)
        return template.bundle.id

    async def start(self, snapshot: str, *, frozen: bool) -> None:
        """Restore a snapshot. If `frozen`, its processes stay stopped, so that its files can't change."""
        await self.stop()
        services = self._services
        template, manifest = await services.read(self._vm, snapshot)
        try:
            async with asyncio.timeout(_MEMORY_SECONDS):
                await services.memory.reserve(self, template.platform.memory_mib)
        except TimeoutError:
            raise Unavailable(f"Host {services.config.name} has no memory free for a clone.") from None
        try:
            self._folder.mkdir(mode=0o700, parents=True)
            await in_thread(template.clone, self._folder)
            if manifest:
                await in_thread((await services.store.of(self._vm.tenant)).apply, manifest, self._folder)
        except OSError as error:
            raise StorageFailed(f"The files of a clone can't be written: {error}") from error
        try:
            async with asyncio.timeout(_START_SECONDS * services.config.patience):
                await self._launch(template, frozen)
        except TimeoutError:
            raise VmLost("The clone did not start in time.") from None
        self._source = snapshot, template

    async def request(self, header: Header, body: bytes = b"") -> tuple[str | None, bytes]:
        """Make a request of `guest/looking.py`, and return its error or None, and its untrusted answer."""
        if self._instance is None:
            raise VmLost("The VM stopped.")
        reply, answer = await self._instance.look(header, body)
        return reply.error, answer

    async def save(self, vm: str) -> Checkpoint:
        """Store the clone as a snapshot of the VM with this id, and end it."""
        assert self._instance and self._source
        parent, template = self._source
        workspace, changes = await self._instance.pause()
        snapshots = await self._services.store.of(self._vm.tenant)
        snapshot = await in_thread(
            snapshots.write,
            *(vm, self._folder, template.bundle, None if is_template(parent) else parent, workspace),
        )
        await self.stop()
        return Checkpoint(snapshot, workspace, changes)

    async def stop(self) -> None:
        if self._instance:
            await self._instance.kill()
        self._instance = self._source = None
        self._services.memory.free(self)
        await in_thread(shutil.rmtree, self._folder, True)

    async def _launch(self, template: Template, frozen: bool) -> None:
        driver, _ = await self._services.templates.driver(template.image)
        launch, patience = driver.restore(template.vm_config(self._folder)), self._services.config.patience
        if frozen:
            self._instance = Instance(await launch, patience)
            await self._instance.connect_frozen()
        else:
            self._instance = await Instance.start(launch, patience)
        error, _ = await self.request({"do": "hello"})
        if error is not None:
            raise Conflict(
                "This VM was first started by an earlier release, whose guest agent can't be looked into."
            )


class Clones:
    """All the clones of one host."""

    def __init__(self, services: Services) -> None:
        self._services = services
        # By tenant and id: the deadline of the block that uses a clone, and an event for when it is gone.
        self._open: dict[tuple[str, str], tuple[asyncio.Timeout, asyncio.Event]] = {}

    @contextlib.asynccontextmanager
    async def open(self, vm: Vm) -> AsyncIterator[Clone]:
        """Yield a clone that has yet to be started. If it is released, the block ends with `VmLost`."""
        clone = Clone(vm, self._services)
        try:
            async with asyncio.timeout(None) as deadline:
                self._open[vm.tenant, vm.id] = deadline, asyncio.Event()
                yield clone
        except TimeoutError:
            if not deadline.expired():
                raise
            raise VmLost("The clone was ended by its host.") from None
        finally:
            await asyncio.shield(self._end(vm, clone))

    async def release(self, vm: Vm) -> bool:
        """End a clone and wait until its files are gone. False if there is no such clone here."""
        if (vm.tenant, vm.id) not in self._open:
            return False
        deadline, gone = self._open[vm.tenant, vm.id]
        # The block may be ending already.
        with contextlib.suppress(RuntimeError):
            deadline.reschedule(0)
        await gone.wait()
        return True

    async def close(self) -> None:
        await asyncio.gather(*(self.release(Vm(*key)) for key in self._open))

    async def _end(self, vm: Vm, clone: Clone) -> None:
        try:
            await clone.stop()
        finally:
            _, gone = self._open.pop((vm.tenant, vm.id))
            gone.set()
