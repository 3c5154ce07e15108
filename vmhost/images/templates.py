"""Templates: VMs booted once and snapshotted, from which all sandboxes of one Spec are cloned."""

import asyncio
import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from blake3 import blake3
from cachetools import TTLCache

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.vmhost import programs
from perdure.vmhost.config import HostConfig
from perdure.vmhost.drivers import choice
from perdure.vmhost.drivers.base import DISK, SNAPSHOT_FILES, Driver, Identity, VmConfig
from perdure.vmhost.errors import SnapshotIncompatible, VmLost
from perdure.vmhost.guest.environment import BUSYBOX
from perdure.vmhost.guest.frames import PROTOCOL
from perdure.vmhost.images import debian, dpkg, oci, references, usage
from perdure.vmhost.images.cache import Built, Cache
from perdure.vmhost.instance import Instance
from perdure.vmhost.memory import MemoryBudget
from perdure.vmhost.operations import Shell
from perdure.vmhost.snapshots import sparse
from perdure.vmhost.snapshots.manifest import Bundle, Platform
from perdure.vmhost.values import Checkpoint, Progress, Spec

_GUEST = Path(__file__).parent.parent / "guest"
# init_on_free zeroes freed memory, which then stays out of snapshots. Huge pages would scatter writes.
_KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet loglevel=4 panic=-1 init_on_free=1 transparent_hugepage=never nokaslr audit=0"
    " cryptomgr.notests nowatchdog"
)
# What this reads into the page cache is shared by every clone, and not stored again by each.
_PRELOAD = (
    "python3 -c 'import csv, datetime, json, pathlib, random, re, subprocess, urllib.request'"
    " && curl --version >/dev/null"
    " && cat /usr/bin/{cat,ls,head,sleep,mkdir,rm,grep,sed} >/dev/null"
)
_SETUP_SECONDS = 3600
_CACHED_SPECS = 1024
_STAGES = (
    "Downloading Debian packages",
    "Installing Python packages",
    "Writing the root file system",
    "Choosing a VMM",
    "Booting the template",
    "Warming it up",
    "Storing the template",
)
# An OCI image takes its kernel and its guest agent's Python from the default one, which may have to be built.
_OCI_STAGES = (
    "Downloading the image",
    "Unpacking the image",
    *_STAGES[:3],
    "Writing the image",
    *_STAGES[3:],
)


@dataclass(frozen=True)
class Template:
    bundle: Bundle
    image: Bundle
    platform: Platform

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.bundle.id, self.bundle.manifest.workspace)

    @property
    def digest(self) -> str | None:
        """The digest of the OCI image that it was made from, if any."""
        path = self.image.folder / oci.DIGEST
        return path.read_text() if path.exists() else None

    def vm_config(self, folder: Path) -> VmConfig:
        return _vm_config(self.platform, self.image, self.bundle.folder / debian.INITRD, folder)

    def clone(self, folder: Path) -> None:
        for name in SNAPSHOT_FILES:
            sparse.copy(self.bundle.folder / name, folder / name)


