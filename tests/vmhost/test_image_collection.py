"""Which images and templates are collected. The bundles here are made up, so no VM is needed."""

import os
import time

import pytest

from perdure.vmhost import LocalKeys, SnapshotDamaged, SnapshotStore
from perdure.vmhost.drivers.base import SNAPSHOT_FILES, Identity
from perdure.vmhost.images import garbage, usage
from perdure.vmhost.images.cache import Built, Cache
from perdure.vmhost.position import Position
from perdure.vmhost.snapshots.manifest import Platform

TENANTS = ["a", "b"]


class Deployment:
    def __init__(self, folder):
        self.folder = folder
        self.store = SnapshotStore(str(folder / "store"), LocalKeys(folder / "keys"))

    def cache(self, machine="here"):
        """As a process that has just started sees it."""
        return Cache(self.folder / machine, self.store.objects)

    async def template(self, recipe, image_recipe=None, machine="here"):
        def building(platform=None):
            async def build(work):
                for name in SNAPSHOT_FILES:
                    (work / name).write_bytes(os.urandom(100))
                return Built([work / name for name in SNAPSHOT_FILES], platform)

            return build

        cache = self.cache(machine)
        image = await cache.obtain("image", image_recipe or recipe, building())
        fields = {"kernel": "", "kernel_arguments": "", "protocol": 1, "memory_mib": 1, "cpus": 1}
        platform = Platform(identity=Identity("qemu", "7.2", "any"), image=image.id, **fields)
        return await cache.obtain("template", recipe + image.id, building(platform))

    async def snapshot(self, tenant, template):
        return (await self.store.of(tenant)).write("vm", template.folder, template, None, "")

    def pass_days(self, days):
        for path in self.folder.rglob("*"):
            os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)

    async def collect(self, named=(), tenants=TENANTS):
        return set(await garbage.collect(self.store, self.cache(), tenants, named))

    def mentions(self, ids):
        """The files, in the store and the cache, that belong to these bundles or lead to them."""
        files = [path for path in self.folder.rglob("*") if path.is_file() and "locks" not in path.parts]
        return [p for p in files if any(each in str(p) or each.encode() == p.read_bytes() for each in ids)]


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path)


def with_image(template):
    return {template.id, template.manifest.platform.image}


async def test_only_what_is_neither_needed_nor_lately_used_is_deleted(deployment):
    names = ("snapshot", "ledger", "resting", "elsewhere", "unused")
    made = {name: await deployment.template(name) for name in names}
    sibling = await deployment.template("sibling", image_recipe="snapshot")
    await deployment.snapshot("b", made["snapshot"])
    (await deployment.store.of("a")).put_resting("vm", Position(base=made["resting"].id))
    deployment.pass_days(13)
    assert await deployment.collect() == set()
    await deployment.cache("there").get(made["elsewhere"].id)
    deployment.pass_days(2)

    gone = await deployment.collect(named=[made["ledger"].id])
    assert gone == with_image(made["unused"]) | {sibling.id}
    assert deployment.mentions(gone) == []
    assert not made["elsewhere"].folder.exists(), "this machine has not used it"
    for name in names[:-1]:
        assert (await deployment.template(name, machine="new")).id == made[name].id
    assert (await deployment.template("unused")).id != made["unused"].id


async def test_nothing_is_deleted_while_a_snapshot_cannot_be_read(deployment):
    snapshot = await deployment.snapshot("b", await deployment.template("needed"))
    deployment.pass_days(15)
    assert await deployment.collect(tenants=["a"]) == set()
    deployment.store.objects.put((await deployment.store.of("b")).manifest_name(snapshot), b"x" * 99)
    with pytest.raises(SnapshotDamaged):
        await deployment.collect()
    assert len(list((deployment.folder / "store/shared").iterdir())) == 2


async def test_a_use_just_before_the_deletion_stops_it(deployment, monkeypatch):
    template = await deployment.template("wanted")
    deployment.pass_days(15)
    deleting = usage.deleting

    def used_first(store, bundle_id, cutoff):
        assert usage.announce(store, template.id)
        return deleting(store, bundle_id, cutoff)

    monkeypatch.setattr(usage, "deleting", used_first)
    assert await deployment.collect() == set()
    assert (await deployment.template("wanted", machine="new")).id == template.id


async def test_no_new_vm_starts_from_a_template_that_is_being_deleted(deployment):
    template = await deployment.template("wanted")
    deployment.pass_days(15)
    with usage.deleting(deployment.store.objects, template.id, time.time() - 86400) as unused:
        assert unused
        rebuilt = await deployment.template("wanted")
    assert rebuilt.id != template.id
    assert (await deployment.template("wanted", machine="new")).id == rebuilt.id


async def test_a_machine_that_still_has_a_collected_template_stores_it_again(deployment):
    template = await deployment.template("wanted", machine="there")
    deployment.pass_days(15)
    assert await deployment.collect() == with_image(template)
    for machine in ("there", "new"):
        assert (await deployment.template("wanted", machine=machine)).id == template.id
