"""A sandbox's `files` on their way into a VM, beside untarring the same archive there, in the same run.

python -m benchmarks.upload [--rounds 3] [--megabytes 100] [--files 10000] [--json]

Half of the bytes are random, and half are text. Each round measures both sides, each in a new VM.

untar       GNU tar and `sync` in the guest, with the archive on its disk already
store       the app's worker packs, compresses and encrypts the folder, and stores it in PostgreSQL
transfer    the VM host loads that, and sends it to the guest, which unpacks it and syncs
upload      store and transfer together
checkpoint  the checkpoint that follows either side, as it does any command
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import rig
from perdure import Agent, Pipeline, Sandbox
from perdure.activities.runs import packing, pinning
from perdure.messages.plan import Plan
from perdure.store import Database
from perdure.store.ledger import runs
from perdure.store.ledger.pieces import Pieces
from perdure.testing.harness import Harness
from perdure.values import Stored
from perdure.vmhost import Shell, Vm, VmHost, WriteFile, uploads
from perdure.workers.vm import vm_worker

_LONG = 3600
Times = dict[str, list[float]]


@contextmanager
def timed(times: Times, name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    times[name].append(time.perf_counter() - began)


def write_files(folder: Path, count: int, total: int) -> None:
    """New content each time, since the store keeps equal content only once."""
    for index in range(count):
        path = folder / f"{index // 100}/{index}"
        path.parent.mkdir(exist_ok=True)
        size = total // count
        path.write_bytes(
            random.randbytes(size) if index % 2 else random.randbytes(size).hex("\n", 30).encode()[:size]
        )


async def checked(host: VmHost, vm: Vm, base: str | None, key: str, command: str) -> bytes:
    result = await host.run(vm, base, key, Shell(command, _LONG))
    assert result.exit_code == 0, result
    return result.output


async def untar(host: VmHost, vm: Vm, folder: Path, times: Times) -> str:
    """Return the hash of the /workspace that results."""
    archive = b"".join(packing.pieces(packing.listing({"data": str(folder)}, 1024), 2**20))
    await host.run(vm, None, "send", WriteFile("/archive.tar", archive))
    await checked(host, vm, None, "send", "sync")
    base = (await host.checkpoint(vm, None, "send")).snapshot
    with timed(times, "untar"):
        await checked(host, vm, base, "untar", "tar -xf /archive.tar && sync")
    with timed(times, "checkpoint_after_untar"):
        return (await host.checkpoint(vm, base, "untar")).workspace


async def upload(harness: Harness, database: Database, host: VmHost, vm: Vm, plan: Plan, times: Times) -> str:
    master = harness.settings.master_key
    run = await runs.create(database, vm.tenant, harness.unique("upload"), "p", "none", Stored(None), [])
    ledger = run.ledger(database)
    with timed(times, "store"):
        [entry] = await pinning.pin(ledger, plan, master)

    async def pieces() -> AsyncIterator[bytes]:
        store = await Pieces.of(ledger, master)
        for name in entry.payload["pieces"]:
            yield await store.load(name)

    await host.wake(vm, None)
    with timed(times, "transfer"):
        await uploads.upload(host, vm, None, "upload", pieces())
    times["upload"].append(times["store"][-1] + times["transfer"][-1])
    with timed(times, "checkpoint_after_upload"):
        return (await host.checkpoint(vm, None, "upload")).workspace


async def measure(options: argparse.Namespace) -> None:
    times: Times = defaultdict(list)
    async with rig.new_stack(None) as harness, vm_worker(harness.settings) as host:
        database = await Database.connect(harness.settings.require_database_url())
        for number in range(options.rounds):
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder), options.files, options.megabytes * 10**6)
                plan = Pipeline("p", steps=[Agent("a", sandbox=Sandbox(files={"data": folder}))]).plan
                first, second = (Vm("default", f"{uuid.uuid4()}/{number}") for _ in range(2))
                expected = await untar(host, first, Path(folder), times)
                await host.release(first)
                assert await upload(harness, database, host, second, plan, times) == expected
                await host.release(second)
        await database.close()

    def ratio(*sides: list[str]) -> float:
        above, below = (
            [sum(each) for each in zip(*(times[name] for name in side), strict=True)] for side in sides
        )
        return round(statistics.median(a / b for a, b in zip(above, below, strict=True)), 2)

    whole = ["upload", "checkpoint_after_upload"]
    report = {f"{name}_seconds": round(statistics.median(each), 2) for name, each in times.items()}
    report["upload_over_untar"] = ratio(["upload"], ["untar"])
    report["both_with_checkpoints"] = ratio(whole, ["untar", "checkpoint_after_untar"])
    report["upload_and_checkpoint_over_untar"] = ratio(whole, ["untar"])
    rig.show(report, options.json)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--json", action="store_true")
    asyncio.run(measure(parser.parse_args()))
