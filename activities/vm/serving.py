"""The VM worker's activities, with vmhost's errors in the workflow's terms."""

from collections.abc import Awaitable, Callable

from temporalio import activity

from perdure.activities.runtime import Runtime
from perdure.activities.serving import ActivityFunction, site_activity, try_again
from perdure.activities.site import Answer, Site
from perdure.activities.vm import commands, tiers
from perdure.activities.vm.machine import Hosting, Machine
from perdure.errors import SetupError
from perdure.messages.calls import Activity, Outcome
from perdure.vmhost import SnapshotDamaged, SnapshotIncompatible, StorageFailed, VmLost

# Enough for a full disk to be noticed as such, and for another host to have its turn.
_TRIES = 8

_WORK: dict[Activity, Callable[[Machine], Awaitable[Outcome]]] = {
    Activity.VM_COMMAND: commands.command,
    Activity.VM_FILES: commands.transfer,
    Activity.VM_CHECKPOINT: tiers.checkpoint,
    Activity.VM_PARK: tiers.park,
    Activity.VM_WAKE: tiers.wake,
    Activity.VM_RELEASE: tiers.release,
}


def vm_activities(runtime: Runtime, hosting: Hosting) -> list[ActivityFunction]:
    def serve(work: Callable[[Machine], Awaitable[Outcome]]) -> Callable[[Site], Awaitable[Outcome]]:
        async def settle(site: Site) -> Outcome:
            machine = await Machine.open(hosting, site)
            try:
                return await work(machine)
            except Answer as answer:
                return answer.outcome.but(host=hosting.host.config.name)
            except (StorageFailed, SnapshotIncompatible, VmLost) as error:
                if activity.info().attempt < _TRIES:
                    raise try_again(str(error), min(activity.info().attempt, 5)) from None
                await site.fail(f"The VM {machine.name} can't go on: {error}")
            except (SetupError, SnapshotDamaged) as error:
                await site.fail(f"The VM {machine.name} can't go on: {error}")

        return settle

    return [site_activity(runtime, name, serve(work)) for name, work in _WORK.items()]
