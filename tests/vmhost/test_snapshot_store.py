"""The snapshot store, in a folder and on S3, with small files in place of a VM's."""

import errno
import os
import shutil
import time

import pytest

from perdure.errors import SetupError
from perdure.testing import eventually
from perdure.vmhost import LocalKeys, SnapshotDamaged, SnapshotIncompatible, SnapshotStore, StorageFailed
from perdure.vmhost.drivers.base import SNAPSHOT_FILES
from perdure.vmhost.images.cache import Built, Cache
from perdure.vmhost.snapshots import garbage, packs, sparse
from perdure.vmhost.snapshots.manifest import Manifest
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.snapshots.sparse import CHUNK_BYTES

MIB = 2**20


class Files:
    """A stand-in for a VM: three files cloned from a template."""

    def __init__(self, snapshots, template, folder):
        self.snapshots, self.template, self.folder = snapshots, template, folder
        self.base = None
        self._clone(folder)

    def put(self, offset, data, name="ram"):
        with (self.folder / name).open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def save(self):
        self.base = self.snapshots.write(self.folder.name, self.folder, self.template, self.base, "")
        return self.base

    def content(self, folder=None):
        paths = [(folder or self.folder) / name for name in SNAPSHOT_FILES]
        return [(path.stat().st_size, list(sparse.chunks(path))) for path in paths]

    def restored(self, snapshot=None):
        folder = self.folder.with_suffix(".restored")
        shutil.rmtree(folder, ignore_errors=True)
        self._clone(folder)
        self.snapshots.apply(self.snapshots.manifest(snapshot or self.base), folder)
        return self.content(folder)

    def fork(self, name):
        fork = Files(self.snapshots, self.template, self.folder.with_name(name))
        self.snapshots.apply(self.snapshots.manifest(self.base), fork.folder)
        fork.base = self.base
        return fork

    def _clone(self, folder):
        folder.mkdir()
        for name in SNAPSHOT_FILES:
            sparse.copy(self.template.folder / name, folder / name)


@pytest.fixture(params=["folder", "s3"])
def store(request, s3, tmp_path):
    if request.param == "s3":
        return SnapshotStore(s3["store_url"], LocalKeys(tmp_path / "keys"), s3["store_options"])
    return SnapshotStore((tmp_path / "a store").as_uri(), LocalKeys(tmp_path / "keys"))


@pytest.fixture
async def files(store, tenant, tmp_path):
    async def build(work):
        for name, (data, size) in {"state": (100, 100), "ram": (MIB, 8 * MIB), "disk": (9, 2**37)}.items():
            (work / name).write_bytes(os.urandom(data))
            os.truncate(work / name, size)
        return Built([work / name for name in SNAPSHOT_FILES])

    template = await Cache(tmp_path / "cache", store.objects).obtain("template", tenant, build)
    return Files(await store.of(tenant), template, tmp_path / "vm")


async def test_every_kind_of_change_reads_back(files):
    files.put(5, b"one sector of a template's chunk")
    files.put(CHUNK_BYTES, bytes(CHUNK_BYTES))
    files.put(3 * CHUNK_BYTES - 3, b"across two chunks")
    files.put(4 * MIB, os.urandom(CHUNK_BYTES) * 3)
    files.put(2**37 - 4, b"last", "disk")
    files.put(2**30, os.urandom((packs.SLOTS + 1) * CHUNK_BYTES), "disk")
    files.put(90, os.urandom(CHUNK_BYTES), "state")
    first, content = files.save(), files.content()
    (files.folder / "state").write_bytes(b"shorter")
    os.truncate(files.folder / "ram", 100)
    os.truncate(files.folder / "ram", 8 * MIB)
    files.save()
    assert files.restored() == files.content()
    assert files.restored(first) == content


async def test_a_snapshot_stores_only_what_is_new_in_two_objects(files, store, tenant):
    files.put(2 * MIB, os.urandom(MIB) * 2)
    files.save()
    first = await store.stored_bytes(tenant)
    assert MIB < first < MIB + 8192
    assert len(store.objects.under(files.snapshots.root)) == 2
    for chunk in range(16):
        files.put(chunk * CHUNK_BYTES, b"touched")
    files.save()
    assert await store.stored_bytes(tenant, "vm") - first < 32768


