"""Scripts and workers for runs that have a VM."""

import os
import signal
from contextlib import asynccontextmanager, contextmanager

from perdure.activities.core import faults
from perdure.testing import reply
from perdure.workers.vm import vm_worker
from tests.processes import vmms

LONG = 300


def shell(command):
    return reply.call("shell", command=command)


def turns(*replies):
    """These replies, and then the last result as the answer."""
    return lambda request: (
        replies[request.turn] if request.turn < len(replies) else reply.text(request.results[-1])
    )


@asynccontextmanager
async def hosting(harness, *pipelines):
    async with vm_worker(harness.settings) as host, harness.serve(*pipelines):
        yield host


def kill_vmms(harness):
    for pid in vmms(harness.stack.home):
        os.kill(pid, signal.SIGKILL)


def losing_vm(harness, turn):
    return losing_vm_when(harness, lambda ref: ref.turn == turn)


@contextmanager
def losing_vm_when(harness, due):
    """Kills the VMM once, after a command or a part of one for which `due`, and before its checkpoint."""

    def hook(point, ref, name):
        if point == "after_command" and due(ref):
            faults.hooks.remove(hook)
            kill_vmms(harness)

    faults.hooks.append(hook)
    try:
        yield
    finally:
        faults.hooks[:] = [each for each in faults.hooks if each is not hook]
