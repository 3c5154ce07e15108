"""Builds an image from an OCI image. The root file system holds two trees:

    image/     the OCI image's files, which the guest sees as /
    runtime/   Python and busybox from the default image, for the guest agent, and the image's variables

The host only unpacks. It runs nothing of the image, adds nothing to its tree, and follows no link there.
The guest makes the mount points that it needs.
"""

import json
import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from perdure.errors import SetupError
from perdure.vmhost import programs
from perdure.vmhost.images import debian, owners, references
from perdure.vmhost.threads import in_thread

# Increase this when the same digest should give a different image.
REVISION = 1
# The image's file that says what it was built from.
DIGEST = "digest"
# Writes the bytes of an image's archive to a path.
Fetch = Callable[[Path], Awaitable[None]]

_LIBRARIES = "usr/lib/x86_64-linux-gnu"
# What Python and its standard modules link to, `ssl` included.
_LINKED = (
    *("ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libgcc_s.so.1", "libz.so.1", "libexpat.so.1"),
    *("libssl.so.3", "libcrypto.so.3", "libffi.so.8", "libbz2.so.1.0", "liblzma.so.5", "libuuid.so.1"),
)


async def unpack(
    image: str, digest: str, fetch: Fetch | None, work: Path, stage: Callable[[str], None]
) -> None:
    """Leave the image's files and variables in the empty folder `work`, for `finish`."""
    stage("Downloading the image")
    await _download(image, digest, fetch, work)
    config = json.loads(
        await programs.run(
            *(programs.find("skopeo"), "inspect", "--config", "oci:layout:image"),
            cwd=work,
            purpose=f"read the image {image}",
        )
    )
    platform = f"{config.get('os')}/{config.get('architecture')}"
    if platform != "linux/amd64":
        raise SetupError(f"The image {image} is for {platform:.100}, and a sandbox needs linux/amd64.")
    stage("Unpacking the image")
    (work / "tree/runtime").mkdir(parents=True)
    # Even as root: the host must get no device, and no file of another user's with the setuid bit.
    await programs.run(
        *(programs.find("umoci"), "raw", "unpack", "--rootless", "--image=layout:image", "tree/image"),
        cwd=work,
        purpose=f"unpack the image {image}",
    )
    await in_thread(shutil.rmtree, work / "layout")
    pairs = (text.partition("=") for text in (config.get("config") or {}).get("Env") or ())
    variables = {name: value for name, equals, value in pairs if name and equals and "\0" not in name + value}
    (work / "tree/runtime/environment.json").write_text(json.dumps(variables))
    (work / DIGEST).write_text(digest)


async def finish(default: Path, work: Path) -> list[Path]:
    """Add the runtime and the kernel from the default image's folder, and return the new image's files."""
    tree = work / "tree"
    await _add_runtime(default / debian.ROOT, work, tree / "runtime")
    await in_thread(owners.write_for_fakeroot, tree, work / "owners")
    await debian.write_file_system(tree, work / debian.ROOT, work / "owners")
    return [work / debian.ROOT, work / DIGEST, default / debian.KERNEL, default / debian.INITRD]


async def _download(image: str, digest: str, fetch: Fetch | None, work: Path) -> None:
    # Paths are relative to `work`, because skopeo and umoci take a colon in one for the start of a tag.
    if archive := references.archive(image):
        if fetch:
            await fetch(work / "archive")
        else:
            await in_thread(shutil.copyfile, archive.path, work / "archive")
        if await in_thread(references.Archive(archive.format, work / "archive", "").digest) != digest:
            raise SetupError(f"The image {image} no longer has the digest {digest}.")
        source = [archive.at("archive")]
    else:
        source = [*["--src-tls-verify=false"] * references.is_loopback(image)]
        source += [references.by_digest(image, digest)]
    await programs.run(
        *(programs.find("skopeo"), "--override-os=linux", "--override-arch=amd64", "--tmpdir=."),
        *("copy", "--quiet", "--retry-times=3", "--remove-signatures"),
        # umoci reads no zstd. A layer that is gzip already is copied as it is.
        *("--dest-compress-format=gzip", "--dest-compress-level=1", *source, "oci:layout:image"),
        cwd=work,
        purpose=f"download the image {image}",
    )
    (work / "archive").unlink(missing_ok=True)


async def _add_runtime(default_root: Path, work: Path, runtime: Path) -> None:
    for folder in ("usr/bin", "usr/lib", "lib"):
        (runtime / folder).mkdir(parents=True)
    (work / "libraries").mkdir()
    requests = (
        "rdump /usr/bin/python3.11 /usr/bin/busybox tree/runtime/usr/bin",
        "rdump /usr/lib/python3.11 tree/runtime/usr/lib",
        f"rdump /{_LIBRARIES} libraries",
    )
    await programs.run(
        *(programs.find("debugfs"), "-f", "-", default_root),
        stdin="\n".join(requests).encode(),
        cwd=work,
        purpose="copy the guest agent's Python",
    )
    libraries = work / "libraries" / Path(_LIBRARIES).name
    for name in _LINKED:
        os.link((libraries / name).resolve(), runtime / "lib" / name)
    (runtime / "usr/bin/sh").symlink_to("busybox")
