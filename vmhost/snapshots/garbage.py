"""Deletes what no snapshot needs. It takes no lock, and a run that was cut short can be repeated."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable

from perdure.logs import logger
from perdure.vmhost.errors import SnapshotDamaged
from perdure.vmhost.snapshots import packs
from perdure.vmhost.snapshots.objects import Listed
from perdure.vmhost.snapshots.tenant import MANIFEST, RESTING, TenantSnapshots, hashed


def collect(tenant: TenantSnapshots, live: Collection[str], grace_seconds: float) -> int:
    """Delete the snapshots that are not live, and return the bytes freed.

    A snapshot being written is safe: its parent's chunks are live, and its own are within the grace period.
    """
    cutoff = time.time() - grace_seconds
    listing = tenant.objects.under(tenant.root)
    manifests = [item for item in listing if item.name.endswith(MANIFEST)]
    kept = {tenant.snapshot_of(item.name) for item in manifests if item.modified > cutoff} | set(live)
    for item in listing:
        if item.name.endswith(RESTING) and (position := tenant.resting(item.name)) and position.saved:
            kept.add(position.saved.snapshot)
    # An unreadable manifest raises here, before anything that it might need is deleted.
    needed = _slots(tenant, [item for item in manifests if tenant.snapshot_of(item.name) in kept])

    freed = 0
    for item in manifests:
        if tenant.snapshot_of(item.name) not in kept:
            tenant.objects.delete(item.name)
            freed += item.size
    for item in listing:
        if item.modified <= cutoff and not item.name.endswith((MANIFEST, RESTING)):
            freed += _shrink(tenant, item, needed[item.name], when_below=0.5)
    return freed


def erase_vms(tenant: TenantSnapshots, vms: Collection[str], keep: Collection[str]) -> int:
    folders = tuple(f"{tenant.root}/{hashed(vm)}/" for vm in vms)
    for vm in vms:
        tenant.objects.delete(tenant.resting_name(vm))
    listing = tenant.objects.under(tenant.root)
    if not any(item.name.startswith(folders) for item in listing):
        return 0
    manifests = [item for item in listing if item.name.endswith(MANIFEST)]
    erased = [m for m in manifests if m.name.startswith(folders) and tenant.snapshot_of(m.name) not in keep]
    needed = _slots(tenant, set(manifests) - set(erased), skip_damaged=True)
    # A fork may be the last user of chunks in the packs of a VM that was erased before it.
    used = _slots(tenant, erased, skip_damaged=True)

    freed = 0
    for item in listing:
        if item.name in used or (item.name.startswith(folders) and not item.name.endswith(MANIFEST)):
            freed += _shrink(tenant, item, needed[item.name], when_below=1.0)
    for item in erased:
        tenant.objects.delete(item.name)
        freed += item.size
    return freed


def _slots(
    tenant: TenantSnapshots, manifests: Iterable[Listed], skip_damaged: bool = False
) -> dict[str, set[int]]:
    slots: dict[str, set[int]] = defaultdict(set)
    for item in manifests:
        try:
            manifest = tenant.manifest(tenant.snapshot_of(item.name))
        except SnapshotDamaged as error:
            if skip_damaged or tenant.objects.size(item.name) is None:
                logger.info("Skipping a manifest that is damaged or was just deleted. %s", error)
                continue
            raise
        for chunk in manifest.chunks():
            slots[f"{tenant.root}/{chunk.pack}"].add(chunk.slot)
    return slots


def _shrink(tenant: TenantSnapshots, pack: Listed, slots: set[int], when_below: float) -> int:
    """Delete a pack, or rewrite it if less than that share of it is live. Returns the bytes freed."""
    if not slots:
        tenant.objects.delete(pack.name)
        return pack.size
    try:
        live = packs.live_bytes(tenant.objects, pack.name, slots)
        if live < when_below * pack.size:
            packs.compact(tenant.objects, pack.name, slots)
            return pack.size - live
    except (FileNotFoundError, ValueError) as error:
        # Another collection got there first, or the pack is damaged and a restore will say so.
        logger.info("Did not compact %s, after %s.", pack.name, type(error).__name__)
    return 0
