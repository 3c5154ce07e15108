"""Checkpointing, parking, waking and releasing a run's VM."""

import contextlib
import time

from perdure.activities.core import faults
from perdure.activities.vm.machine import Machine
from perdure.messages.calls import Outcome
from perdure.store.database import StaleEpoch


async def checkpoint(machine: Machine) -> Outcome:
    await machine.record_console()
    await machine.save()
    return machine.outcome()


async def park(machine: Machine) -> Outcome:
    await machine.save()
    last = machine.last
    if (
        last
        and last.kind == "parked"
        and last.epoch == machine.ctx.ref.epoch
        and machine.host.tier(machine.vm) != "hot"
    ):
        return machine.outcome()
    await machine.follow_rollback()
    await machine.record_console()
    began = time.monotonic()
    saved = await machine.host.park(machine.vm, machine.base)
    faults.reach("after_snapshot", machine.ctx.ref, machine.name)
    await machine.commit([machine.saved("parked", saved, seconds=round(time.monotonic() - began, 3))])
    return machine.outcome()


async def wake(machine: Machine) -> Outcome:
    await machine.save()
    await machine.follow_rollback()
    await machine.claim()
    woken = await machine.host.wake(machine.vm, machine.base)
    await machine.commit([machine.new_entry("woken", seconds=round(woken.seconds, 3), tier=woken.tier)])
    return machine.outcome()


async def release(machine: Machine) -> Outcome:
    """A run that has ended takes no checkpoint. If it is retried, a lost command is found out then."""
    await machine.record_console()
    with contextlib.suppress(StaleEpoch):
        await machine.save()
    if machine.lasting:
        saved = await machine.host.park(machine.vm, machine.base)
        if not machine.unsaved:
            await machine.ctx.ledger.append([machine.saved("parked", saved)])
        return machine.outcome()
    await machine.host.release(machine.vm)
    if not machine.unsaved:
        await machine.ctx.ledger.append([machine.new_entry("released")])
    return machine.outcome()
