"""Does `perdure audit` take linear time and flat memory from 100,000 to 1,000,000 entries?

python -m benchmarks.audit [--small 100000] [--large 1000000] [--json]

Each size is audited twice: as one run, and as runs of about 1,000 entries. Every call in them is approved,
made, and undone after a cancellation. None is rolled back, and none has a conflict. The command runs as a
process of its own. The time of an audit with nothing to read is taken off, and memory is the process's peak.
"""

import argparse
import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.rig import new_stack, show
from perdure.store import Database
from perdure.store.ledger import effects, kinds, runs
from perdure.store.ledger.entries import RUN, NewEntry

ENTRIES_OF_A_CALL = 9
ENTRIES_OF_A_SHORT_RUN = 1000
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 1.3, 1.1


def approved_call(number: int, intent: int) -> list[NewEntry]:
    """`intent` is the number that the call's intent will get."""
    position, request = f"buyer:{number}:0", kinds.new_request_id()
    call = kinds.Intent(tool="pay", effect="once", gated=True, key=request)
    return [
        NewEntry(kinds.Request(request=request, kind="approval", tool="pay"), position),
        NewEntry(kinds.Decision(request=request, status="approved", signal=request), position),
        NewEntry(kinds.Used(request=request), position),
        NewEntry(call, position, {"cents": 1}, "buyer", topic="effect"),
        NewEntry(kinds.Completion(intent=intent, attempt=intent, outcome="ok"), position, "paid"),
    ]


def paid_debt(effect: int, intent: int) -> list[NewEntry]:
    debt, undo = effects.debt_position(effect), effects.undo_position(effect)
    return [
        NewEntry(kinds.Owed(effect=effect), debt),
        NewEntry(kinds.Intent(tool="undo pay", effect="once", key=f"undo-{effect}"), undo, topic="effect"),
        NewEntry(kinds.Completion(intent=intent, attempt=intent, outcome="ok"), undo),
        NewEntry(kinds.Settled(effect=effect, how="paid"), debt),
    ]


def refunded_run(calls: int) -> Iterator[NewEntry]:
    """All but the first entry, which is `created`."""
    intents = range(5, 5 + 5 * calls, 5)
    for number, intent in enumerate(intents):
        yield from approved_call(number, intent)
    yield NewEntry(kinds.Cancel(undo=True, debts=True), RUN)
    for number, effect in enumerate(intents):
        yield from paid_debt(effect, 5 * calls + 4 + 4 * number)
    yield NewEntry(kinds.Ended(status="cancelled"), RUN)


async def load(database: Database, tenant: str, entries: int, in_each_run: int) -> None:
    for number in range(entries // in_each_run):
        run = await runs.create(database, tenant, f"run-{number}", "buy", "none", None)
        new_entries = refunded_run(in_each_run // ENTRIES_OF_A_CALL)
        while batch := list(itertools.islice(new_entries, 200)):
            await run.ledger(database).append(batch)


def audit(tenant: str) -> dict[str, Any]:
    command = [str(Path(sys.executable).with_name("perdure")), "audit", "--tenant", tenant, "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        report = json.loads(process.stdout.read())
        peak_kib = os.wait4(process.pid, 0)[2].ru_maxrss
    if report["faults"]:
        sys.exit(f"The benchmark's own ledger fails its audit: {report['faults'][0]}")
    return {"entries": report["entries"], "seconds": time.perf_counter() - began, "mib": peak_kib / 1024}


async def run(options: argparse.Namespace) -> dict[str, Any]:
    report: dict[str, Any] = {}
    async with new_stack([]) as harness:
        database = await Database.connect(harness.env["PERDURE_DATABASE_URL"])
        start_up = min(audit("empty")["seconds"] for _ in range(3))
        for shape in ("one_run", "many_runs"):
            each, peaks = [], []
            for size in (options.small, options.large):
                name = f"{shape}_{size}"
                await load(database, name, size, size if shape == "one_run" else ENTRIES_OF_A_SHORT_RUN)
                found = audit(name)
                seconds = found["seconds"] - start_up
                report[name] = f"{found['entries']} entries, {seconds:.1f} s, {found['mib']:.1f} MiB"
                each.append(seconds / found["entries"])
                peaks.append(found["mib"])
            report[f"{shape}_time_for_each_entry_ratio"] = round(each[1] / each[0], 2)
            report[f"{shape}_memory_ratio"] = round(peaks[1] / peaks[0], 2)
        await database.close()
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", type=int, default=100_000)
    parser.add_argument("--large", type=int, default=1_000_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.small, options.large) < ENTRIES_OF_A_SHORT_RUN:
        parser.error(f"Each size must be at least {ENTRIES_OF_A_SHORT_RUN}.")
    report = asyncio.run(run(options))
    show(report, options.json)
    limits = {"time_for_each_entry_ratio": MOST_TIME_RATIO, "memory_ratio": MOST_MEMORY_RATIO}
    shapes = ("one_run", "many_runs")
    return int(any(report[f"{shape}_{name}"] > most for shape in shapes for name, most in limits.items()))


if __name__ == "__main__":
    sys.exit(main())
