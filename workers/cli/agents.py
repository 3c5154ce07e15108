"""Commands that show and rebuild an agent's context, and that list, add and lift its constraints."""

from typing import Annotated, Literal

import typer

from perdure.workers.cli.arguments import DEFAULT_TENANT, MAX_NUMBER, AsJson, By, Reason, RunId, Tenant
from perdure.workers.cli.running import with_client
from perdure.workers.cli.terminal import as_text, print_fields, print_json, print_table, say

commands = typer.Typer()

_AGENT = "An agent's name, or a task's path such as draft[3]."


@commands.command()
def context(
    run_id: RunId,
    agent: Annotated[str, typer.Argument(help=_AGENT)],
    turn: Annotated[int | None, typer.Option(help="From 0.  [default: the latest]")] = None,
    at: Annotated[
        int | None,
        typer.Option(
            metavar="SEQ", min=0, max=MAX_NUMBER, help="As it was before this entry was rolled back."
        ),
    ] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Show what an agent's model was sent."""
    prompt = with_client(lambda client: client.run(run_id).context(agent, turn, at=at), tenant)
    if as_json:
        print_json(prompt)
        return
    print_fields(
        {
            "Agent": prompt.step,
            "Turn": f"{prompt.turn} (0 to {prompt.turns - 1})",
            "Rolled back": prompt.undone or None,
            "Model": f"{prompt.request.get('model')} ({prompt.api})",
            "Tokens": prompt.tokens,
            "Tools": ", ".join(tool["function"]["name"] for tool in prompt.request.get("tools", ())) or None,
            "Rebuilt": prompt.rebuilt,
            "Compressed": prompt.compressed or None,
        }
    )
    for message in prompt.request["messages"]:
        say((f"\n--- {message['role']} ---", "bold"))
        if message.get("content"):
            say(as_text(message["content"]))
        for call in message.get("tool_calls", ()):
            say(f"{call['function']['name']}({call['function']['arguments']})")
    if prompt.reply is not None:
        say(("\n--- the reply ---\n", "bold"), as_text(prompt.reply, indent=2))


@commands.command()
def rebuild(
    run_id: RunId,
    agent: Annotated[str | None, typer.Argument(help=f"{_AGENT} By default, all.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Have contexts rebuilt before their next turn."""
    with_client(lambda client: client.run(run_id).rebuild(agent), tenant)
    say(f"The context of {agent or 'each agent'} will be rebuilt before its next turn.")


@commands.command()
def constraints(run_id: RunId, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    """List a run's constraints and agents' decisions."""
    found = with_client(lambda client: client.run(run_id).constraints(), tenant)
    if as_json:
        print_json(found)
        return
    rows = [(c.id, c.kind, c.status, c.target or c.scope, c.by or c.source, c.text) for c in found]
    print_table(("id", "kind", "status", "for", "from", "text"), rows, empty="No constraints.")


@commands.command()
def constrain(
    run_id: RunId,
    text: Annotated[str, typer.Argument(help="The rule, in words.")],
    agent: Annotated[str | None, typer.Option(help=f"{_AGENT} By default, all.")] = None,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Add a constraint to a run."""
    added = with_client(lambda client: client.run(run_id).constrain(text, agent=agent, by=by), tenant)
    if as_json:
        print_json(added)
    else:
        say(f"Added the constraint {added.id}.")


@commands.command()
def waive(
    run_id: RunId,
    constraint: Annotated[str, typer.Argument(help="Its id, from `perdure constraints`.")],
    satisfied: Annotated[bool, typer.Option("--satisfied", help="Record it as met, not as waived.")] = False,
    reason: Reason = "",
    by: By = None,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Lift a constraint. For a failed check, use `approve`."""
    status: Literal["waived", "satisfied"] = "satisfied" if satisfied else "waived"
    with_client(
        lambda client: client.run(run_id).waive(constraint, status=status, reason=reason, by=by), tenant
    )
    say(f"The constraint {constraint} is {status}.")
