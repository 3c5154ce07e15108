"""The servers, the model and the contenders' processes, in a temporary folder; and what they use up."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.peers import control
from benchmarks.peers.contenders import CONTENDERS
from benchmarks.peers.workload import MODEL, Job
from benchmarks.rig import cpu_seconds, stored_bytes
from perdure.settings import Settings
from perdure.workers.devstack import Process, Stack, claims
from perdure.workers.devstack.postgres import OWNER, WORKER

_WORLD = "world"


class WrongWork(Exception):
    """A contender did not make exactly the calls that it was given, so its time means nothing."""


class Arena:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.processes: dict[str, Process] = {}
        self._port = claims.free_port()
        # Little is inherited: the shell may name a real deployment, a proxy, or somewhere to send traces.
        inherited = {k: v for k, v in os.environ.items() if k == "PATH" or k.startswith("PYTHON")}
        self._env = inherited | stack.env
        self._env |= {
            "HOME": str(stack.home),
            "PERDURE_HOME": str(stack.home),
            "PERDURE_MODEL": MODEL,
            "OPENAI_BASE_URL": f"http://{claims.LOOPBACK}:{self._port}/v1",
            "OPENAI_API_KEY": "unused",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "BENCH_BANK": str(self._socket("bank")),
        }

    async def start(self, names: Sequence[str]) -> None:
        self._add(_WORLD, "world", str(self._port), {})
        postgres = self.stack.postgres
        for name in names:
            await postgres.create_database(name)
            urls = {
                "BENCH_DATABASE_URL": postgres.url(OWNER, name),
                "PERDURE_DATABASE_URL": postgres.url(WORKER, name),
            }
            self._add(name, "host", name, urls)
        await asyncio.gather(*(process.start() for process in self.processes.values()))

    async def ask_world(self, method: str, job: Job, **arguments: Any) -> Any:
        return await control.call(self._socket(_WORLD), method, job=job.id, **arguments)

    async def run(self, name: str, *jobs: Job) -> float:
        """Run the jobs at once, check that every call was made once, and return the seconds taken."""
        done = await control.call(self._socket(name), "run", jobs=[asdict(job) for job in jobs])
        options = CONTENDERS[name].options
        idle = options.get("asking") is False
        wanted = sum((job.agents if options["four"] else 1) if idle else job.turns for job in jobs)
        if done["calls"] != wanted or done["answers"] != [job.brief for job in jobs]:
            raise WrongWork(f"{name} made {done['calls']} of {wanted} calls, and said {done['answers']}.")
        for job in () if idle else jobs:
            seen = await self.ask_world("account", job)
            if seen["fault"] or seen["turns"] != list(range(job.turns + 1)) * job.agents:
                raise WrongWork(f"{name}: {seen['fault'] or 'It asked for the turns'} {seen['turns']}")
        return float(done["seconds"])

    async def recover(self, name: str, job: Job) -> None:
        if (answer := await control.call(self._socket(name), "recover", job=asdict(job))) != job.brief:
            raise WrongWork(f"{name} said {answer!r}.")

    def cpu(self, name: str) -> dict[str, float]:
        """Seconds so far."""
        watched = {
            "process": self.processes[name],
            "postgres": self.stack.postgres,
            "temporal": self.stack.temporal,
            "model": self.processes[_WORLD],
        }
        return {part: cpu_seconds(process) for part, process in watched.items()}

    def cpu_since(self, name: str, before: dict[str, float], count: int) -> dict[str, float]:
        """Milliseconds for each of `count` turns or runs."""
        return {f"cpu_{part}": (now - before[part]) / count * 1000 for part, now in self.cpu(name).items()}

    async def stored(self, name: str) -> dict[str, int]:
        found = await stored_bytes(self.stack, name)
        return found if CONTENDERS[name].on_temporal else found | {"temporal": 0}

    def _socket(self, name: str) -> Path:
        return self.stack.home / f"{name}.sock"

    def _add(self, name: str, module: str, argument: str, env: dict[str, str]) -> None:
        self.processes[name] = Process(
            name,
            [sys.executable, "-m", f"benchmarks.peers.{module}", self._socket(name), argument],
            log=self.stack.logs / f"{name}.log",
            env=self._env | env,
            ready_text=control.READY,
        )


@asynccontextmanager
async def new_arena(names: Sequence[str]) -> AsyncIterator[Arena]:
    with tempfile.TemporaryDirectory(prefix="perdure-") as home:
        async with Stack(Path(home), Settings().cache, usual_ports=False) as stack:
            arena = Arena(stack)
            try:
                await arena.start(names)
                yield arena
            except BaseException:
                # The logs go with the folder.
                for name, process in arena.processes.items():
                    if said := process.output().replace(control.READY, "").strip():
                        print(f"--- {name}\n{said[-3000:]}", file=sys.stderr)
                raise
            finally:
                for process in arena.processes.values():
                    process.kill()
