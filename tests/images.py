"""Small OCI images, made of the default image's busybox."""

import io
import subprocess
import tarfile
from contextlib import asynccontextmanager
from unittest.mock import patch

import httpx2

from perdure.examples.coding import images as coding_images
from perdure.vmhost import Spec, programs
from perdure.vmhost.images import debian, oci

_MANIFEST, _INDEX = (f"application/vnd.oci.image.{kind}.v1+json" for kind in ("manifest", "index"))
ENV = {"PATH": "/opt/tools:/bin", "GREETING": "two words=$HOME"}


async def busybox_of(host):
    root = (await host.templates.prepare(Spec())).image.folder / debian.ROOT
    command = [programs.find("debugfs"), "-R", "cat /usr/bin/busybox", root]
    return subprocess.run(command, capture_output=True, check=True).stdout


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name, mode=0o755, **fields):
    return member(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def link(name, target):
    return member(name, type=tarfile.SYMTYPE, linkname=str(target))


def shell_layer(busybox):
    return [folder("bin"), member("bin/busybox", busybox, mode=0o755), link("bin/sh", "busybox")]


async def write_image(archive, *layers, **options):
    paths = [archive.with_suffix(f".{index}") for index in range(len(layers))]
    for path, members in zip(paths, layers, strict=True):
        with tarfile.open(path, "w") as layer:
            for info, content in members:
                layer.addfile(info, io.BytesIO(content))
    await coding_images.write_archive(paths, archive, ENV, **options)
    return archive


async def push_index(address, name, platforms):
    """Push an index of archives, by architecture, and return its digest."""
    manifests = []
    async with httpx2.AsyncClient(
        base_url=f"http://{address}/v2/{name.partition(':')[0]}", trust_env=False
    ) as http:
        for architecture, archive in platforms.items():
            digest = await coding_images.push(archive, f"{address}/{name}-{architecture}")
            found = await http.get(f"/manifests/{digest}", headers={"Accept": _MANIFEST})
            platform = {"os": "linux", "architecture": architecture}
            manifests += [
                {"mediaType": _MANIFEST, "digest": digest, "size": len(found.content), "platform": platform}
            ]
        index = {"schemaVersion": 2, "mediaType": _INDEX, "manifests": manifests}
        pushed = await http.put(
            f"/manifests/{name.partition(':')[2]}", json=index, headers={"Content-Type": _INDEX}
        )
    return pushed.raise_for_status().headers["Docker-Content-Digest"]


@asynccontextmanager
async def discarding_builds(host):
    """Each test's image is new, and would otherwise stay in the developer's cache with its template."""
    cache, built = host.templates.cache, []
    store_locally = cache._store_locally

    def noting(kind, result):
        bundle_id = store_locally(kind, result)
        if any(path.name == oci.DIGEST for path in result.files) or (
            result.platform and (cache.folder / "files" / result.platform.image / oci.DIGEST).exists()
        ):
            built.append(bundle_id)
        return bundle_id

    with patch.object(cache, "_store_locally", noting):
        try:
            yield
        finally:
            for bundle_id in built:
                await cache.delete(bundle_id)


def git(folder, *arguments):
    settings = [
        "-c",
        "user.name=Ana",
        "-c",
        "user.email=ana@example.test",
        "-c",
        "protocol.file.allow=always",
    ]
    return subprocess.run(
        ["git", "-C", folder, *settings, *arguments], capture_output=True, check=True
    ).stdout.decode()


def repository(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "First")
    return folder
