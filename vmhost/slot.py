"""One VM on one host, and its moves between tiers. The caller holds `lock` for all that is async here.

hot    a process runs, and changes the files in the folder
warm   no process; the files are those of `position.saved`, and a marker says so
cold   nothing here: `position` is None

When the host parks an idle VM by itself, no ledger knows of the snapshot. The host then writes the VM's
position to the store as its *resting record*, by which any host can find that snapshot.
"""

import asyncio
import contextlib
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from blake3 import blake3
from pydantic import BaseModel, JsonValue

from perdure.errors import SetupError
from perdure.logs import about, logger
from perdure.vmhost import upgrades
from perdure.vmhost.config import HostConfig
from perdure.vmhost.drivers.base import SNAPSHOT_FILES
from perdure.vmhost.drivers.process import CONSOLE_BYTES, boot_id, kill_orphan
from perdure.vmhost.egress import Egress, Guest, parse_allow
from perdure.vmhost.errors import SnapshotDamaged, VmLost
from perdure.vmhost.images.templates import Template, Templates
from perdure.vmhost.instance import Instance
from perdure.vmhost.keys import Keys
from perdure.vmhost.leases import Leases
from perdure.vmhost.memory import MemoryBudget
from perdure.vmhost.position import Position
from perdure.vmhost.snapshots import sparse
from perdure.vmhost.snapshots.manifest import Manifest
from perdure.vmhost.snapshots.store import SnapshotStore
from perdure.vmhost.snapshots.tenant import hashed
from perdure.vmhost.spares import Spares
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Checkpoint, Spec, Tier, Usage, Vm

_MARKER = "warm.json"
_CONSOLE = "console.log"


@dataclass(frozen=True)
class Services:
    """The parts of a host that all its slots share."""

    config: HostConfig
    store: SnapshotStore
    templates: Templates
    spares: Spares
    memory: MemoryBudget
    leases: Leases
    keys: Keys
    egress: Egress | None

    def allowed(self, spec: Spec) -> list[dict[str, JsonValue]]:
        """Return a sandbox's egress rules, or raise if this host can't apply them."""
        rules: list[dict[str, JsonValue]] = [{"host": r} if isinstance(r, str) else r for r in spec.allow]
        if rules and self.egress is None:
            raise SetupError("The sandbox allows hosts, but this VmHost was given no `egress`.")
        parse_allow(rules)
        return rules

    async def read(self, vm: Vm, snapshot: str | None) -> tuple[Template, Manifest | None]:
        """Return a snapshot's template and its manifest, or raise if this host can't run the template."""
        if snapshot is None:
            upgrades.check_new_vm(self.config)
            return await self.templates.prepare(vm.spec), None
        if is_template(snapshot):
            template = await self.templates.get(snapshot)
            upgrades.check_kernel(self.config, template.platform)
            return template, None
        manifest = await in_thread((await self.store.of(vm.tenant)).manifest, snapshot)
        assert manifest.template
        upgrades.check_kernel(self.config, manifest.platform)
        return await self.templates.get(manifest.template), manifest


class _WarmMarker(BaseModel):
    """The file beside a warm VM's files, by which a restarted worker takes them over."""

    vm: Vm
    position: Position
    template: str
    token: int
    resting: bool
    # Warm files are never synced, so they can be trusted only until the machine restarts.
    boot: str


def folder_of(config: HostConfig, vm: Vm) -> Path:
    return config.folder / "vms" / hashed(f"{hashed(vm.tenant)}/{vm.id}")


def is_template(snapshot: str) -> bool:
    return snapshot.startswith("template-")


