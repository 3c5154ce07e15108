"""What runs and tenants have spent, and a run's cap."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, By, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client import Client, RunCost, Spending, TenantCost

commands = typer.Typer()

_COLUMNS = ("calls", "sent", "cached", "written", "thinking", "cost")


@commands.command()
def cost(
    run_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A run. By default, the tenant.")
    ] = None,
    calls: Annotated[bool, typer.Option("--calls", help="List each of the run's calls.")] = False,
    max_cost: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="Raise the run's cap to this total.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The tenant's first UTC day.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Its last.  [default: today]")
    ] = None,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Show what a run's model calls have cost, or a tenant's in the last 30 days."""
    if run_id is None and (calls or max_cost is not None):
        raise InvalidInput("--calls and --max-cost are for one run. Give its id.")
    if run_id is not None and (since or until):
        raise InvalidInput("--since and --until are for a tenant. Leave the run's id out.")

    async def of_run(client: Client) -> RunCost:
        run = client.run(run_id or "")
        if max_cost is not None:
            await run.raise_max_cost(max_cost, by=by)
        return await run.cost()

    if run_id is not None:
        spent = with_client(of_run, tenant)
        return print_json(spent) if as_json else _print_run(spent, calls)
    days = {"since": since.date() if since else None, "until": until.date() if until else None}
    summed = with_client(lambda client: client.cost(**days), tenant)
    return print_json(summed) if as_json else _print_tenant(summed)


def _print_run(spent: RunCost, calls: bool) -> None:
    from perdure.definitions.prices import in_dollars

    cap = "" if spent.max_cost is None else f", of at most {in_dollars(spent.max_cost)}"
    say(f"Cost of the run {spent.run}: {spent.total.shown}{cap}")
    _print_sums("agent", spent.agents)
    _print_sums("model", spent.models)
    if calls:
        _print_sums(
            "call",
            {
                f"{c.seq}: {c.step}, turn {c.turn}, {c.model}" + " (estimated)" * c.estimated: c
                for c in spent.calls
            },
        )


def _print_tenant(spent: TenantCost) -> None:
    say(f"Cost of the tenant {spent.tenant} from {spent.since} to {spent.until}: {spent.total.shown}")
    for heading, sums in (("day", spent.days), ("pipeline", spent.pipelines), ("model", spent.models)):
        _print_sums(heading, sums)


def _print_sums(heading: str, sums: Mapping[str, Spending]) -> None:
    if sums:
        print()
        rows = [
            (name, s.calls, s.prompt_tokens, s.cached_tokens, s.completion_tokens, s.thinking_tokens, s.shown)
            for name, s in sums.items()
        ]
        print_table((heading, *_COLUMNS), rows, empty="")