class Templates:
    def __init__(self, config: HostConfig, cache: Cache, memory: MemoryBudget) -> None:
        self._config = config
        self.cache = cache
        self._memory = memory
        self._chosen: tuple[Driver, Identity] | None = None
        self._prepared: TTLCache[Spec, str] = TTLCache(_CACHED_SPECS, usage.RENEW_SECONDS, time.time)

    async def prepare(
        self,
        spec: Spec,
        progress: Callable[[Progress], None] | None = None,
        *,
        fetch: oci.Fetch | None = None,
        waiting: Callable[[], None] = lambda: None,
    ) -> Template:
        """Return a Spec's template, and build it if no host has.

        `fetch` gives an image's archive that is not on this machine. `waiting` is called while another
        caller on this machine is doing the build.
        """
        digest = spec.image and (spec.digest or await references.resolve(spec.image))
        spec = spec.model_copy(update={"allow": (), "digest": digest})
        if known := self._prepared.get(spec):
            return await self.get(known)
        begun = []
        stages = _OCI_STAGES if spec.image else _STAGES

        def stage(name: str) -> None:
            begun.append(name)
            logger.info("Building the template of %s. %s.", spec.image or "a sandbox", name)
            if progress:
                progress(Progress(name, stages.index(name), len(stages)))

        self._memory.check(spec.memory_mib)
        choice.candidates(self._config.driver)
        image = await (
            self._oci_image(spec, stage, waiting, fetch) if spec.image else self._image(spec, stage, waiting)
        )
        _, identity = await self.driver(image, stage)
        sources = [path.read_text() for path in _guest_files()]
        settings = spec.model_dump(exclude={"image", "digest"})
        recipe = _hash(settings, image.id, asdict(identity), sources, _KERNEL_ARGUMENTS, _PRELOAD)
        bundle = await self.cache.obtain(
            "template", recipe, lambda work: self._boot(spec, image, work, stage), waiting
        )
        self._prepared[spec] = bundle.id
        if progress and begun:
            progress(Progress("Ready", len(stages), len(stages)))
        return await self.get(bundle.id)

    async def get(self, template: str) -> Template:
        """Return a template by id, fetching it from the store if this machine lacks it."""
        bundle = await self.cache.get(template)
        platform = bundle.manifest.platform
        assert platform
        image = await self.cache.get(platform.image)
        driver, identity = await self.driver(image)
        if platform.protocol > PROTOCOL:
            raise SnapshotIncompatible("This snapshot was made by a later release. Upgrade Perdure here.")
        if not driver.can_restore(identity, platform.identity):
            theirs = platform.identity
            raise SnapshotIncompatible(
                f"This snapshot needs {theirs.vmm} {theirs.version} on {theirs.cpu}, and host "
                f"{self._config.name} has {identity.vmm} {identity.version} on {identity.cpu}."
            )
        return Template(bundle, image, platform)

    async def driver(
        self, image: Bundle, stage: Callable[[str], None] = lambda name: None
    ) -> tuple[Driver, Identity]:
        if self._chosen is None:
            async with self.cache.lock("probe"):
                driver = await choice.choose(
                    self._config.driver,
                    self.cache.folder,
                    lambda work: self._probe_config(image, work, stage),
                    self._config.patience,
                )
            self._chosen = driver, await driver.identity()
        return self._chosen

    async def _image(self, spec: Spec, stage: Callable[[str], None], waiting: Callable[[], None]) -> Bundle:
        async def build(work: Path) -> Built:
            await debian.build(spec, self._config.debian_mirror, work, work, stage)
            return Built([work / name for name in (debian.ROOT, debian.KERNEL, debian.INITRD)])

        recipe = _hash(debian.REVISION, sorted(spec.packages), sorted(spec.pip))
        return await self.cache.obtain("image", recipe, build, waiting)

    async def _oci_image(
        self, spec: Spec, stage: Callable[[str], None], waiting: Callable[[], None], fetch: oci.Fetch | None
    ) -> Bundle:
        image, digest = spec.image, spec.digest
        assert image and digest

        async def build(work: Path) -> Built:
            await oci.unpack(image, digest, fetch, work, stage)
            default = await self._image(Spec(), stage, waiting)
            stage("Writing the image")
            return Built(await oci.finish(default.folder, work))

        archive = references.archive(image)
        recipe = _hash("oci", oci.REVISION, debian.REVISION, digest, archive and archive.at(""))
        return await self.cache.obtain("image", recipe, build, waiting)

    async def _probe_config(self, image: Bundle, work: Path, stage: Callable[[str], None]) -> VmConfig:
        stage("Choosing a VMM")
        await _write_initrd(image, work)
        (work / DISK).write_bytes(bytes(2**20))
        kernel, root = image.folder / debian.KERNEL, image.folder / debian.ROOT
        return VmConfig(work, kernel, work / debian.INITRD, root, 128, 1, _KERNEL_ARGUMENTS)

    async def _boot(self, spec: Spec, image: Bundle, work: Path, stage: Callable[[str], None]) -> Built:
        stage("Booting the template")
        driver, identity = await self.driver(image)
        platform = Platform(
            identity=identity,
            image=image.id,
            kernel=blake3((image.folder / debian.KERNEL).read_bytes()).hexdigest(),
            kernel_arguments=_KERNEL_ARGUMENTS,
            protocol=PROTOCOL,
            memory_mib=spec.memory_mib,
            cpus=spec.cpus,
        )
        folder = work / "vm"
        folder.mkdir()
        await asyncio.gather(_write_initrd(image, work), _format(folder / DISK, spec.disk_mib))
        vm_config = _vm_config(platform, image, work / debian.INITRD, folder)
        await self._memory.reserve(work, spec.memory_mib)
        try:
            instance = await Instance.start(driver.boot(vm_config), self._config.patience)
            try:
                stage("Warming it up")
                await _warm_up(instance, spec)
                workspace, _ = await instance.pause()
            finally:
                await instance.kill()
        except VmLost as error:
            raise SetupError(f"The sandbox's template did not start under {driver.name}. {error}") from error
        finally:
            self._memory.free(work)
        stage("Storing the template")
        return Built([work / debian.INITRD, *(folder / name for name in SNAPSHOT_FILES)], platform, workspace)


