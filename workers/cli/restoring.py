"""`perdure reconcile`: the step between restoring a backup and starting the workers."""

from datetime import datetime
from typing import Annotated

import typer

from perdure.workers.cli.arguments import AsJson
from perdure.workers.cli.running import with_database
from perdure.workers.cli.terminal import as_text, print_json, print_table, say

commands = typer.Typer()

KnownUntil = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%dT%H:%M:%S%z"],
        metavar="TIME",
        help="The time of the backup, as 2026-03-01T04:00:00Z. By default, the database's last sign of life.",
    ),
]


@commands.command()
def reconcile(known_until: KnownUntil = None, as_json: AsJson = False) -> None:
    """After a restore, compare the database with Temporal and the snapshot store, for all tenants.

    Runs that may have gone on since the backup make no effect until a person has looked. Run it before any
    worker starts.
    """
    from perdure.store.restores import WHY
    from perdure.workers import reconciling

    done = with_database(lambda settings, database: reconciling.reconcile(settings, database, known_until))
    if as_json:
        print_json(done)
        return
    say(f"The database knows of nothing after {as_text(done.known_until) or 'its creation'}.")
    rows = [(gap.tenant, gap.run_id, WHY[gap.kind]) for gap in done.gaps]
    print_table(("tenant", "run", "unknown"), rows, empty="Temporal and the snapshot store agree with it.")
