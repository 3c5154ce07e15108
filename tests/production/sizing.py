"""`make bench-production`: turns a second on docker-compose.yml's stack, and what a turn costs each part.

Everything shares this machine's cores, so the processor time of a turn says more than the rate does.
"""

import argparse
import asyncio
import statistics
import time
import uuid

from benchmarks.rig import cpu_seconds, show
from perdure.testing import ScriptedModel, eventually
from perdure.workers.devstack.process import process_tree
from tests.processes import command_line
from tests.production import orders
from tests.production.compose import composed
from tests.production.operating import Tenant

PARTS = {
    "workers": ("worker", "worker-2"),
    "temporal": ("temporal",),
    "postgres": ("postgres",),
    "pgbouncer": ("pgbouncer",),
    "api_and_proxy": ("api", "api-2", "proxy"),
}
_SIZES = """
    SELECT pg_database_size('perdure'), pg_database_size('temporal') + pg_database_size('temporal_visibility')
"""


def processor_seconds(stack):
    """For each part so far. Temporal's share of PostgreSQL is told by its connections' names."""
    found = {part: sum(cpu_seconds(stack[name].process) for name in names) for part, names in PARTS.items()}
    backends = [
        pid for pid in process_tree(stack["postgres"].process.pid) if b"temporal" in command_line(pid)
    ]
    temporals = sum(cpu_seconds(argparse.Namespace(pid=pid)) for pid in backends)
    return found | {"postgres": found["postgres"] - temporals, "postgres_for_temporal": temporals}


async def stored_bytes(stack):
    done = await stack["postgres"].execute("psql", "--username", "postgres", "-At", "-c", _SIZES)
    return dict(zip(("perdure", "temporal"), map(int, done.stdout.split("|")), strict=True))


async def one_round(stack, tenant, pipeline, runs, turns):
    before, stored, began = processor_seconds(stack), await stored_bytes(stack), time.monotonic()
    slots = asyncio.Semaphore(10)

    async def start():
        async with slots:
            await tenant.start(pipeline, uuid.uuid4().hex, f"{turns} turns")

    async def all_ended():
        return not await tenant.listed("runs", status="running", limit=1)

    await asyncio.gather(*(start() for _ in range(runs)))
    await eventually(all_ended, timeout=1800, interval=0.25)
    found = {"turns_a_second": runs * turns / (time.monotonic() - began)}
    found |= {
        f"{part}_ms": (now - before[part]) * 1000 / (runs * turns)
        for part, now in processor_seconds(stack).items()
    }
    return found | {
        f"{part}_kb": (now - stored[part]) / 1000 / (runs * turns)
        for part, now in (await stored_bytes(stack)).items()
    }


async def measure(runs, turns, rounds):
    with ScriptedModel(orders.script, record=False) as model:
        async with composed(model.env) as stack:
            await stack.start_in_order()
            tenant, samples = await Tenant.set_up(stack, "acme"), {"ordinary": [], "local": []}
            for pipeline in samples:
                await one_round(stack, tenant, pipeline, 10, 2)
            for _ in range(rounds):
                for pipeline, taken in samples.items():
                    taken.append(await one_round(stack, tenant, pipeline, runs, turns))
            assert {run["status"] for run in await tenant.listed("runs")} == {"completed"}
            before = processor_seconds(stack)
            await asyncio.sleep(10)
            idle = {
                part: round((now - before[part]) / 10, 3) for part, now in processor_seconds(stack).items()
            }
    report = {
        pipeline: {name: round(statistics.median(each[name] for each in taken), 1) for name in taken[0]}
        for pipeline, taken in samples.items()
    }
    return report | {"idle_cores": idle}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    show(asyncio.run(measure(options.runs, options.turns, options.rounds)), options.json)