class Slot:
    def __init__(self, vm: Vm, services: Services) -> None:
        self.vm = vm
        self.folder = folder_of(services.config, vm)
        self.lock = asyncio.Lock()
        self.position: Position | None = None
        self.instance: Instance | None = None
        self.token: int | None = None
        self.running: str | None = None  # the key of the command in flight
        self.idle_since = time.monotonic()
        self.local_bytes = sparse.allocated_bytes(self.folder)
        self._stored_bytes: int | None = None
        self._services = services
        self.template = ""
        self._checkpoint: str | None = None  # the newest checkpoint that the running VM builds on
        self._has_resting_record = False
        self._console = ""
        self._counted_until: float | None = None

    @classmethod
    def reclaim(cls, folder: Path, services: Services) -> "Slot | None":
        """Take over what an earlier worker left: keep whole warm files, and delete any others."""
        kill_orphan(folder)
        with contextlib.suppress(FileNotFoundError, ValueError):
            marker = _WarmMarker.model_validate_json((folder / _MARKER).read_bytes())
            if marker.boot == boot_id():
                slot = cls(marker.vm, services)
                slot.position, slot.token = marker.position, marker.token
                slot.template, slot._has_resting_record = marker.template, marker.resting
                slot._console = (folder / _CONSOLE).read_bytes().decode()
                with about(tenant=slot.vm.tenant):
                    logger.info("Took over the warm files of VM %s from an earlier worker.", slot.vm.id)
                return slot
        logger.info("Deleting %s, which an earlier worker left and which can't be woken.", folder)
        shutil.rmtree(folder)
        return None

    @property
    def tier(self) -> Tier:
        return "hot" if self.instance else "warm" if self.position else "cold"

    @property
    def dead(self) -> bool:
        """Whether the process has ended by itself, and its files are yet to be dropped."""
        return self.instance is not None and not self.instance.vmm.process.alive

    def console(self) -> str:
        return (self._console + (self.instance.vmm.process.console() if self.instance else ""))[
            -CONSOLE_BYTES:
        ]

    def clear_console(self) -> None:
        self._console = ""

    async def find_position(self) -> Position | None:
        """Return the VM's position on this host, or else the one in its resting record, if it has one."""
        if self.dead:
            logger.warning("The process of VM %s has died, so its files are dropped.", self.vm.id)
            await self.drop()
        if self.position:
            return self.position
        snapshots = await self._services.store.of(self.vm.tenant)
        try:
            position = await in_thread(snapshots.resting, snapshots.resting_name(self.vm.id))
        except SnapshotDamaged as error:
            # The record only saves work. Without it, the caller's base is still right.
            logger.warning("VM %s goes back to its last checkpoint. %s", self.vm.id, error)
            self._has_resting_record = True
            return None
        self._has_resting_record = position is not None
        return position

    async def acquire(self) -> None:
        self.token = await self._services.leases.acquire(self.vm, self._services.config.name)
        logger.debug("This host took the lease on VM %s, with the token %d.", self.vm.id, self.token)

    async def ensure_running(self, position: Position) -> str:
        """Make the VM run at `position`, from the files here if there are any. Returns the tier it was in."""
        if self.instance:
            self.position = position
            return "hot"
        self._services.allowed(self.vm.spec)
        source = position.saved.snapshot if position.saved else position.base
        if self.position and all((self.folder / name).exists() for name in SNAPSHOT_FILES):
            template = await self._services.templates.get(self.template)
            await self._services.memory.reserve(self, template.platform.memory_mib)
            try:
                await self._launch(template, position)
            except VmLost as error:
                logger.warning("VM %s did not wake from its files, so it is rebuilt: %s", self.vm.id, error)
            else:
                return "warm"
        await self.drop()
        try:
            template, manifest = await self._services.read(self.vm, source)
            await self._services.memory.reserve(self, template.platform.memory_mib)
            await self._services.spares.clone(template, self.folder)
            await self._launch(template, position, manifest)
        except BaseException as error:
            await self.drop()
            if isinstance(error, SnapshotDamaged) and source != position.base:
                await self.delete_resting_record()
                raise VmLost(f"What the VM did after its last checkpoint is lost. {error}") from error
            raise
        self._services.spares.replenish(template)
        return "template" if source is None or is_template(source) else "cold"

    async def snapshot(self, keep_running: bool) -> Checkpoint:
        """Store the hot VM durably. If the store fails, the VM runs on as if nothing had been tried.

        But one that is being parked in the middle of a job is lost then, since it has been ended.
        """
        instance, position = self.instance, self.position
        assert instance and position
        snapshots = await self._services.store.of(self.vm.tenant)
        template = (await self._services.templates.get(self.template)).bundle
        parent = position.checkpoint.snapshot if position.checkpoint else position.base
        if parent and is_template(parent):
            parent = None
        at_once = instance.job is not None and not keep_running
        try:
            workspace, changes = await (instance.pause_at_once(self.folder) if at_once else instance.pause())
            snapshot = await in_thread(snapshots.write, self.vm.id, self.folder, template, parent, workspace)
        except VmLost:
            raise
        except Exception:
            await (self.drop() if at_once else instance.resume())
            raise
        self._stored_bytes = None
        if keep_running:
            self._checkpoint = snapshot
            try:
                await instance.resume()
            except VmLost:
                logger.warning("VM %s died just after a checkpoint. The next call restores it.", self.vm.id)
        return Checkpoint(snapshot, workspace, changes)

    async def stop_and_keep_files(self, position: Position) -> None:
        """End the paused process and keep its files, which are those of `position.saved`."""
        await self._stop()
        self.position = position
        assert self.token is not None
        marker = _WarmMarker(
            vm=self.vm,
            position=position,
            template=self.template,
            token=self.token,
            resting=self._has_resting_record,
            boot=boot_id(),
        )
        try:
            (self.folder / _CONSOLE).write_bytes(self._console.encode())
            (self.folder / _MARKER).write_text(marker.model_dump_json())
        except OSError as error:
            # With no marker, a restarted worker wakes the VM from the store.
            logger.warning("Could not mark the files of VM %s as warm: %s", self.vm.id, error)

    async def use_as_checkpoint(self, position: Position, saved: Checkpoint) -> Checkpoint:
        """Return the existing snapshot of a VM that is not running, and record it as the checkpoint."""
        adopted = position.replace(checkpoint=saved)
        if self.position is None:
            await self.acquire()
            await self.report()
        elif adopted != position:
            await self.stop_and_keep_files(adopted)
        return saved

    async def park_idle(self) -> None:
        """Park an idle hot VM that no caller has asked to park, and write its resting record."""
        assert self.position
        position = self.position.replace(saved=await self.snapshot(keep_running=False))
        self._has_resting_record = True
        try:
            snapshots = await self._services.store.of(self.vm.tenant)
            await in_thread(snapshots.put_resting, self.vm.id, position)
        except Exception:
            assert self.instance
            await (self.drop() if self.dead else self.instance.resume())
            raise
        await self.stop_and_keep_files(position)
        await self.report()

    async def delete_resting_record(self, always: bool = False) -> None:
        if self._has_resting_record or always:
            snapshots = await self._services.store.of(self.vm.tenant)
            await in_thread(snapshots.objects.delete, snapshots.resting_name(self.vm.id))
            self._has_resting_record = False

    async def drop(self) -> None:
        """End the process and delete the files."""
        self.position = None
        await self._stop()
        with contextlib.suppress(FileNotFoundError):
            (self.folder / _MARKER).unlink()
        if self.folder.exists():
            await in_thread(shutil.rmtree, self.folder, True)

    async def report(self) -> None:
        """Report the VM's tier and usage. An error is only logged, since the call has done its work."""
        if self.token is None:
            return
        now = time.monotonic()
        seconds = now - (self._counted_until or now)
        self._counted_until = now if self.instance else None
        try:
            self.local_bytes = sparse.allocated_bytes(self.folder)
            # On S3 this is a request, which a warm wake can do without.
            if self._stored_bytes is None or self.tier == "cold":
                self._stored_bytes = await self._services.store.stored_bytes(self.vm.tenant, self.vm.id)
            usage = Usage(self.tier, self.local_bytes, self._stored_bytes, seconds)
            await self._services.leases.report(self.vm, self.token, usage)
        except Exception as error:
            logger.warning("Could not report the use of VM %s: %s", self.vm.id, error)

    async def _launch(self, template: Template, position: Position, manifest: Manifest | None = None) -> None:
        """Start the VM from the files here. With a `manifest`, its chunks are first written into them."""
        services = self._services
        try:
            driver, _ = await services.templates.driver(template.image)
            async with driver.restoring(template.vm_config(self.folder).on_host(services.config)) as restore:
                if manifest:
                    snapshots = await services.store.of(self.vm.tenant)
                    await in_thread(snapshots.apply, manifest, self.folder)
                await self.acquire()
                await self._report_restore_to_egress(position)
                (self.folder / _MARKER).unlink(missing_ok=True)
                self.position = None
                self.instance = await Instance.start(restore(), services.config.patience)
            self._counted_until = self._counted_until or time.monotonic()
            # Do this before the guest can send requests. A second wake from that record would repeat them.
            await self.delete_resting_record()
            self._checkpoint = position.checkpoint.snapshot if position.checkpoint else position.base
            if self.vm.spec.allow:
                await self.open_tunnel()
        except BaseException:
            await self._stop()
            raise
        self.template = template.bundle.id
        self.position = position.replace(saved=None)
        await self.report()

    async def _report_restore_to_egress(self, position: Position) -> None:
        """Tell the egress log if the VM restarts from its base, and so forgets the requests it sent since.

        Call it under the new lease, so that no earlier process of the VM can send any more.
        """
        if self.vm.spec.allow and (position.saved is None or position.saved.snapshot == position.base):
            assert self._services.egress
            await self._services.egress.log.restored(self.vm.id, position.base)

    async def open_tunnel(self) -> None:
        """Connect the guest to the proxy, unless it is connected or the host has none."""
        instance = self.instance
        assert instance and self.token is not None
        if instance.tunnel or not self._services.egress:
            return
        instance.tunnel = await self._services.egress.open(
            guest=Guest(
                self.vm.id,
                self.token,
                lambda: instance.job or self.running,
                lambda: self._checkpoint,
                self.vm.tenant,
                lambda: instance.job is not None,
            ),
            allow=self._services.allowed(self.vm.spec),
            seed=blake3(b"perdure egress 1", key=await self._services.keys(self.vm.tenant)).digest(),
            send=instance.send_packet,
        )

    async def _stop(self) -> None:
        if self.instance:
            await self.instance.kill()
            self._console = self.console()
            self.instance = None
        self._services.memory.free(self)
