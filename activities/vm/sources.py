"""Gives a new VM the image and the files that were pinned when its run began."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from temporalio import activity

from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.tenants import vm_waits
from perdure.messages.activities import Activity
from perdure.messages.positions import split_path
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.store.ledger.kinds.sources import PinnedImage
from perdure.store.ledger.pieces import Pieces
from perdure.vmhost import Spec, uploads
from perdure.vmhost.slot import is_template
from perdure.vmhost.threads import in_thread

if TYPE_CHECKING:
    from perdure.activities.vm.machine import RunVm

# A build that is over sooner than this is not worth a word.
_QUIET_SECONDS = 1.0


async def spec_of(ctx: ActivityContext, name: str, settings: dict[str, Any]) -> Spec:
    """Return what a sandbox is made of in this run."""
    pinned = await _pinned_image(ctx, name) if "image" in settings else None
    return Spec.of(settings | {"digest": pinned.facts.digest if pinned else None})


async def provide(machine: "RunVm") -> bool:
    """Make a new VM ready for its first command. False means: skip this wake."""
    if machine.base and not is_template(machine.base):
        await _name_lent_image(machine)
        return True
    has_files = "files" in machine.settings
    if has_files and activity.info().activity_type == Activity.VM_WAKE:
        # A wake follows an approval, and must not change the /workspace that was approved.
        return False
    await build(machine)
    if has_files:
        await _upload(machine)
    return True


async def build(machine: "RunVm") -> None:
    """See that a VM with no snapshot has its template. While that is being built, the run says so."""
    if machine.base:
        return
    ctx, stage, said = machine.ctx, None, None

    def reach(name: str) -> None:
        nonlocal stage
        stage = name

    async def fetch(path: Path) -> None:
        pinned = await _pinned_image(ctx, machine.name)
        assert pinned
        with path.open("wb") as file:
            async for piece in _pieces(ctx, pinned):
                await in_thread(file.write, piece)

    preparing = asyncio.ensure_future(
        machine.host.templates.prepare(
            machine.vm.spec,
            lambda progress: reach(progress.stage),
            fetch=fetch,
            waiting=lambda: reach("Another run has begun it"),
        )
    )
    try:
        while not (await asyncio.wait([preparing], timeout=_QUIET_SECONDS))[0]:
            if stage != said:
                said = stage
                await vm_waits.say(ctx, f"The VM {machine.name} waits for its image to be built. {said}.")
    finally:
        preparing.cancel()
        with contextlib.suppress(asyncio.CancelledError, Exception):
            await preparing
    # Also if this attempt said nothing, since one that was killed may have.
    await vm_waits.say(ctx, None)
    preparing.result()


async def _upload(machine: "RunVm") -> None:
    """Unpack the files. They count only once they are in a snapshot, so a loss means a fresh start."""
    ctx, base, key = machine.ctx, machine.base, secrets.token_hex(8)
    [pinned] = await ctx.ledger.at([f"!upload:{split_path(machine.name)[0]}"])
    await machine.follow_rollback()
    await machine.commit([machine.in_use()], fenced=False)
    began = time.monotonic()
    await uploads.upload(machine.host, machine.vm, base, key, _pieces(ctx, pinned))
    checkpoint = await machine.host.checkpoint(machine.vm, base, key)
    faults.reach("after_snapshot", ctx.input, machine.name)
    saved = machine.state(checkpoint).extend(kinds.Checkpoint, seconds=round(time.monotonic() - began, 3))
    # Approvers are shown what the run has changed, and these files are what it found.
    given = checkpoint.changes and {"since": checkpoint.changes["since"], "files": [], "more": 0}
    await machine.commit([machine.new_entry(saved, payload=given or ...)])


async def _name_lent_image(machine: "RunVm") -> None:
    """Record the digest of the image that a resident's VM was started from, in an earlier task."""
    if not machine.vm.spec.image or machine.vm.spec.digest or not machine.base:
        return
    snapshots = await machine.host.store.of(machine.vm.tenant)
    template = (await in_thread(snapshots.manifest, machine.base)).template
    assert template
    if digest := (await machine.host.templates.get(template)).digest:
        facts = PinnedImage(sandbox=machine.name, image=machine.vm.spec.image, digest=digest)
        await machine.ctx.commit([NewEntry(facts, f"!image:{machine.name}", topic="image")])


async def _pinned_image(ctx: ActivityContext, name: str) -> Entry[PinnedImage] | None:
    """The items of an `Each` have a VM each, and share their sandbox's entry."""
    return (await ctx.ledger.stream(f"!image:{split_path(name)[0]}")).last(PinnedImage)


async def _pieces(ctx: ActivityContext, pinned: Entry) -> AsyncIterator[bytes]:
    store = await Pieces.of(ctx.ledger, ctx.runtime.settings.master_key)
    for name in pinned.payload["pieces"]:
        yield await store.load(name)
