"""Deletes the images and templates that nothing needs. A collection that was cut short can be repeated."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable

from perdure.logs import logger
from perdure.vmhost.errors import SnapshotDamaged
from perdure.vmhost.images import usage
from perdure.vmhost.images.cache import SHARED, Cache, delete_bundle, read_manifest
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.snapshots.store import SnapshotStore
from perdure.vmhost.snapshots.tenant import MANIFEST, RESTING, TenantSnapshots, tenant_root
from perdure.vmhost.threads import in_thread

UNUSED_SECONDS = 14 * 86400


async def collect(
    store: SnapshotStore,
    cache: Cache,
    tenants: Iterable[str],
    named: Collection[str],
    unused_seconds: float = UNUSED_SECONDS,
) -> list[str]:
    """Delete what no snapshot needs and no host has used for that long. Returns the ids gone from the store.

    `tenants` are all that there are, and `named` the snapshots that their ledgers name, some of which may be
    templates. A snapshot that is written meanwhile is safe, since writing one is a use of its template.
    """
    cutoff = time.time() - unused_seconds
    needed = {snapshot for snapshot in named if snapshot.startswith("template-")}
    by_root = {tenant_root(tenant): tenant for tenant in tenants}
    stored = defaultdict(list)
    for item in await in_thread(store.objects.under, "tenants"):
        if item.name.endswith((MANIFEST, RESTING)):
            stored["/".join(item.name.split("/")[:2])].append(item.name)
    if stored.keys() - by_root.keys():
        logger.warning(
            "No image is collected, since the store has snapshots of a tenant that is unknown here."
        )
        return []
    for root, names in stored.items():
        needed |= await in_thread(_templates_of, await store.of(by_root[root]), names)
    deleted = await in_thread(_collect_store, store.objects, needed, cutoff)
    await cache.trim(needed | await in_thread(_images_of, store.objects, needed), cutoff)
    return deleted


def _templates_of(tenant: TenantSnapshots, names: list[str]) -> set[str]:
    """An unreadable manifest raises here, before anything that it might need is deleted."""
    found = set()
    for name in names:
        try:
            if name.endswith(MANIFEST):
                found.add(tenant.manifest(tenant.snapshot_of(name)).template)
            elif position := tenant.resting(name):
                found.add(position.base)
        except SnapshotDamaged:
            if tenant.objects.size(name) is not None:
                raise
    return {each for each in found if each and each.startswith("template-")}


def _collect_store(objects: Objects, needed: set[str], cutoff: float) -> list[str]:
    touched: dict[str, float] = defaultdict(float)
    for item in objects.under(SHARED) + objects.under(usage.USAGE):
        bundle_id = item.name.split("/")[1]
        touched[bundle_id] = max(touched[bundle_id], item.modified)

    def delete(ids: set[str]) -> set[str]:
        gone = set()
        for bundle_id in sorted(ids):
            if touched[bundle_id] <= cutoff:
                with usage.deleting(objects, bundle_id, cutoff) as unused:
                    if unused:
                        delete_bundle(objects, bundle_id)
                        logger.info("Deleted %s from the store, since nothing uses it.", bundle_id)
                        gone.add(bundle_id)
        return gone

    templates = {each for each in touched if each.startswith("template-")}
    images = {each for each in touched if each.startswith("image-")}
    gone = delete(templates - needed)
    return sorted(gone | delete(images - _images_of(objects, templates - gone)))


def _images_of(objects: Objects, templates: set[str]) -> set[str]:
    images = set()
    for template in templates:
        try:
            platform = read_manifest(objects, template).platform
        except SnapshotDamaged:
            # With no manifest, it is being copied by a host that has just used its image, or being deleted.
            if objects.size(f"{SHARED}/{template}/manifest") is not None:
                raise
        else:
            images |= {platform.image} if platform else set()
    return images
