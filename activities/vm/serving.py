"""Lists the VM worker's activities, and turns vmhost's errors into retries and failures.

The workflow offers a call to the host that has the VM. If that fails, it offers it to every host.
"""

from collections.abc import Awaitable, Callable

from cachetools import LRUCache
from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction
from perdure.activities.core.stops import Handled, StartOver, try_again
from perdure.activities.run_or_replay import position_activity
from perdure.activities.tenants import vm_waits
from perdure.activities.vm import commands, programs, tiers, transfers
from perdure.activities.vm.machine import Hosting, RunVm
from perdure.errors import SetupError
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.vmhost import SnapshotDamaged, SnapshotIncompatible, StorageFailed, VmLost

# Enough tries to be sure that a fault such as a full disk lasts, and for another host to be offered the call.
_TRIES = 8
# Temporal picks the host for each try, so a rare kind of host takes many tries to find. The first pauses are
# therefore short.
_SEARCH_STEP, _LONGEST_SEARCH_PAUSE = 0.05, 15


async def _command(machine: RunVm) -> Handled:
    return await (programs.run if machine.ctx.node.kind == "command" else commands.command)(machine)


_WORK: dict[Activity, Callable[[RunVm], Awaitable[Handled]]] = {
    Activity.VM_COMMAND: _command,
    Activity.VM_FILES: transfers.transfer,
    Activity.VM_CHECKPOINT: tiers.checkpoint,
    Activity.VM_PARK: tiers.park,
    Activity.VM_WAKE: tiers.wake,
    Activity.VM_RELEASE: tiers.release,
}


def vm_activities(runtime: Runtime, hosting: Hosting) -> list[ActivityFunction]:
    # Failures are counted here, because Temporal's attempts also include waits for a quota or a host, and
    # lost workers.
    failures: LRUCache[tuple[str | None, str], int] = LRUCache(4096)

    def serve(
        work: Callable[[RunVm], Awaitable[Handled]],
    ) -> Callable[[ActivityContext], Awaitable[Handled]]:
        async def handle(ctx: ActivityContext) -> Handled:
            machine = await RunVm.open(hosting, ctx)
            attempt = activity.info().attempt
            try:
                outcome = await work(machine)
            except SnapshotIncompatible as error:
                _pass_on(machine, error)
                if attempt >= _TRIES and work is tiers.wake:
                    # Waking ahead only saves time, and the run may never need the VM again.
                    logger.info(
                        "No host could wake the VM %s ahead of need, so that is skipped.", machine.name
                    )
                    return outcomes.Done()
                if attempt >= _TRIES and not await vm_waits.reason(ctx):
                    await vm_waits.say(
                        ctx, f"The VM {machine.name} waits for a host that can wake it. {error}"
                    )
                raise try_again(str(error), min(attempt * _SEARCH_STEP, _LONGEST_SEARCH_PAUSE)) from None
            except (StorageFailed, VmLost) as error:
                call = (activity.info().workflow_run_id, activity.info().activity_id)
                failed = failures[call] = failures.get(call, 0) + 1
                # A hot VM may hold a command that no other host has.
                if failed > 1 and machine.host.tier(machine.vm) != "hot":
                    _pass_on(machine, error)
                if failed < _TRIES:
                    raise try_again(str(error), min(failed, 5)) from None
                await ctx.fail(f"The VM {machine.name} can't go on: {error}")
            except (SetupError, SnapshotDamaged) as error:
                await ctx.fail(f"The VM {machine.name} can't go on: {error}")
            if attempt > _TRIES:
                await vm_waits.say(ctx, None)
            return (
                outcome if isinstance(outcome, StartOver) else outcome.replace(host=machine.host.config.name)
            )

        return handle

    return [position_activity(runtime, name, serve(work)) for name, work in _WORK.items()]


def _pass_on(machine: RunVm, error: Exception) -> None:
    """If only this host was offered the call, fail it, so that the workflow offers it to every host."""
    if activity.info().task_queue.endswith(f"@{machine.host.config.name}"):
        logger.info("This host can't serve the VM %s, and passes the call on.", machine.name)
        raise ApplicationError(str(error), type="passed_on", non_retryable=True) from None
