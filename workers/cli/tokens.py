"""`perdure token`: who may use the HTTP API and the console."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, Tenant
from perdure.workers.cli.running import with_database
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
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept, so it can't be shown again."""
    from perdure.store.api import tokens

    roles = [each.strip() for given in role or ["viewer"] for each in given.split(",")]
    lifetime = timedelta(days=days) if days else None
    made, text = with_database(tenant, lambda db: tokens.issue(db, tenant, name, roles, lifetime))
    if as_json:
        print_json(vars(made) | {"token": text})
        return
    note(f"Made {made.id} for {made.name}, with the roles: {', '.join(roles)}. It won't be shown again.")
    print(text)


@group.command("list")
def list_tokens(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """List a tenant's tokens."""
    from perdure.store.api import tokens

    found = with_database(tenant, lambda database: tokens.of_tenant(database, tenant))
    if as_json:
        print_json(found)
        return
    rows = [(each.id, each.name, ", ".join(each.roles), each.created_at, each.expires_at) for each in found]
    print_table(("id", "name", "roles", "created", "expires"), rows, empty="No tokens.")


@group.command("revoke")
def revoke_token(
    id: Annotated[str, typer.Argument(metavar="ID", help="From `perdure token list`.")],
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """End a token, and its console sessions, at once."""
    from perdure.store.api import tokens

    with_database(tenant, lambda database: tokens.revoke(database, tenant, id))
    say(f"Revoked {id}.")
