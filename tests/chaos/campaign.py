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
from tests.chaos import order_app, script, wire
from tests.chaos.bank import Bank
from tests.chaos.books import order_of
from tests.chaos.outside import Outside
from tests.chaos.person import Person
from tests.chaos.plan import BEFORE_THE_RECORD, plan
from tests.chaos.repairer import Repairer
from tests.chaos.striker import Striker
from tests.chaos.targets import Crew, Server, Vmms
from tests.chaos.workload import Workload
from tests.vmhost.outside import Site

# The least that is allowed, so that runs continue as new along the way.
_HISTORY_EVENTS = 20
_AGENT_WORKERS, _VM_WORKERS = 2, 2


class _Over(Exception):
    """Ends the tasks that would run for ever."""


async def campaign(home, seed, count, repairs, target=None, broken=()):
    """`broken` are the variables of `wire` with which to break the workers."""
    faults = plan(seed, count, target)
    with_vms = any(fault.target in ("vm", "vmm") for fault in faults)
    async with AsyncExitStack() as started:
        stack = await started.enter_async_context(Stack(home, Settings().cache, usual_ports=False))
        model = started.enter_context(ScriptedModel(script.answer, record=False))
        settings = _point_at(stack, model)
        os.environ.update(dict.fromkeys(broken, "1"))
        if with_vms:
            async with VmHost(host_config(settings)) as host:
                await host.prepare(Spec())
        temporal = await connect_temporal(settings)
        client = await started.enter_async_context(await connect(settings=settings, temporal=temporal))
        crew = Crew()
        servers = [Server("temporal", stack.temporal), Server("postgres", stack.postgres), Vmms(stack.home)]
        try:
            async with asyncio.TaskGroup() as tasks:
                striker = Striker(seed, crew, servers, tasks)
                outside = Outside(seed, striker)
                bank = Bank(seed, client, outside, tasks)
                repairer = Repairer(seed, client, outside, bank)
                at_once = _runs_at_once(count, repairs, target, with_vms)
                workload = Workload(client, at_once, outside, bank.books, repairer, tasks)
                os.environ[script.SHOP] = started.enter_context(_shop(outside)).host
                await _serve_workers(started, crew, striker, outside, bank)
                await _start_workers(started, stack, crew, with_vms)
                began = time.monotonic()
                tasks.create_task(Person(seed, client, temporal, outside, bank, tasks).attend())
                tasks.create_task(_replace_the_fallen(crew, outside))
                starter = tasks.create_task(workload.start_runs())
                following = tasks.create_task(workload.follow(starter))
                asyncio.get_running_loop().add_signal_handler(signal.SIGINT, _wind_up, striker)
                await striker.carry_out(faults, workload.under_way)
                while repairer.done.total() < repairs and not striker.called_off:
                    await asyncio.sleep(0.1)
                workload.starting = False
                await following
                await asyncio.gather(*bank.callbacks)
                raise _Over
        except* _Over:
            pass
        outside.counts["refunds_owed"] = bank.books.judge_refunds()
        outside.failures["unexpected"] += model.faults
        await _audit(client, workload, outside)
        rolled_over = await temporal.count_workflows("ExecutionStatus = 'ContinuedAsNew'")
        outside.counts["continued_as_new"] = rolled_over.count
        _keep_records(stack.logs, striker, bank.books)
        await _keep_runs(stack.logs, client, temporal, workload, outside.failures)
        return _report(seed, time.monotonic() - began, striker.strikes, repairer, workload, outside)


def _runs_at_once(faults, repairs, target, with_vms):
    purchases = 0 if target == "vm" else min(2 + faults // 50, 5)
    orders = min(2 + repairs // 50, 5) if repairs else 0
    return {
        "purchase": purchases,
        "hosted": (purchases + 1) // 2,
        "workshop": 2 if with_vms else 0,
        "order": orders,
        order_app.REFUNDABLE: (orders + 1) // 2,
    }


def _wind_up(striker):
    print("No more faults. The runs under way will be judged; press Ctrl-C again to quit.", file=sys.stderr)
    asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
    striker.called_off = True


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


async def _serve_workers(started, crew, striker, outside, bank):
    handlers = [crew.order, crew.serving, striker.reach, outside.effect, outside.price]
    handlers += [outside.arrivals.look_up, bank.pay, bank.refund, bank.dispatch]
    server = await wire.serve(os.environ[wire.SOCKET], {each.__name__: each for each in handlers})
    started.callback(server.close)


async def _start_workers(started, stack, crew, with_vms):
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


async def _audit(client, workload, outside):
    audit = await client.audit()
    outside.counts.update(audited_runs=audit.runs, audited_entries=audit.entries)
    outside.failures["audit"] += [
        f"{fault.run} breaks {fault.rule} at entry {fault.seq}: {fault.message}" for fault in audit.faults
    ]
    if audit.runs != len(workload.pauses):
        outside.failures["audit"].append(f"The audit read {audit.runs} runs of {len(workload.pauses)}.")


def _keep_records(logs, striker, books):
    repairs = [repair for each in books.repairs.values() for repair in each]
    for name, records in {
        "strikes": striker.strikes,
        "repairs": repairs,
        "bank": books.entries.values(),
    }.items():
        lines = [json.dumps(dataclasses.asdict(record)) for record in records]
        (logs / f"{name}.jsonl").write_text("\n".join(lines))


async def _keep_runs(logs, client, temporal, workload, failures):
    """The ledgers and histories of the runs that failures name, the five slowest, and their relatives."""
    named = {text.split()[0].split("/")[0] for texts in failures.values() for text in texts}
    orders = {order_of(run) for run in named | dict(workload.pauses.most_common(5)).keys()}
    for run in [run for run in workload.pauses if order_of(run) in orders]:
        lines = [entry.model_dump_json() for entry in await client.run(run).ledger()]
        (logs / f"{run}.ledger.jsonl").write_text("\n".join(lines))
        async for found in temporal.list_workflows(f"WorkflowId = '{run}'"):
            history = await temporal.get_workflow_handle(run, run_id=found.run_id).fetch_history()
            (logs / f"{run}.{found.start_time:%H%M%S%f}.history.json").write_text(history.to_json())


def _report(seed, seconds, strikes, repairer, workload, outside):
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
        "repairs": repairer.done.total(),
        "repairs_by_kind": _tally(repairer.done),
        "ended_runs": _tally(workload.ended),
        "longest_pauses_in_seconds": {run: round(pause) for run, pause in workload.pauses.most_common(5)},
        "observed": _tally(outside.counts),
        "failures": outside.failures,
    }


def _tally(things):
    return dict(sorted(Counter(things).items()))
