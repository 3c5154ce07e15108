"""The processes that can be struck, and bringing each back afterwards."""

import asyncio
import contextlib
import os
import signal

from tests.chaos.plan import KILLS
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
        if kind in KILLS:
            self._process.kill()
        else:
            self._process.freeze()

    async def recover(self, kind):
        if kind in KILLS:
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
        self._crew = crew

    @property
    def alive(self):
        return self.pid is not None and state(self.pid) not in "ZX"

    @property
    def live(self):
        return self.serving and not self.struck and self.alive

    def hit(self, kind):
        self.struck = True
        os.kill(self.pid, signal.SIGKILL if kind in KILLS else signal.SIGSTOP)

    async def recover(self, kind):
        if kind in KILLS:
            self.serving = False
            self.pid = await self._crew.fork(self)
        else:
            os.kill(self.pid, signal.SIGCONT)
        self.struck = False


class Crew:
    """The workers. The nursery comes to `order` for each process that it is to fork."""

    def __init__(self):
        self.workers = []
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
        return {"role": worker.role, "name": worker.name, "env": worker.env, "replaces": worker.pid}

    def by_pid(self, pid):
        return next((worker for worker in self.workers if worker.pid == pid), None)

    async def serving(self, pid):
        """A worker says that it has started. It may say so before the nursery has told of its birth."""
        while not (worker := self.by_pid(pid)):
            await asyncio.sleep(0.02)
        worker.serving = True
