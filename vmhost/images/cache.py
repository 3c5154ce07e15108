"""Keeps images and templates on this machine, and copies them to and from the snapshot store.

Each is a bundle: files that never change, under an id that is new for every build. A recipe, the hash of
all that went into a build, leads to the id.

    objects/shared/ID/     its packs and manifest, exactly as in the store
    objects/recipes/HASH   the id
    files/ID/              the files themselves, rebuilt from those packs
    used/ID                an empty file, whose time is that of the last use on this machine
"""

import asyncio
import contextlib
import fcntl
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import zstandard
from cachetools import TTLCache

from perdure.errors import InvalidInput
from perdure.logs import logger
from perdure.vmhost.errors import SnapshotDamaged, StorageFailed
from perdure.vmhost.images import owners, usage
from perdure.vmhost.snapshots import chunks
from perdure.vmhost.snapshots.manifest import Bundle, Manifest, Platform
from perdure.vmhost.snapshots.objects import Objects, sync
from perdure.vmhost.snapshots.seal import Seal
from perdure.vmhost.threads import in_thread

SHARED = "shared"
_CACHED_MANIFESTS = 256


@dataclass(frozen=True)
class Built:
    files: list[Path]
    platform: Platform | None = None
    workspace: str = ""


class Cache:
    def __init__(self, folder: Path, store: Objects) -> None:
        self.folder = folder
        self._local = Objects(str(folder / "objects"))
        self._store = store
        # By the wall clock, which goes on while the machine is suspended.
        self._bundles: TTLCache[str, Bundle] = TTLCache(_CACHED_MANIFESTS, usage.RENEW_SECONDS, time.time)

    async def obtain(
        self,
        kind: str,
        recipe: str,
        build: Callable[[Path], Awaitable[Built]],
        waiting: Callable[[], None] = lambda: None,
    ) -> Bundle:
        """Find a recipe's bundle here or in the store, or else build it, once for all processes.

        `waiting` is called again and again while another caller is building it.
        """
        pointer = f"recipes/{kind}-{recipe}"
        building = self.folder / "work" / f"{kind}-{recipe}"
        async with self.lock(f"{kind}-{recipe}", lambda: waiting() if building.exists() else None):
            here = await self._resolve(self._local, pointer)
            bundle = here or await self._resolve(self._store, pointer)
            if bundle is None:
                async with self._scratch(f"{kind}-{recipe}") as work:
                    bundle_id = await in_thread(self._store_locally, kind, await build(work))
                bundle = await self.get(bundle_id)
            if not here:
                await in_thread(self._local.put, pointer, bundle.id.encode())
            if not here or await in_thread(self._store.size, pointer) is None:
                await in_thread(self._store.put, pointer, bundle.id.encode())
        return bundle

    async def _resolve(self, objects: Objects, pointer: str) -> Bundle | None:
        """Return the bundle that a recipe points to, or None if it is missing, damaged or being deleted."""
        try:
            bundle_id = _checked((await in_thread(objects.get, pointer)).decode(errors="replace"))
            return (
                await self.get(bundle_id) if await in_thread(usage.announce, self._store, bundle_id) else None
            )
        except FileNotFoundError:
            return None
        except (SnapshotDamaged, InvalidInput) as error:
            logger.warning("%s is damaged, and will be fetched or built again. %s", pointer, error)
            return None

    async def get(self, bundle_id: str) -> Bundle:
        """Return a bundle once its files are here and its packs are in the store."""
        folder = self.folder / "files" / _checked(bundle_id)
        bundle = self._bundles.get(bundle_id)
        if bundle is None or not folder.exists():
            async with self.lock(bundle_id), self._scratch(bundle_id) as work:
                await in_thread(self._record_use, bundle_id)
                manifest = await in_thread(self._synchronize, bundle_id, folder, work)
            bundle = self._bundles[bundle_id] = Bundle(bundle_id, folder, manifest)
        return bundle

    async def trim(self, keep: Collection[str], cutoff: float) -> None:
        """Delete this machine's other bundles, and what killed builds left, if unused since `cutoff`."""
        places = [self.folder / part for part in ("files", f"objects/{SHARED}", "used", "work")]

        def is_unused(name: str) -> bool:
            times = []
            for place in places:
                with contextlib.suppress(FileNotFoundError):
                    times.append((place / name).stat().st_mtime)
            return all(each <= cutoff for each in times)

        for name in {path.name for place in places for path in place.glob("*")}.difference(keep):
            if is_unused(name):
                async with self.lock(name):
                    if is_unused(name):
                        await self.delete(name)

    async def delete(self, bundle_id: str) -> None:
        """Delete this machine's copy of a bundle. The caller holds its lock."""
        async with self._scratch(bundle_id) as work:
            # Moved first, since a folder under `files` is taken to be whole.
            with contextlib.suppress(FileNotFoundError):
                (self.folder / "files" / bundle_id).rename(work / "files")
        await in_thread(delete_bundle, self._local, bundle_id)
        (self.folder / "used" / bundle_id).unlink(missing_ok=True)

    def _record_use(self, bundle_id: str) -> None:
        try:
            (self.folder / "used").mkdir(exist_ok=True)
            (self.folder / "used" / bundle_id).touch()
            usage.announce(self._store, bundle_id)
        except (OSError, StorageFailed) as error:
            # A full store must not keep a VM from waking, and its snapshot keeps the bundle anyway.
            logger.warning("Could not record the use of %s: %s", bundle_id, error)

    @contextlib.asynccontextmanager
    async def lock(self, name: str, waiting: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
        (self.folder / "locks").mkdir(exist_ok=True)
        with (self.folder / "locks" / name).open("w") as file:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                waiting()
                await asyncio.sleep(0.1)
            yield

    @contextlib.asynccontextmanager
    async def _scratch(self, lock: str) -> AsyncIterator[Path]:
        """Yield an empty folder for the holder of a lock, after deleting what a killed holder left."""
        folder = self.folder / "work" / lock
        await in_thread(_remove, folder)
        # A program that the killed holder started may still be writing to the old path.
        own = folder / secrets.token_hex(4)
        own.mkdir(mode=0o700, parents=True)
        try:
            yield own
        finally:
            await in_thread(_remove, folder)

    def _store_locally(self, kind: str, built: Built) -> str:
        bundle_id = f"{kind}-{secrets.token_hex(8)}"
        writer = chunks.ChunkWriter(self._local, SHARED, f"{bundle_id}/chunks", Seal())
        files = {path.name: writer.add(path) for path in built.files}
        writer.flush()
        manifest = Manifest(files=files, platform=built.platform, workspace=built.workspace)
        self._local.put(_manifest_name(bundle_id), manifest.encode())
        return bundle_id

    def _synchronize(self, bundle_id: str, folder: Path, work: Path) -> Manifest:
        """Make sure that a bundle's packs are both here and in the store, and its files are in `folder`."""
        try:
            _copy(bundle_id, self._store, self._local)
            manifest = read_manifest(self._local, bundle_id)
            if not folder.exists():
                chunks.apply(self._local, SHARED, Seal(), manifest.files, work)
                for path in work.iterdir():
                    path.chmod(0o644)
                    sync(path)
                folder.parent.mkdir(exist_ok=True)
                work.chmod(0o755)
                work.rename(folder)
        except SnapshotDamaged:
            # Forget our copy, so that a repaired store is read afresh.
            self._local.delete(_manifest_name(bundle_id))
            raise
        _copy(bundle_id, self._local, self._store)
        return manifest


def delete_bundle(objects: Objects, bundle_id: str) -> None:
    """Delete a bundle and its recipes. The packs go last, so a bundle that has a manifest is whole."""
    for recipe in objects.under("recipes"):
        with contextlib.suppress(FileNotFoundError):
            if objects.get(recipe.name) == bundle_id.encode():
                objects.delete(recipe.name)
    objects.delete(_manifest_name(bundle_id))
    for item in objects.under(f"{SHARED}/{bundle_id}"):
        objects.delete(item.name)


def _checked(bundle_id: str) -> str:
    if not re.fullmatch(r"(image|template)-[0-9a-f]{16}", bundle_id):
        raise InvalidInput(f"{bundle_id[:80]!r} is not the id of a snapshot.")
    return bundle_id


def _remove(folder: Path) -> None:
    """Delete a folder, even if an unpacked image has left read-only folders in it."""
    with contextlib.suppress(OSError):
        for _ in owners.opened(folder, files=False):
            pass
    shutil.rmtree(folder, ignore_errors=True)


def _copy(bundle_id: str, source: Objects, target: Objects) -> None:
    """Copy a bundle unless the target has it. The manifest goes last, so a bundle that has one is whole."""
    if target.size(_manifest_name(bundle_id)) is not None:
        return
    manifest = read_manifest(source, bundle_id)
    for name in {f"{SHARED}/{chunk.pack}" for chunk in manifest.chunks()}:
        try:
            target.put(name, source.get(name))
        except FileNotFoundError:
            raise SnapshotDamaged(f"The chunks in {name} are missing from {source.url}.") from None
    target.put(_manifest_name(bundle_id), source.get(_manifest_name(bundle_id)))


def read_manifest(objects: Objects, bundle_id: str) -> Manifest:
    try:
        return Manifest.decode(objects.get(_manifest_name(bundle_id)))
    except FileNotFoundError:
        raise SnapshotDamaged(f"{bundle_id} is missing from {objects.url}.") from None
    except (ValueError, zstandard.ZstdError) as error:
        raise SnapshotDamaged(f"The manifest of {bundle_id} is unreadable: {error}.") from error


def _manifest_name(bundle_id: str) -> str:
    return f"{SHARED}/{bundle_id}/manifest"
