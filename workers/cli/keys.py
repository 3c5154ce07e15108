"""`perdure key rotate`: replaces the master key while everything runs."""

import typer

from perdure.workers.cli.arguments import AsJson
from perdure.workers.cli.running import with_database
from perdure.workers.cli.terminal import print_json, say

commands = typer.Typer()
group = typer.Typer(help="Replace the master key.", no_args_is_help=True)
commands.add_typer(group, name="key")


@group.command()
def rotate(as_json: AsJson = False) -> None:
    """Move every tenant's keys under a new master key.

    First restart every process with PERDURE_MASTER_KEY=NEW,OLD, and set that here too. Afterwards they need
    only NEW. If it is cut short, run it again.
    """
    from perdure.store.keys import master_key
    from perdure.store.tenants import rotation

    done = with_database(
        lambda settings, database: rotation.rotate(database, master_key(settings.master_key))
    )
    if as_json:
        print_json(done)
    else:
        say(f"Tenants moved: {done.moved}. Under the new key already: {done.already}.")
        say(
            f"Only the new key, whose id is {done.key_id}, is needed now. Keep the old one for older backups."
        )
