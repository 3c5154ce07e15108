"""One tenant's part of the store. Every call blocks.

    tenants/TENANT/VM/SNAPSHOT.manifest    written last: a snapshot exists once this does
    tenants/TENANT/VM/SNAPSHOT-N.pack      the chunks that this snapshot was the first to need
    tenants/TENANT/VM/resting              the position of a VM that the host parked by itself when idle

TENANT and VM are hashes of the names, and a snapshot's id is VM-SNAPSHOT.
"""

import re
import secrets
from collections import defaultdict
from pathlib import Path

import zstandard
from blake3 import blake3

from perdure.errors import InvalidInput
from perdure.logs import logger
from perdure.vmhost import upgrades
from perdure.vmhost.drivers.base import SNAPSHOT_FILES
from perdure.vmhost.errors import SnapshotDamaged, StorageFailed
from perdure.vmhost.position import Position
from perdure.vmhost.snapshots import chunks, packs
from perdure.vmhost.snapshots.manifest import Bundle, Manifest
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.snapshots.seal import Seal

RESTING = "resting"
MANIFEST = ".manifest"


def hashed(name: str) -> str:
    return blake3(name.encode(errors="surrogatepass")).hexdigest(16)


def tenant_root(tenant: str) -> str:
    return f"tenants/{hashed(tenant)}"


class TenantSnapshots:
    def __init__(self, objects: Objects, tenant: str, key: bytes) -> None:
        self.objects = objects
        self.root = tenant_root(tenant)
        self._seal = Seal(key)

    def write(self, vm: str, folder: Path, template: Bundle, parent: str | None, workspace: str) -> str:
        """Store the files in `folder` durably, as a difference from the template, and return the new id.

        Old chunks are reused from `parent` alone. The caller holds it live, which makes collection safe.
        """
        known = []
        if parent:
            try:
                known = self.manifest(parent).chunks()
            except SnapshotDamaged as error:
                logger.warning("The new snapshot of VM %s reuses no chunks of its parent. %s", vm, error)
        snapshot = f"{hashed(vm)}-{secrets.token_hex(8)}"
        writer = chunks.ChunkWriter(self.objects, self.root, snapshot.replace("-", "/"), self._seal, known)
        try:
            files = {
                name: writer.add(folder / name, (template.folder / name, template.manifest.files[name]))
                for name in SNAPSHOT_FILES
            }
            writer.flush()
            platform = upgrades.saved_here(template.manifest.platform)
            manifest = Manifest(files=files, template=template.id, platform=platform, workspace=workspace)
            self.objects.put(self.manifest_name(snapshot), self._seal.close(snapshot, manifest.encode()))
        except (OSError, StorageFailed):
            # On a full disk, waiting for a collection would keep it full.
            try:
                self.objects.delete(self.manifest_name(snapshot))
                for pack in writer.packs:
                    self.objects.delete(f"{self.root}/{pack}")
            except StorageFailed as error:
                logger.warning("The failed snapshot %s is left to garbage collection. %s", snapshot, error)
            raise
        return snapshot

    def manifest(self, snapshot: str) -> Manifest:
        try:
            return Manifest.decode(self._seal.open(snapshot, self.objects.get(self.manifest_name(snapshot))))
        except FileNotFoundError:
            raise SnapshotDamaged(f"This tenant has no snapshot {snapshot} in {self.objects.url}.") from None
        except (ValueError, zstandard.ZstdError) as error:
            raise SnapshotDamaged(f"The manifest of snapshot {snapshot} is unreadable: {error}.") from error

    def apply(self, manifest: Manifest, folder: Path) -> None:
        chunks.apply(self.objects, self.root, self._seal, manifest.files, folder)

    def sizes(self, snapshot: str) -> dict[str, int]:
        """The stored bytes of the chunks that each of a snapshot's files needs beyond the template."""
        sizes = {}
        for name, file in self.manifest(snapshot).files.items():
            slots = defaultdict(set)
            for chunk in filter(None, file.chunks.values()):
                slots[f"{self.root}/{chunk.pack}"].add(chunk.slot)
            sizes[name] = sum(packs.live_bytes(self.objects, pack, slots[pack]) for pack in slots)
        return sizes

    def manifest_name(self, snapshot: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{32}-[0-9a-f]{16}", snapshot):
            raise InvalidInput(f"{snapshot[:80]!r} is not the id of a snapshot.")
        return f"{self.root}/{snapshot.replace('-', '/')}{MANIFEST}"

    def snapshot_of(self, manifest_name: str) -> str:
        return manifest_name.removeprefix(f"{self.root}/").removesuffix(MANIFEST).replace("/", "-")

    def resting_name(self, vm: str) -> str:
        return f"{self.root}/{hashed(vm)}/{RESTING}"

    def put_resting(self, vm: str, position: Position) -> None:
        name = self.resting_name(vm)
        self.objects.put(name, self._seal.close(name, position.model_dump_json().encode()))

    def resting(self, name: str) -> Position | None:
        try:
            return Position.model_validate_json(self._seal.open(name, self.objects.get(name)))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise SnapshotDamaged(f"{name} in {self.objects.url} is unreadable: {error}.") from error
