"""Kill and freeze every process while runs make real calls, and are cancelled, rolled back and forked.

An outside service counts those calls. Exits 1 if one was made twice, lost or unapproved, a refund was lost,
a run stood still for over 60 s, or a ledger fails its audit.
The seed fixes the faults, their order and their spacing; which call each one meets is up to the machine.
"""

import argparse
import asyncio
import json
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from temporalio.runtime import Runtime, TelemetryConfig

from tests.chaos import wire
from tests.chaos.campaign import campaign


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=2000, help="default: 2000")
    parser.add_argument(
        "--repairs", type=int, help="at least this many cancels, rollbacks and forks; default: 1 for 4 faults"
    )
    parser.add_argument(
        "--only", choices=["agent", "vm"], help="strike only agent workers, or VM workers and VMMs"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--keep", action="store_true", help="keep the logs even if nothing fails")
    for name, variable in (("deduplication", wire.REPEAT_CALLS), ("refunds", wire.DROP_REFUNDS)):
        parser.add_argument(
            f"--break-{name}",
            dest="broken",
            action="append_const",
            const=variable,
            default=[],
            help=f"break {name}, to show that the judge notices",
        )
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    repairs = options.faults // 4 if options.repairs is None else options.repairs
    if repairs < 0:
        parser.error("--repairs must be at least 0")

    # Each kill of PostgreSQL would fill the terminal with the tracebacks of our own pool.
    logging.getLogger("asyncpg.pool").setLevel(logging.CRITICAL)
    # Temporal's client warns of each retry on standard output, where the report goes.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
    home = Path(tempfile.mkdtemp(prefix="perdure-chaos-"))
    print(f"Logs are in {home}/dev/logs, and are kept if anything fails.", file=sys.stderr)
    report = asyncio.run(campaign(home, options.seed, options.faults, repairs, options.only, options.broken))
    failed = any(report["failures"].values())
    if failed or options.keep:
        report["kept_in"] = str(home)
    else:
        shutil.rmtree(home)
    print(json.dumps(report, indent=2) if options.json else _in_words(report))
    return int(failed)


def _in_words(report):
    lines = []
    for name, value in report.items():
        title = name.replace("_", " ").capitalize()
        if name == "failures":
            lines.append(f"{title}:")
            for kind, found in value.items():
                lines += [f"  {len(found):5} {kind}", *(f"          {text}" for text in found)]
        elif isinstance(value, dict):
            lines += [f"{title}:", *(f"  {count:5} {thing}" for thing, count in value.items())]
        else:
            lines.append(f"{title}: {value}")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
