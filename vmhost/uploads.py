"""Unpacks a tar archive into a VM's /workspace."""

from collections.abc import AsyncIterable

from perdure.errors import SetupError
from perdure.vmhost.guest.environment import BUSYBOX
from perdure.vmhost.host import VmHost
from perdure.vmhost.operations import Operation, Shell, WriteBlocks
from perdure.vmhost.values import Vm

_PIECES = "/.perdure-upload"
# Each piece is deleted once it is read, so the disk never holds the archive and its files in full. At a low
# priority, the reader lets tar empty the pipe, where it would otherwise interrupt tar for each page.
_READ = f"""
{BUSYBOX} renice 19 -p $$
for piece in {_PIECES}/*; do {BUSYBOX} cat $piece && {BUSYBOX} rm $piece; done
"""
_UNPACK = f"""
{BUSYBOX} sh -c '{_READ}' |
    {BUSYBOX} tar -x -C /workspace && {BUSYBOX} rm -r {_PIECES} && {BUSYBOX} sync
"""
_UNPACK_SECONDS = 3600


async def upload(host: VmHost, vm: Vm, base: str | None, key: str, pieces: AsyncIterable[bytes]) -> None:
    """Unpack an archive on top of `base`, as the one command `key`. The caller checkpoints that.

    Each piece but the last is a multiple of 4 KiB long. `key` must be new for each try.
    Raises `VmLost` if the VM is lost midway.
    """
    done = 0

    async def perform(operation: Operation) -> None:
        nonlocal done
        result = await host.run(vm, base, key, operation, reattach=done > 0)
        if result.exit_code:
            reason = result.output.decode(errors="replace").strip()
            raise SetupError(
                f"Its files could not be unpacked. If its disk is full, raise disk_mib. {reason}"
            )
        done += 1

    async for piece in pieces:
        await perform(WriteBlocks(f"{_PIECES}/{done:06}", piece))
    await perform(Shell(_UNPACK, _UNPACK_SECONDS, output_limit=500))
