"""Looks for a marker wherever Perdure keeps bytes, decoding what it finds."""

import asyncio
import base64
import contextlib
import subprocess

import zstandard
from temporalio.service import RPCError

from perdure.vmhost.snapshots import packs
from perdure.vmhost.snapshots.seal import Seal
from perdure.vmhost.snapshots.tenant import MANIFEST, TenantSnapshots
from perdure.workers.devstack.postgres import ADMIN, DATABASE


async def dump(stack, *options, database=DATABASE):
    """The whole database, as a superuser sees it."""
    command = [stack.postgres.programs / "pg_dump", *options, stack.postgres.url(ADMIN, database)]
    return (await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)).stdout


def _forms(marker):
    """As it is, and in base64 at each of its three alignments."""
    plain = marker.encode()
    return [plain, *(base64.b64encode(b"\0" * shift + plain)[4:-4] for shift in range(3))]


def holds(data, marker):
    return any(form in data for form in _forms(marker))


async def tables_holding(stack, marker, database=DATABASE):
    return tables_in(await dump(stack, database=database), marker)


def tables_in(dumped, marker):
    """The tables of a dump whose rows hold the marker. A dump has bytes in hexadecimal."""
    forms = [*_forms(marker), *(form.hex().encode() for form in _forms(marker))]
    tables = [each.partition(b"\n\\.\n")[0] for each in dumped.split(b"\nCOPY perdure.")[1:]]
    return {rows[: rows.index(b" ")].decode() for rows in tables if any(form in rows for form in forms)}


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
