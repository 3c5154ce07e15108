"""Does a search of 100,000 runs take at most twice as long as one of 10,000?

python -m benchmarks.search [--small 10000] [--large 100000] [--rounds 60] [--json]

Each size has a database of its own, and the two take turns. The runs are rows with ids, starters and indexed
inputs, and have no workflow. Each search asks for the first 50 matches, by the client and by the console.
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import asyncpg
import httpx2

import perdure
from benchmarks.rig import new_stack, show
from perdure.store import Database
from perdure.store.ledger import runs, search, starters
from perdure.testing.harness import Harness
from perdure.workers.api.server import api_server

MOST_RATIO = 2.0
VENDORS, PEOPLE = 100, 50
# The search for each round's random number, which is that of a run.
SEARCHES: dict[str, Callable[[int], dict[str, Any]]] = {
    "an id": lambda n: {"search": f"po-{n:06}"},
    "the start of an id": lambda n: {"search": f"po-{n:06}"[:-2]},
    "a word of one input": lambda n: {"search": f"ref{n}x"},
    "a vendor": lambda n: {"search": f"vendor{n % VENDORS}x"},
    "a starter": lambda n: {"search": f"person{n % PEOPLE}x"},
    "a word that all have": lambda n: {"search": "laptops"},
    "a word that none has": lambda n: {"search": f"nothing{n}"},
    "two common words": lambda n: {"search": "laptops urgent"},
    "a vendor, in one pipeline": lambda n: {"search": f"vendor{n % VENDORS}x", "pipeline": "buy"},
    "the start of a word that differs in each": lambda n: {"search": "ref"},
}
# This reads all that one word matches, and so grows with the number of runs. It does not set the exit code.
UNBOUNDED: dict[str, Callable[[int], dict[str, Any]]] = {
    "two common words that never meet": lambda n: {"search": "urgent routine"},
}
Searcher = Callable[[dict[str, Any]], Awaitable[object]]


async def load(harness: Harness, count: int) -> None:
    database, chance = await Database.connect(harness.env["PERDURE_DATABASE_URL"]), random.Random(1)
    for first in range(0, count, 500):
        async with database.transaction("default") as connection:
            for n in range(first, min(first + 500, count)):
                pipeline = chance.choice(["buy", "buy", "buy", "refund"])
                run = await runs.insert(connection, "default", f"po-{n:06}", pipeline, "none")
                assert run
                await starters.add(connection, [starters.Person(f"person{n % PEOPLE}x")], run.uid)
                words = [f"vendor{n % VENDORS}x", f"ref{n}x", "laptops", chance.choice(["urgent", "routine"])]
                await search.index_input(replace(run.ledger(database), connection=connection), words)
    await database.close()
    owner = await asyncpg.connect(harness.stack.owner_url)
    await owner.execute("VACUUM ANALYZE")
    await owner.close()


async def searchers(started: contextlib.AsyncExitStack, count: int) -> dict[str, Searcher]:
    harness = await started.enter_async_context(new_stack([]))
    await load(harness, count)
    client = await started.enter_async_context(await perdure.connect(settings=harness.settings))
    url = await started.enter_async_context(api_server(harness.settings))
    http = await started.enter_async_context(httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60))
    await http.post("/sign-in", data={"token": (await client.create_token("benchmark")).token})
    assert [run.id for run in await client.runs(search="ref7x")] == ["po-000007"]

    async def page(wanted: dict[str, Any]) -> None:
        (await http.get("/runs", params=wanted)).raise_for_status()

    return {"client": lambda wanted: client.runs(limit=50, **wanted), "page": page}


async def run(options: argparse.Namespace) -> dict[str, Any]:
    report: dict[str, Any] = {}
    async with contextlib.AsyncExitStack() as started:
        sizes = {size: await searchers(started, size) for size in (options.small, options.large)}
        for name, wanted in (SEARCHES | UNBOUNDED).items():
            for way in ("client", "page"):
                times: dict[int, list[float]] = {size: [] for size in sizes}
                for _ in range(options.rounds):
                    for size, ways in sizes.items():
                        began = time.perf_counter()
                        await ways[way](wanted(random.randrange(size)))
                        times[size].append(time.perf_counter() - began)
                small, large = (statistics.median(each) * 1000 for each in times.values())
                figures = {"small_ms": small, "large_ms": large, "ratio": large / small}
                report[f"{name} ({way})"] = {key: round(value, 2) for key, value in figures.items()}
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not 10 <= options.small < options.large or options.rounds < 1:
        parser.error("--small must be at least 10 and less than --large, and --rounds at least 1.")
    report = asyncio.run(run(options))
    show(report, options.json)
    return int(
        any(report[f"{n} ({way})"]["ratio"] > MOST_RATIO for n in SEARCHES for way in ("client", "page"))
    )


if __name__ == "__main__":
    sys.exit(main())
