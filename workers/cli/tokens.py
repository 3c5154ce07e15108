"""`perdure token`: who may use the HTTP API and the console."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant, split_names
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import note, print_json, print_table, say

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Tokens for the HTTP API and the console.")
commands.add_typer(group, name="token")


@group.command("create")
def create_token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Who holds it. Decisions bear this name.")],
    role: Annotated[
        list[str] | None,
        typer.Option(
            help="starter, approver, admin, a role that requests name, or * for all. May be repeated."
            "  [default: viewer]"
        ),
    ] = None,
    days: Annotated[int | None, typer.Option(min=1, max=36500, help="Expire after this many days.")] = None,
    pipeline: Annotated[str | None, typer.Option(help="Reach only this pipeline's runs.")] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Reach only this run.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept, so it can't be shown again."""
    roles, expires = split_names(role) or ["viewer"], timedelta(days=days) if days else None
    made = with_client(
        lambda client: client.create_token(name, roles=roles, expires=expires, pipeline=pipeline, run=run),
        tenant,
    )
    if as_json:
        print_json(made)
        return
    note(f"Made {made.id} for {made.name}, with the roles: {', '.join(roles)}. It won't be shown again.")
    print(made.token)


@group.command("list")
def list_tokens(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's tokens."""
    found = with_client(lambda client: client.tokens(), tenant)
    if as_json:
        print_json(found)
        return
    rows = [(t.id, t.name, ", ".join(t.roles), t.pipeline, t.run, t.created_at, t.expires_at) for t in found]
    print_table(("id", "name", "roles", "pipeline", "run", "created", "expires"), rows, empty="No tokens.")


@group.command("revoke")
def revoke_token(
    id: Annotated[str, typer.Argument(metavar="ID", help="From `perdure token list`.")],
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """End a token, and its console sessions, at once."""
    with_client(lambda client: client.revoke_token(id), tenant)
    say(f"Revoked {id}.")
