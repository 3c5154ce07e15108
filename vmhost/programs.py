"""Finds and runs the host's programs that build images and run VMs."""

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path

from perdure.errors import SetupError

PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mmdebstrap": "mmdebstrap",
    "dpkg-deb": "dpkg",
    "fakeroot": "fakeroot",
    "mkfs.ext4": "e2fsprogs",
    "cpio": "cpio",
    "lz4": "lz4",
}
# Only sandboxes with an OCI image need these, and only the examples need the registry.
_FOR_OCI_IMAGES = {
    "skopeo": "skopeo",
    "umoci": "umoci",
    "debugfs": "e2fsprogs",
    "docker-registry": "docker-registry",
}


def find(name: str) -> str:
    # Debian leaves sbin out of the PATH of users other than root.
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if path is None:
        package = (PACKAGES | _FOR_OCI_IMAGES)[name]
        raise SetupError(f"Sandboxes need {name}. Install it: sudo apt-get install {package}")
    return path


async def run(
    *argv: str | Path,
    purpose: str,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    exit_codes: tuple[int, ...] = (0,),
) -> bytes:
    """Return a program's output, or raise SetupError with the end of its error output."""
    child = await asyncio.create_subprocess_exec(
        *argv,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        output, errors = await child.communicate(stdin)
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        await child.wait()
        raise
    if child.returncode not in exit_codes:
        raise SetupError(f"Could not {purpose}:\n{(errors or output)[-2000:].decode(errors='replace')}")
    return output
