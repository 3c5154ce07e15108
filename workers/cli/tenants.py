"""`perdure tenant`: limits, secrets, and the erasure of a whole tenant."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from perdure.errors import InvalidInput, NotFound
from perdure.workers.cli import erasure
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import print_fields, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client import Client

commands = typer.Typer()
group = typer.Typer(help="Set tenants' limits and secrets, and erase tenants.", no_args_is_help=True)
commands.add_typer(group, name="tenant")

Name = Annotated[str, typer.Argument(metavar="TENANT")]
SecretName = Annotated[str, typer.Argument(metavar="NAME", help="The secret's name.")]
_MOST_SECRET_BYTES = 2**20


def _quota(help: str) -> Any:
    return typer.Option(metavar="N|none", help=help)


@group.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants. One exists from its first run, limit or secret."""
    found = with_client(lambda client: every_page(client.tenants, "name"), DEFAULT_TENANT)
    if as_json:
        print_json(found)
    else:
        rows = [(each.name, each.created_at, each.erased_at) for each in found]
        print_table(("tenant", "created", "erased"), rows, empty="There are no tenants yet.")


@group.command()
def show(tenant: Name, as_json: AsJson = False) -> None:
    """Show a tenant's limits, what it uses of them, and the names of its secrets."""
    _print(with_client(_describe, tenant), as_json)