async def _warm_up(instance: Instance, spec: Spec) -> None:
    steps = {
        "Configuring the sandbox's Debian packages": dpkg.CONFIGURE if spec.packages else None,
        "Starting Python in the sandbox": None if spec.image else _PRELOAD,
        "The sandbox's warm-up command": spec.warmup,
        "Flushing the sandbox's disk": f"{BUSYBOX} sync",
    }
    for name, command in steps.items():
        if command:
            result = await instance.perform(name, Shell(command, _SETUP_SECONDS, output_limit=4000))
            if result.exit_code:
                output = result.output.decode(errors="replace")
                raise SetupError(f"{name} failed with exit code {result.exit_code}:\n{output}")


async def _format(disk: Path, mebibytes: int) -> None:
    # No journal: a disk is only ever restored together with the memory that was using it.
    await programs.run(
        *(programs.find("mkfs.ext4"), "-q", "-b4096", "-i16384", "-m0"),
        *("-O", "^has_journal,^resize_inode,sparse_super2"),
        *("-E", "num_backup_sb=0,lazy_itable_init=1,root_owner=0:0", disk, f"{mebibytes}M"),
        purpose="format the sandbox's disk",
    )


async def _write_initrd(image: Bundle, work: Path) -> None:
    """Write the image's initramfs with the guest agent added, so that a new agent needs no new image."""
    tree = work / "initramfs"
    package = tree / "agent/perdure/vmhost/guest"
    package.mkdir(parents=True)
    for path in _guest_files():
        shutil.copyfile(path, package / path.name)
    (package / "init.sh").rename(tree / "init")
    (tree / "init").chmod(0o755)
    (work / debian.INITRD).write_bytes(
        (image.folder / debian.INITRD).read_bytes() + await debian.archive(tree)
    )


def _vm_config(platform: Platform, image: Bundle, initrd: Path, folder: Path) -> VmConfig:
    return VmConfig(
        folder=folder,
        kernel=image.folder / debian.KERNEL,
        initrd=initrd,
        root=image.folder / debian.ROOT,
        memory_mib=platform.memory_mib,
        cpus=platform.cpus,
        kernel_arguments=platform.kernel_arguments,
    )


def _guest_files() -> list[Path]:
    return [*sorted(_GUEST.glob("*.py")), _GUEST / "init.sh"]


def _hash(*inputs: object) -> str:
    return blake3(json.dumps(inputs, sort_keys=True).encode()).hexdigest(16)
