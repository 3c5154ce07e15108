"""Checkpointing, parking, waking and releasing a run's VM."""

import time

from perdure.activities.core import faults
from perdure.activities.vm import sources
from perdure.activities.vm.machine import RunVm, changed_files
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.outcomes import Outcome
from perdure.store.database import StaleEpoch
from perdure.store.ledger import kinds


async def checkpoint(machine: RunVm) -> Outcome:
    """Save the last command's checkpoint, and the guest's console."""
    await machine.record_console()
    await machine.save()
    return outcomes.Done()


async def park(machine: RunVm) -> Outcome:
    """Snapshot the VM and end its process, unless it is parked already."""
    await machine.save()
    last = machine.last
    if (
        last
        and last.kind == "parked"
        and last.epoch == machine.ctx.epoch
        and machine.host.tier(machine.vm) != "hot"
    ):
        return outcomes.Done()
    await machine.follow_rollback()
    await machine.record_console()
    await sources.build(machine)
    began = time.monotonic()
    saved = await machine.host.park(machine.vm, machine.base)
    faults.reach("after_snapshot", machine.ctx.input, machine.name)
    seconds = round(time.monotonic() - began, 3)
    parked = machine.state(saved).extend(kinds.Parked, seconds=seconds)
    await machine.commit([machine.new_entry(parked, payload=changed_files(saved))])
    return outcomes.Done()


async def wake(machine: RunVm) -> Outcome:
    """Resume the VM ahead of its next command, if the tenant's quota allows."""
    await machine.save()
    await machine.follow_rollback()
    # A command's timeouts count the time for which its VM is awake, so that is woken only to go on.
    if machine.state().job or not await machine.claim():
        return outcomes.Done()
    woken = await machine.host.wake(machine.vm, machine.base)
    facts = machine.state().extend(kinds.Woken, seconds=round(woken.seconds, 3), tier=woken.tier)
    await machine.commit([machine.new_entry(facts)])
    return outcomes.Done()


async def release(machine: RunVm) -> Outcome:
    """Give the VM up: park one that was lent to the run, and end any other.

    A run that has ended can record no checkpoint. If it is retried, the lost command is found then.
    """
    await machine.record_console()
    try:
        await machine.save()
    except StaleEpoch:
        logger.info("The VM %s is released with no checkpoint, as the run has moved on.", machine.name)
    if machine.lasting and machine.base:
        saved = await machine.host.park(machine.vm, machine.base)
        if not machine.unsaved:
            await machine.ctx.ledger.append([machine.new_entry(machine.state(saved).extend(kinds.Parked))])
        return outcomes.Done()
    await machine.host.release(machine.vm)
    if not machine.unsaved:
        await machine.ctx.ledger.append([machine.new_entry(machine.state().extend(kinds.Released))])
    return outcomes.Done()