@group.command("set")
def set_limits(
    tenant: Name,
    open_runs: Annotated[str | None, _quota("Unfinished runs. A start past this is refused.")] = None,
    active_runs: Annotated[str | None, _quota("Runs at work. A start past this is queued.")] = None,
    tokens_per_day: Annotated[str | None, _quota("Model tokens in a UTC day.")] = None,
    cost_per_day: Annotated[
        str | None, typer.Option(metavar="DOLLARS|none", help="The cost of model calls in a UTC day.")
    ] = None,
    requests_per_minute: Annotated[str | None, _quota("Model requests.")] = None,
    vms: Annotated[str | None, _quota("VMs running at once.")] = None,
    keep_days: Annotated[str | None, _quota("Days to keep an ended run, unless its pipeline says.")] = None,
    allow_tools: Annotated[
        str | None, typer.Option(metavar="A,B*", help="The only tools allowed. '*' for all, '' for none.")
    ] = None,
    deny_tools: Annotated[
        str | None, typer.Option(metavar="A,B*", help="Tools refused even if allowed. '' for none.")
    ] = None,
    own_model_key: Annotated[
        bool | None, typer.Option("--own-model-key/--shared-model-key", help="Refuse it the workers' key.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change the limits that are given, and leave the others."""
    quotas = {
        "open_runs": open_runs,
        "active_runs": active_runs,
        "tokens_per_day": tokens_per_day,
        "requests_per_minute": requests_per_minute,
        "vms": vms,
        "keep_days": keep_days,
    }
    changes: dict[str, Any] = {name: _count(name, text) for name, text in quotas.items() if text is not None}
    if cost_per_day is not None:
        changes["cost_per_day"] = None if cost_per_day.lower() == "none" else cost_per_day
    if allow_tools is not None:
        changes["allow_tools"] = None if allow_tools == "*" else allow_tools.replace(",", " ").split()
    if deny_tools is not None:
        changes["deny_tools"] = deny_tools.replace(",", " ").split()
    if own_model_key is not None:
        changes["own_model_key"] = own_model_key

    async def work(client: Client) -> dict[str, Any]:
        await client.set_limits(**changes)
        return await _describe(client)

    _print(with_client(work, tenant), as_json)


@group.command()
def set_secret(tenant: Name, name: SecretName) -> None:
    """Store a credential, encrypted. It is read from standard input, and so stays out of shell history."""
    value = read_secret("Value")
    with_client(lambda client: client.set_secret(name, value), tenant)
    say(f"The tenant {tenant} has the secret {name}.")


@group.command()
def revoke_secret(tenant: Name, name: SecretName) -> None:
    """Delete a credential. No call that starts afterwards gets it."""
    with_client(lambda client: client.revoke_secret(name), tenant)
    say(f"The secret {name} of the tenant {tenant} is revoked.")


@group.command()
def confirm(tenant: Name) -> None:
    """After restoring the database: say that the tenant's secrets, consents and tool policy are right."""
    with_client(lambda client: client.confirm_grants(), tenant)
    say(f"The calls of the tenant {tenant} go on.")


@group.command()
def erase(
    tenant: Name,
    again: Annotated[
        str | None,
        typer.Option("--confirm", metavar="TENANT", help="Its name again, instead of being asked."),
    ] = None,
    timeout: erasure.Timeout = 300,
    as_json: AsJson = False,
) -> None:
    """Erase a whole tenant for good: every run, memory, VM, history and secret."""
    if again is None and not sys.stdin.isatty():
        raise InvalidInput("This erases the whole tenant. With no terminal to ask at, add --confirm TENANT.")
    typed = again or typer.prompt(
        f"This erases ALL of the tenant {tenant!r}, for good. Type its name", err=True
    )
    erasure.report(
        with_client(lambda client: client.erase_tenant(confirm=typed, wait=timeout), tenant), as_json
    )


@group.command()
def reopen(tenant: Name) -> None:
    """Let an erased tenant's name be used again. It has no limits and no secrets."""
    with_client(lambda client: client.reopen_tenant(), tenant)
    say(f"The tenant {tenant} takes runs again.")


def read_secret(prompt: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(prompt, hide_input=True, err=True))
    try:
        text = sys.stdin.buffer.read(_MOST_SECRET_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(
            "Standard input is not UTF-8 text. Save it as UTF-8, or encode it in base64."
        ) from None
    return text.rstrip("\r\n")


def _count(name: str, text: str) -> int | None:
    try:
        return None if text.lower() == "none" else int(text)
    except ValueError:
        raise InvalidInput(
            f"--{name.replace('_', '-')} takes a whole number or `none`, not {text[:50]!r}."
        ) from None


async def _describe(client: Client) -> dict[str, Any]:
    known = await every_page(client.tenants, "name")
    tenant = next((each for each in known if each.name == client.tenant), None)
    if tenant is None:
        raise NotFound(f"There is no tenant {client.tenant!r}. `perdure tenant list` lists them.")
    return tenant.model_dump() | {
        "limits": (await client.limits()).model_dump(),
        "usage": (await client.usage()).model_dump(),
        "secrets": await client.secrets(),
    }


def _print(described: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(described)
        return
    limits, usage = described["limits"], described["usage"]

    def quota(name: str, used: int | None) -> str:
        limit = "no limit" if limits[name] is None else f"at most {limits[name]}"
        return limit if used is None else f"{used} ({limit})"

    print_fields(
        {
            "tenant": described["name"],
            "erased": described["erased_at"],
            "open runs": quota("open_runs", usage["open_runs"]),
            "active runs": quota("active_runs", usage["active_runs"]),
            "queued runs": usage["queued_runs"] or None,
            "tokens today": quota("tokens_per_day", usage["tokens_today"]),
            "dollars today": quota("cost_per_day", usage["cost_today"]),
            "requests a minute": quota("requests_per_minute", None),
            "running VMs": quota("vms", usage["vms"]),
            "ended runs are kept": f"{limits['keep_days']} days" if limits["keep_days"] else "for ever",
            "allowed tools": "all"
            if limits["allow_tools"] is None
            else ", ".join(limits["allow_tools"]) or "none",
            "denied tools": ", ".join(limits["deny_tools"]) or "none",
            "model key": "its own only" if limits["own_model_key"] else "its own, else the workers'",
            "secrets": ", ".join(described["secrets"]) or "none",
        }
    )
