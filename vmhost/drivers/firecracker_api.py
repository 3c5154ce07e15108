"""The part of Firecracker's HTTP API that the driver uses. Paths are as the jailed process sees them."""

import json
from typing import Any

import httpcore2

from perdure.vmhost.errors import VmLost

GUEST_CID = 3
CONSOLE_BYTES_PER_SECOND = 256 * 1024


class Rejected(VmLost):
    """Firecracker is alive, and answered with an error."""


class Api:
    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path

    async def limit_console(self) -> None:
        await self._call("PUT", "/serial", rate_limiter=_per_second(CONSOLE_BYTES_PER_SECOND))

    async def set_machine(self, cpus: int, memory_mib: int) -> None:
        await self._call("PUT", "/machine-config", vcpu_count=cpus, mem_size_mib=memory_mib)

    async def set_kernel(self, kernel: str, initrd: str, arguments: str) -> None:
        await self._call(
            "PUT", "/boot-source", kernel_image_path=kernel, initrd_path=initrd, boot_args=arguments
        )

    async def add_drive(self, name: str, *, read_only: bool) -> None:
        # No drive is the root device: the initramfs assembles the root from both.
        await self._call(
            "PUT",
            f"/drives/{name}",
            drive_id=name,
            path_on_host=name,
            is_root_device=False,
            is_read_only=read_only,
        )

    async def limit_drive(self, name: str, mib_per_second: int, iops: int) -> None:
        """Replace the limits that the snapshot came with. 0 lifts one."""
        limiter = {"bandwidth": _per_second(mib_per_second * 2**20), "ops": _per_second(iops)}
        await self._call("PATCH", f"/drives/{name}", drive_id=name, rate_limiter=limiter)

    async def add_vsock(self, socket: str) -> None:
        await self._call("PUT", "/vsock", guest_cid=GUEST_CID, uds_path=socket)

    async def add_entropy(self) -> None:
        await self._call("PUT", "/entropy")

    async def start(self) -> None:
        await self._call("PUT", "/actions", action_type="InstanceStart")

    async def pause(self) -> None:
        await self._call("PATCH", "/vm", state="Paused")

    async def resume(self) -> None:
        await self._call("PATCH", "/vm", state="Resumed")

    async def create_snapshot(self, state: str, ram: str, *, diff: bool) -> None:
        """With `diff`, only the pages written since the load or the last snapshot are written into `ram`."""
        kind = "Diff" if diff else "Full"
        await self._call(
            "PUT", "/snapshot/create", snapshot_type=kind, snapshot_path=state, mem_file_path=ram
        )

    async def load_snapshot(self, state: str, ram: str, *, track_writes: bool) -> None:
        await self._call(
            "PUT",
            "/snapshot/load",
            snapshot_path=state,
            mem_backend={"backend_type": "File", "backend_path": ram},
            track_dirty_pages=track_writes,
            resume_vm=True,
        )

    async def _call(self, method: str, path: str, **body: Any) -> None:
        headers = [("Content-Type", "application/json")]
        try:
            async with httpcore2.AsyncConnectionPool(uds=self._socket_path) as pool:
                response = await pool.request(
                    method, f"http://firecracker{path}", headers=headers, content=json.dumps(body).encode()
                )
        except (httpcore2.NetworkError, httpcore2.ProtocolError) as error:
            raise VmLost(f"Firecracker did not answer {method} {path}: {error}") from error
        if response.status >= 300:
            raise Rejected(
                f"Firecracker refused {method} {path}: {response.content.decode(errors='replace')}"
            )


def _per_second(tokens: int) -> dict[str, int]:
    return {"size": tokens, "refill_time": 1000}
