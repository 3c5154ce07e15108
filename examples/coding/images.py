"""A registry on loopback, and images to put in it, for the coding example and for tests.

None of this needs root or Docker. A real app has a registry already, and builds its images as it likes.
"""

import asyncio
import json
import os
import socket
import tarfile
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from blake3 import blake3

from perdure.vmhost import Spec, programs
from perdure.vmhost.images import debian
from perdure.workers.devstack.process import Process


@asynccontextmanager
async def registry(folder: Path, port: int = 0, **settings: Any) -> AsyncIterator[str]:
    """Run Debian's docker-registry with its data in `folder`, and yield its address, as `127.0.0.1:PORT`.

    `settings` are further sections of its configuration, such as `auth`.
    """
    program = programs.find("docker-registry")
    with socket.create_server(("127.0.0.1", port)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    folder.mkdir(parents=True, exist_ok=True)
    storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
    # JSON is YAML too.
    configuration = {"version": "0.1", "storage": storage, "http": {"addr": address}, **settings}
    (folder / "config.yml").write_text(json.dumps(configuration))
    server = Process(
        "The registry",
        [program, "serve", str(folder / "config.yml")],
        # It reads each REGISTRY_ variable as a setting, even skopeo's REGISTRY_AUTH_FILE.
        env={name: value for name, value in os.environ.items() if not name.startswith("REGISTRY_")},
        log=folder / "registry.log",
        ready_text="listening on",
    )
    try:
        await server.start()
        yield address
    finally:
        await server.stop()


async def write_archive(
    layers: Sequence[Path], archive: Path, env: Mapping[str, str] | None = None, architecture: str = "amd64"
) -> None:
    """Write an OCI archive. Each layer is a tar file, or a folder whose files all become root's."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        work = Path(folder)

        async def umoci(*arguments: str | Path) -> None:
            await programs.run(programs.find("umoci"), *arguments, cwd=work, purpose="build an image")

        await umoci("init", "--layout=layout")
        await umoci("new", "--image=layout:image")
        for layer in layers:
            if layer.is_dir():
                await asyncio.to_thread(_pack, layer, work / "layer.tar")
            packed = work / "layer.tar" if layer.is_dir() else layer.absolute()
            await umoci("raw", "add-layer", "--image=layout:image", packed)
        variables = [f"--config.env={name}={value}" for name, value in (env or {}).items()]
        await umoci(
            "config", "--image=layout:image", "--os=linux", f"--architecture={architecture}", *variables
        )
        await umoci("gc", "--layout=layout")
        await asyncio.to_thread(_pack, work / "layout", work / "archive.tar")
        (work / "archive.tar").replace(archive)


async def push(archive: Path, reference: str, *options: str) -> str:
    """Push an OCI archive to a registry on loopback, and return its digest. `options` are skopeo's."""
    with tempfile.TemporaryDirectory() as folder:
        await programs.run(
            *(programs.find("skopeo"), "copy", "--quiet", "--dest-tls-verify=false", *options),
            *(f"--digestfile={folder}/digest", f"oci-archive:{archive.name}", f"docker://{reference}"),
            cwd=archive.parent,
            purpose=f"push {reference}",
        )
        return Path(folder, "digest").read_text()


async def debian_archive(
    cache: Path,
    packages: Sequence[str] = ("git",),
    pip: Sequence[str] = ("mini-swe-agent==2.4.6",),
    env: Mapping[str, str] | None = None,
    stage: Callable[[str], None] = lambda name: None,
) -> Path:
    """Return an OCI archive of Debian 12 with Python 3.11 and these packages, building it once in `cache`.

    mmdebstrap only unpacks the Debian packages, so they must work without their install scripts, as git does.
    """
    recipe = json.dumps([debian.REVISION, list(packages), list(pip), dict(env or {})])
    archive = cache / f"debian-{blake3(recipe.encode()).hexdigest(8)}.tar"
    if not archive.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            tree = await debian.install(
                Spec(packages=tuple(packages), pip=tuple(pip)), None, Path(work), stage
            )
            stage("Packing the image")
            await write_archive([tree], archive, env)
    return archive


def _pack(folder: Path, path: Path) -> None:
    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for child in sorted(folder.iterdir()):
            archive.add(child, child.name, filter=as_root)
