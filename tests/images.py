"""Small OCI images, made of the default image's busybox."""

import io
import subprocess
import tarfile

from perdure.examples import coding_images
from perdure.vmhost import Spec, programs
from perdure.vmhost.images import debian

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
