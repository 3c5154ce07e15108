"""Looks for a marker wherever Perdure keeps bytes, decoding what it finds."""

import asyncio
import base64
import contextlib
import re
import subprocess

import zstandard
from temporalio.service import RPCError

from perdure.vmhost.snapshots import packs
from perdure.vmhost.snapshots.seal import Seal
from perdure.vmhost.snapshots.tenant import MANIFEST, TenantSnapshots
from perdure.workers.devstack.postgres import ADMIN


async def dump(stack, *options):
    """The whole database, as a superuser sees it."""
    command = [stack.postgres.programs / "pg_dump", *options, stack.postgres.url(ADMIN)]
    return (await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)).stdout


def holds(data, marker):
    """As it is, or in base64 at any of its three alignments."""
    plain = marker.encode()
    forms = [plain, *(base64.b64encode(b"\0" * shift + plain)[4:-4] for shift in range(3))]
    return any(form in data for form in forms)


async def tables_holding(stack, marker):
    found = set()
    for table, rows in re.findall(rb"^COPY perdure\.(\w+) .*?\n(.*?)^\\\.$", await dump(stack), re.M | re.S):
        decoded = b"".join(
            bytes.fromhex(each.decode()) for each in re.findall(rb"\\\\x((?:[0-9a-f]{2})+)", rows)
        )
        if holds(rows, marker) or holds(decoded, marker):
            found.add(table.decode())
    return found


class Histories:
    """It keeps the executions that it has met, so that one which is merely no longer listed is still read."""

    def __init__(self, temporal, task_queue):
        self._temporal = temporal
        self._query = f"TaskQueue = '{task_queue}'"
        self._met = set()

    async def holding(self, marker):
        self._met |= {(each.id, each.run_id) async for each in self._temporal.list_workflows(self._query)}
        found = set()
        for workflow_id, run_id in self._met:
            with contextlib.suppress(RPCError):
                history = await self._temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
                if any(holds(event.SerializeToString(), marker) for event in history.events):
                    found.add((workflow_id, run_id))
        return found


class Snapshots:
    """It keeps the tenant's key and the chunks that it has met, so it can read what erasure only unlinked."""

    def __init__(self, objects, tenant, key):
        self._tenant = TenantSnapshots(objects, tenant, key)
        self._seal = Seal(key)
        self._met = set()

    def stored(self):
        return [item.name for item in self._tenant.objects.under(self._tenant.root)]

    def holding(self, marker):
        tenant = self._tenant
        for name in self.stored():
            if name.endswith(MANIFEST):
                self._met |= set(tenant.manifest(tenant.snapshot_of(name)).chunks())
        found = set()
        for chunk in self._met:
            with contextlib.suppress(FileNotFoundError, ValueError):
                [body] = packs.read(tenant.objects, f"{tenant.root}/{chunk.pack}", [chunk.slot])
                if marker.encode() in zstandard.decompress(self._seal.open(chunk.hash, body)):
                    found.add(chunk)
        return found
