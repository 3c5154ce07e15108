"""Checking stored ledgers against the guarantees."""

from typing import Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import one_line, print_json, say

commands = typer.Typer()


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
        count = f"{len(report.faults)}{' or more' * report.truncated}"
        say(f"Runs: {report.runs}. Entries: {report.entries}. Faults: {count}.")
    if report.faults:
        raise typer.Exit(1)
