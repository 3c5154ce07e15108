"""For auditors: checking stored ledgers against the guarantees, and exporting the record of approvals."""

import sys
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import one_line, print_json, say

if TYPE_CHECKING:
    from perdure.client import Client

commands = typer.Typer()

Day = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A UTC day on which requests were opened.")
]


class FileFormat(StrEnum):
    csv = "csv"
    json = "json"


@commands.command()
def audit(
    run_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="The run's id. By default, all of the tenant's runs.")
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Check ledgers for gaps, repeated or unapproved effects, and lost undos.

    Exits 1, and names each entry at fault, if a guarantee is broken.
    """
    report = with_client(lambda client: client.audit(run_id), tenant)
    if as_json:
        print_json(report)
    else:
        for fault in report.faults:
            say(f"{one_line(fault.run)}, entry {fault.seq} ({fault.rule}): {one_line(fault.message)}")
        for gap in report.unknown:
            say(f"{one_line(gap.run)}, unknown after {one_line(gap.known_until)}: {gap.message}")
        count = f"{len(report.faults)}{' or more' * report.truncated}"
        say(f"Runs: {report.runs}. Entries: {report.entries}. Faults: {count}.")
    if report.faults:
        raise typer.Exit(1)


@commands.command()
def approvals(
    run_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="The run's id. By default, all of the tenant's runs.")
    ] = None,
    pipeline: Annotated[str | None, typer.Option(help="Only runs of this pipeline.")] = None,
    since: Day = None,
    until: Day = None,
    format: Annotated[FileFormat, typer.Option(case_sensitive=False)] = FileFormat.csv,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Export who approved what, when, on what evidence, and which effects followed."""
    from perdure.client import exporting

    async def work(client: "Client") -> None:
        if run_id is not None:
            await client.run(run_id).ledger(limit=1, payloads=False)
        days = {"since": since.date() if since else None, "until": until.date() if until else None}
        records = client.approvals(run=run_id, pipeline=pipeline, **days)
        async for piece in exporting.as_file(
            records, "json" if as_json or format is FileFormat.json else "csv"
        ):
            sys.stdout.buffer.write(piece)

    with_client(work, tenant)
