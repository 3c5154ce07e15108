"""What a run's VMs wrote to their consoles."""

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, RunId, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import note, print_json, say

commands = typer.Typer()


@commands.command()
def logs(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """Print the guest logs of a run's VMs, up to their last checkpoints."""
    found = with_client(lambda client: client.run(run_id).logs(), tenant)
    if as_json:
        print_json(found)
        return
    if not found:
        note("No VM of this run has written to its console.")
    for sandbox, text in found.items():
        say((f"VM {sandbox}", "bold"))
        say(text.replace("\r\n", "\n"))