async def test_tenants_share_nothing_and_read_nothing_of_each_other(files, store, tenant, tmp_path):
    secret = os.urandom(CHUNK_BYTES)
    other = Files(await store.of(f"{tenant} 2"), files.template, tmp_path / "other")
    for each in (files, other):
        each.put(2 * MIB, secret)
        each.save()
    for item in store.objects.under(files.snapshots.root):
        data = store.objects.get(item.name)
        assert secret[:32] not in data
        store.objects.put(item.name.replace(files.snapshots.root, other.snapshots.root), data)
    with pytest.raises(SnapshotDamaged, match="key is not the one"):
        other.restored(files.base)

    assert await store.erase_tenant(tenant) > CHUNK_BYTES
    assert await store.stored_bytes(tenant) == 0
    assert other.restored() == other.content()


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[::-1]])
async def test_damage_to_any_object_is_found(files, store, damage):
    files.put(0, b"change")
    files.save()
    for item in store.objects.under(files.snapshots.root):
        whole = store.objects.get(item.name)
        store.objects.put(item.name, damage(whole))
        with pytest.raises(SnapshotDamaged):
            files.restored()
        store.objects.put(item.name, whole)
    assert files.restored() == files.content()


async def test_a_corrupt_template_is_found_by_its_hash(files, store, tmp_path):
    pack = f"shared/{files.template.id}/chunks-0.pack"
    whole = store.objects.get(pack)
    store.objects.put(pack, whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    cache = Cache(tmp_path / "another cache", store.objects)
    with pytest.raises(SnapshotDamaged, match="does not match its hash"):
        await cache.get(files.template.id)
    store.objects.put(pack, whole)
    assert files.content((await cache.get(files.template.id)).folder) == files.content()


async def test_collection_keeps_the_live_and_the_young(files, store, tenant):
    files.put(2 * MIB, os.urandom(MIB))
    dead = files.save()
    files.put(2 * MIB + CHUNK_BYTES, os.urandom(MIB - CHUNK_BYTES))
    files.save()
    assert await store.collect(tenant, []) == 0

    assert await store.collect(tenant, [files.base], grace_seconds=-5) > MIB - CHUNK_BYTES
    assert await store.stored_bytes(tenant) < MIB + 8192
    assert files.restored() == files.content()
    with pytest.raises(SnapshotDamaged, match="has no snapshot"):
        files.restored(dead)
    await store.collect(tenant, [], grace_seconds=-5)
    assert await store.stored_bytes(tenant) == 0


async def test_collection_in_the_middle_of_a_snapshot_spares_it(files, store, tenant, monkeypatch):
    files.put(2 * MIB, os.urandom(MIB))
    files.save()
    files.put(2 * MIB + CHUNK_BYTES, os.urandom(MIB))
    parent = files.save()
    # S3 gives times in whole seconds.
    cutoff = max(item.modified for item in store.objects.under(files.snapshots.root)) + 0.1
    await eventually(lambda: int(time.time()) > cutoff + 0.5)
    put, freed = store.objects.put, []

    def collect_before_the_manifest(name, data):
        if name.endswith(".manifest"):
            freed.append(garbage.collect(files.snapshots, [parent], time.time() - cutoff))
        put(name, data)

    monkeypatch.setattr(store.objects, "put", collect_before_the_manifest)
    files.put(5 * MIB, os.urandom(MIB))
    files.save()
    assert freed[0] > MIB / 2
    assert files.restored() == files.content()


async def test_erasing_a_vm_leaves_only_what_its_fork_uses(files, store, tenant):
    files.put(2 * MIB, os.urandom(MIB))
    files.save()
    fork = files.fork("fork")
    files.put(4 * MIB, os.urandom(MIB))
    files.save()
    await store.erase_vm(tenant, "vm", keep=[fork.base])
    assert fork.restored() == fork.content()
    assert await store.stored_bytes(tenant) < MIB + 8192

    fork.put(2 * MIB, bytes(MIB // 4))
    fork.save()
    await store.erase_vm(tenant, "vm")
    assert fork.restored() == fork.content()
    assert await store.stored_bytes(tenant) < MIB * 3 // 4 + 8192
    await store.erase_vm(tenant, "fork")
    assert await store.stored_bytes(tenant) == 0


def test_a_write_is_synced_before_it_is_visible_and_a_failed_one_leaves_nothing(tmp_path, monkeypatch):
    objects = Objects(str(tmp_path))
    objects.put("name", b"old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageFailed, match="No space left"):
        objects.put("name", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_manifest_from_a_later_release_says_so():
    with pytest.raises(SnapshotIncompatible, match="Upgrade Perdure"):
        Manifest.decode(Manifest(format=2, files={}).encode())


def test_a_bad_store_is_explained(s3):
    with pytest.raises(SetupError, match="must be a folder"):
        Objects("ftp://somewhere/else")
    with pytest.raises(StorageFailed, match=r"Could not write to the snapshot store s3://.*403"):
        Objects(s3["store_url"], {**s3["store_options"], "secret_access_key": "wrong"}).put("name", b"data")
