"""One chaos run, on a stack of its own, from set-up to report."""

import asyncio
import dataclasses
import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

from perdure.client import connect
from perdure.client.temporal import connect_temporal
from perdure.settings import Settings
from perdure.testing import ScriptedModel, eventually
from perdure.vmhost import Spec, VmHost
from perdure.workers.devstack import Process, Stack
from perdure.workers.vm import host_config
from tests.chaos import script, wire
from tests.chaos.outside import Outside
from tests.chaos.person import Person
from tests.chaos.plan import BEFORE_THE_RECORD, plan
from tests.chaos.striker import Striker
from tests.chaos.targets import Crew, Server, Vmms
from tests.chaos.workload import Workload
from tests.vmhost.outside import Site

# The least that is allowed, so that runs continue as new along the way.
_HISTORY_EVENTS = 20
_AGENT_WORKERS, _VM_WORKERS = 5, 2


class _Over(Exception):
    """Ends the tasks that would run for ever."""


async def campaign(home, seed, count, broken, target=None):
    faults = plan(seed, count, target)
    with_vms = any(fault.target in ("vm", "vmm") for fault in faults)
    async with AsyncExitStack() as started:
        stack = await started.enter_async_context(Stack(home, Settings().cache, usual_ports=False))
        model = started.enter_context(ScriptedModel(script.answer, record=False))
        settings = _point_at(stack, model)
        if with_vms:
            async with VmHost(host_config(settings)) as host:
                await host.prepare(Spec())
        temporal = await connect_temporal(settings)
        client = await started.enter_async_context(await connect(settings=settings, temporal=temporal))
        crew = Crew(broken)
        purchases = 0 if target == "vm" else min(2 + count // 4, 16)
        workload = Workload(client, {"purchase": purchases, "workshop": 2 if with_vms else 0})
        servers = [Server("temporal", stack.temporal), Server("postgres", stack.postgres), Vmms(stack.home)]
        try:
            async with asyncio.TaskGroup() as tasks:
                striker = Striker(seed, crew, servers, tasks, workload.under_way)
                outside = Outside(seed, crew, striker)
                os.environ[script.SHOP] = started.enter_context(_shop(outside)).host
                await _start_workers(started, stack, crew, striker, outside, with_vms)
                began = time.monotonic()
                tasks.create_task(Person(seed, client, temporal, outside, tasks).attend())
                tasks.create_task(_replace_the_fallen(crew, outside))
                starter = tasks.create_task(workload.start_runs())
                following = tasks.create_task(workload.follow(outside, starter))
                asyncio.get_running_loop().add_signal_handler(signal.SIGINT, _wind_up, striker)
                await striker.carry_out(faults)
                workload.starting = False
                await following
                raise _Over
        except* _Over:
            pass
        outside.failures["unexpected"] += model.faults
        rolled_over = await temporal.count_workflows("ExecutionStatus = 'ContinuedAsNew'")
        outside.counts["continued_as_new"] = rolled_over.count
        await _keep_evidence(stack.logs, client, temporal, striker.strikes, outside.failures)
        return _report(seed, time.monotonic() - began, striker.strikes, workload, outside)


def _wind_up(striker):
    print("No more faults. The runs under way will be judged; press Ctrl-C again to quit.", file=sys.stderr)
    asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
    striker.call_off()


def _point_at(stack, model):
    """This process and its children reach the harness's own servers, whatever the shell describes."""
    for name in list(os.environ):
        if name.startswith(("TEMPORAL_", "OPENAI_", "PERDURE_")):
            del os.environ[name]
    os.environ.update(stack.env | model.env)
    os.environ.update(PERDURE_HOME=str(stack.home), PERDURE_CACHE=str(stack.cache))
    os.environ.update({"PERDURE_HISTORY_EVENTS": str(_HISTORY_EVENTS), wire.SOCKET: str(stack.home / "wire")})
    os.environ["PERDURE_DATABASE_CONNECTIONS"] = "4"
    return Settings()


def _shop(outside):
    loop = asyncio.get_running_loop()

    def effect(request):
        done = asyncio.run_coroutine_threadsafe(outside.guest_effect(request.body.decode()), loop)
        request.answer(done.result().encode())

    return Site({"/effect": effect})


async def _start_workers(started, stack, crew, striker, outside, with_vms):
    handlers = (crew.order, crew.pulse, striker.reach, outside.effect, outside.look_up, outside.price)
    server = await wire.serve(os.environ[wire.SOCKET], {each.__name__: each for each in handlers})
    started.callback(server.close)
    nursery = Process(
        "The nursery",
        [sys.executable, "-m", "tests.chaos.nursery"],
        log=stack.logs / "workers.log",
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        ready_text="Ready",
    )
    started.callback(nursery.kill)
    await nursery.start()
    for number in range(_AGENT_WORKERS):
        await crew.hire("agent", f"agent-{number}")
    for number in range(_VM_WORKERS if with_vms else 0):
        await crew.hire("vm", f"vm-{number}", PERDURE_VM_FOLDER=str(stack.home / f"vm-{number}"))
    await eventually(lambda: all(worker.live for worker in crew.workers), timeout=120)


async def _replace_the_fallen(crew, outside):
    while True:
        await asyncio.sleep(1)
        for worker in crew.workers:
            if not worker.struck and not worker.alive:
                outside.failures["unexpected"].append(f"{worker.name} (pid {worker.pid}) died unprovoked")
                await worker.recover("kill")


async def _keep_evidence(logs, client, temporal, strikes, failures):
    """The strikes, and the ledger and last history of each run that a failure names."""
    lines = [json.dumps(dataclasses.asdict(strike)) for strike in strikes]
    (logs / "strikes.jsonl").write_text("\n".join(lines))
    named = {text.split()[0].split("/")[0] for texts in failures.values() for text in texts}
    for run in named & {run.id for run in await client.runs(limit=1000)}:
        lines = [entry.model_dump_json() for entry in await client.run(run).ledger()]
        (logs / f"{run}.ledger.jsonl").write_text("\n".join(lines))
        history = await temporal.get_workflow_handle(run).fetch_history()
        (logs / f"{run}.history.json").write_text(history.to_json())


def _report(seed, seconds, strikes, workload, outside):
    exposed = [strike for strike in strikes if strike.point in BEFORE_THE_RECORD]
    if len(exposed) < len(strikes) // 5:
        outside.failures["unexpected"].append("Too few faults fell between an effect and its record.")
    return {
        "seed": seed,
        "seconds": round(seconds),
        "faults": len(strikes),
        "by_target": _tally(f"{strike.target} {strike.kind}" for strike in strikes),
        "by_point": _tally(strike.point for strike in strikes),
        "between_effect_and_record": len(exposed),
        "between_by_activity": _tally("local" if strike.local else "ordinary" for strike in exposed),
        "between_by_target": _tally(f"{strike.target} {strike.kind}" for strike in exposed),
        "completed_runs": _tally(workload.completed),
        "longest_pause_seconds": round(workload.longest_pause),
        "observed": _tally(outside.counts),
        "failures": outside.failures,
    }


def _tally(things):
    return dict(sorted(Counter(things).items()))
