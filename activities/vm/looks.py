"""A VM worker's side of looks: it claims each, runs its clone, and passes messages to and from the guest."""

import asyncio
import contextlib
import time
from typing import Any

from perdure import logs
from perdure.errors import Conflict, PerdureError, SetupError, Unavailable
from perdure.logs import logger
from perdure.store import Database
from perdure.store.ledger import Ledger, kinds, live_changes, looks, runs
from perdure.store.ledger.entries import Entry, of_kind
from perdure.store.ledger.looks import Look
from perdure.store.ledger.relay import KeyPair, Relay
from perdure.store.notifications import Listener
from perdure.store.tenants import erasures
from perdure.vmhost import SnapshotDamaged, SnapshotIncompatible, StorageFailed, Vm, VmHost, VmLost
from perdure.vmhost.clones import Clone, Clones

# A clone can't be parked to make room, so a forgotten one must not keep its memory for ever.
IDLE_SECONDS = 3600
_LARGEST_ANSWER = 2**20


async def serve_looks(database: Database, host: VmHost, clones: Clones) -> None:
    """Claim looks and serve them, for as long as the worker runs."""
    listener = Listener(database.direct_url, looks.CHANNEL)
    with listener.watching(looks.UNCLAIMED) as news:
        async with asyncio.TaskGroup() as sessions:
            while True:
                news.clear()
                try:
                    await listener.connect()
                    while look := await looks.claim(database, host.config.name):
                        with logs.about(tenant=look.tenant):
                            sessions.create_task(_Session(database, listener, host, look).serve(clones))
                except Unavailable:
                    logger.debug("Looks into VMs wait for the database.")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(looks.BEAT_SECONDS):
                        await news.wait()


class _Session:
    """One look, from its claim until its clone is gone."""

    _ledger: Ledger
    _entry: Entry[kinds.Look]
    _checkpoints: dict[int, Entry[kinds.VmState]]
    _template: str

    def __init__(self, database: Database, listener: Listener, host: VmHost, look: Look) -> None:
        self._database, self._listener, self._host, self._look = database, listener, host, look
        self._last_message = time.monotonic()
        self._passed_on = False
        # The id of the run's VM, once a live shell may have stored a snapshot under it.
        self._saved_as: str | None = None

    async def serve(self, clones: Clones) -> None:
        try:
            async with clones.open(Vm(self._look.tenant, self._look.vm)) as clone:
                tasks = [asyncio.create_task(work) for work in (self._converse(clone), self._watch())]
                try:
                    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                    done.pop().result()
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
        except PerdureError as error:
            logger.info("The look %s has ended: %s", self._look.id, error)
        except Exception:
            logger.exception("The look %s failed.", self._look.id)
        finally:
            try:
                await self._clean_up()
            except PerdureError as error:
                logger.warning("The look %s could not be cleaned up: %s", self._look.id, error)

    async def _clean_up(self) -> None:
        database, tenant = self._database, self._look.tenant
        if not self._passed_on:
            await looks.remove(database, self._look)
        # An erasure may have deleted the VM's snapshots while this one was being written.
        if self._saved_as and (await runs.by_uid(database, tenant, self._look.run)).key is None:
            keep = await erasures.snapshots_of_forks(database, tenant)
            await self._host.store.erase_vm(tenant, self._saved_as, keep)

    async def _watch(self) -> None:
        """Return once the client has left, died or gone idle, or the run is erased."""
        while time.monotonic() - self._last_message < IDLE_SECONDS:
            look = await looks.beat(self._database, self._look, "host")
            if look is None or look.client_is_silent:
                return
            await asyncio.sleep(looks.BEAT_SECONDS)

    async def _converse(self, clone: Clone) -> None:
        try:
            await self._load(clone)
        except (SnapshotDamaged, SnapshotIncompatible, StorageFailed, SetupError) as error:
            self._passed_on = True
            await looks.pass_on(self._database, self._look, str(error))
            return
        keys = KeyPair()
        key = keys.shared_with(self._look.client_key)
        relay = Relay(self._database, self._listener, self._look, "host", key)
        await looks.accept(self._database, self._look, keys.public)
        try:
            async with asyncio.TaskGroup() as answering, contextlib.aclosing(relay.messages()) as messages:
                async for header, body in messages:
                    self._last_message = time.monotonic()
                    if header["op"] == "leave":
                        raise Conflict("The person has left.")
                    answering.create_task(self._answer(relay, clone, header, body))
        except* PerdureError as errors:
            logger.info("The look %s has ended: %s", self._look.id, errors.exceptions[0])

    async def _load(self, clone: Clone) -> None:
        """Read what the ledger says may be looked at. The client can name no other snapshot."""
        look = self._look
        self._ledger = (await runs.by_uid(self._database, look.tenant, look.run)).ledger(self._database)
        self._entry = (await self._ledger.numbered([look.seq], bodies=False))[0].expect(kinds.Look)
        found = await self._ledger.numbered(self._entry.facts.checkpoints, bodies=False)
        self._checkpoints = {entry.seq: entry for entry in of_kind(found, kinds.VmState)}
        for entry in self._checkpoints.values():
            assert entry.facts.snapshot
            self._template = await clone.template_of(entry.facts.snapshot)

    async def _answer(self, relay: Relay, clone: Clone, header: dict[str, Any], body: bytes) -> None:
        reply: dict[str, Any] = {"id": header["id"]}
        answer = b""
        try:
            if header["op"] == "start":
                await self._start(clone, header["checkpoint"])
            elif header["op"] == "save":
                reply["seq"] = await self._save(clone)
            else:
                reply["guest_error"], answer = await clone.request(header["request"], body)
                if len(answer) > _LARGEST_ANSWER:
                    raise VmLost("The VM sent a malformed reply.")
        except PerdureError as error:
            reply, answer = reply | {"code": error.code, "error": str(error)}, b""
        await relay.send(reply, answer)

    async def _start(self, clone: Clone, seq: int) -> None:
        facts = self._entry.facts
        snapshot = self._checkpoints[seq].facts.snapshot if seq else self._template
        assert snapshot
        await clone.start(snapshot, frozen=facts.action in ("diff", "cp"))

    async def _save(self, clone: Clone) -> int:
        assert self._entry.facts.live
        [base] = self._checkpoints.values()
        self._saved_as = f"{self._look.run}/{base.facts.sandbox}"
        saved = await clone.save(self._saved_as)
        entry = await live_changes.record(
            self._ledger, self._entry, base, saved.snapshot, saved.workspace, saved.changes
        )
        return entry.seq
