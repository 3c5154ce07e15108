"""The processes that can be struck, and bringing each back afterwards."""

import asyncio
import contextlib
import os
import signal
from collections import Counter

from tests.processes import state, vmms


class Server:
    """Temporal or PostgreSQL."""

    def __init__(self, role, process):
        self.role = self.name = role
        self.struck = False
        self._process = process

    @property
    def live(self):
        return not self.struck and self._process.running

    def hit(self, kind):
        self.struck = True
        if kind == "kill":
            self._process.kill()
        else:
            self._process.freeze()

    async def recover(self, kind):
        if kind == "kill":
            await self._process.start()
        else:
            self._process.thaw()
        self.struck = False


class Vmms:
    """The campaign's running VMs, which die under workers that live on."""

    role = name = "vmm"

    def __init__(self, home):
        self._home = home

    @property
    def live(self):
        return bool(vmms(self._home))

    def hit(self, kind):
        for pid in vmms(self._home):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    async def recover(self, kind):
        """That is Perdure's job."""


class Worker:
    def __init__(self, crew, role, name, env):
        self.role, self.name, self.env = role, name, env
        self.pid = None
        self.struck = self.serving = False
        # The run and tool at whose `after_intent` it is frozen, if it is.
        self.held_at = None
        self.pulses = 0
        self.last_sent = Counter()
        self._crew = crew

    @property
    def alive(self):
        return self.pid is not None and state(self.pid) not in "ZX"

    @property
    def live(self):
        return self.serving and not self.struck and self.alive

    def hit(self, kind):
        self.struck = True
        os.kill(self.pid, signal.SIGKILL if kind == "kill" else signal.SIGSTOP)

    async def recover(self, kind):
        self.held_at = None
        if kind == "kill":
            self.serving = False
            self.pid = await self._crew.fork(self)
        else:
            os.kill(self.pid, signal.SIGCONT)
        self.struck = False


class Crew:
    """The workers. The nursery comes to `order` for each process that it is to fork."""

    def __init__(self, broken):
        self.workers = []
        self._broken = broken
        self._orders = asyncio.Queue()
        self._expecting = None

    async def hire(self, role, name, **env):
        worker = Worker(self, role, name, env)
        worker.pid = await self.fork(worker)
        self.workers.append(worker)

    async def fork(self, worker):
        born = asyncio.get_running_loop().create_future()
        self._orders.put_nowait((worker, born))
        return await born

    async def order(self, pid, born):
        if born:
            self._expecting.set_result(born)
        worker, self._expecting = await self._orders.get()
        about = {"role": worker.role, "name": worker.name, "env": worker.env}
        return about | {"replaces": worker.pid, "broken": self._broken}

    def by_pid(self, pid):
        return next((worker for worker in self.workers if worker.pid == pid), None)

    async def pulse(self, pid, serving, sending):
        if worker := self.by_pid(pid):
            worker.serving = serving
            worker.pulses += 1
            for what in sending:
                worker.last_sent[what] = worker.pulses

    async def until_nobody_can_send(self, what):
        """Wait until each agent worker has died, or has been running for a while without sending `what`.

        One that is frozen at this call's `after_intent` is not waited for: stopping it is the engine's job.
        """
        run, label = what.split("/")
        for worker in self.workers:
            if worker.role != "agent" or worker.held_at == (run, label.split("-")[0]):
                continue
            pid, since = worker.pid, worker.pulses
            while worker.pid == pid and worker.pulses < max(since, worker.last_sent[what]) + 3:
                await asyncio.sleep(0.05)
