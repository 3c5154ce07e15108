"""Listing VMs, and looking into them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal
from typer.core import TyperGroup

from perdure.errors import InvalidInput
from perdure.workers.cli.arguments import DEFAULT_TENANT, MAX_NUMBER, AsJson, RunId, Tenant
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import note, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from perdure.client import Client, Vm, VmDiff

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}

SandboxName = Annotated[str | None, typer.Option(metavar="NAME", help="Which VM, if the run has several.")]
At = Annotated[
    int | None,
    typer.Option(metavar="SEQ", min=1, max=MAX_NUMBER, help="The checkpoint.  [default: the latest]"),
]


class _ListByDefault(TyperGroup):
    """Reads `vm ID` as `vm list ID`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["list", *args])


commands = typer.Typer()
group = typer.Typer(cls=_ListByDefault, help="List VMs, or look into one.")
commands.add_typer(group, name="vm")


@group.callback(invoke_without_command=True)
def vm(context: typer.Context, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT) -> None:
    if context.invoked_subcommand is None:
        list_vms(None, as_json, tenant)
    else:
        # Options before the command's name count as the command's own.
        context.default_map = {context.invoked_subcommand: {"as_json": as_json, "tenant": tenant}}


@group.command("list")
def list_vms(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run's.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """List VMs, with their tier and what they use."""

    async def work(client: Client) -> list[Vm]:
        if run_id is not None:
            await client.run(run_id).ledger(limit=1, payloads=False)
        return [each for each in await every_page(client.vms, "id") if run_id in (None, each.run)]

    machines = with_client(work, tenant)
    if as_json:
        print_json(machines)
        return
    rows = [
        (
            m.run,
            m.sandbox,
            m.tier,
            m.host,
            decimal(m.local_bytes),
            decimal(m.stored_bytes),
            f"{m.running_seconds:.0f} s",
            f"{m.stored_byte_hours / 1e6:,.1f} MB-hours",
        )
        for m in machines
    ]
    columns = ("run", "sandbox", "tier", "host", "on host", "in store", "has run", "has stored")
    print_table(columns, rows, empty="No VMs.")


@group.command()
def checkpoints(
    run_id: RunId, sandbox: SandboxName = None, as_json: AsJson = False, tenant: Tenant = DEFAULT_TENANT
) -> None:
    """List the checkpoints of a run's VMs."""
    found = with_client(lambda client: client.run(run_id).vm(sandbox).checkpoints(), tenant)
    if as_json:
        print_json(found)
        return
    rows = [(c.seq, c.at, c.sandbox, (c.workspace or "")[:12], one_line(c.after, 80)) for c in found]
    print_table(("seq", "at", "sandbox", "workspace", "after"), rows, empty="None yet.")


@group.command()
def shell(
    run_id: RunId,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND]", help="A line of shell, or a program and its arguments."),
    ] = None,
    at: At = None,
    sandbox: SandboxName = None,
    live: Annotated[
        bool, typer.Option("--live", help="Keep the changes in the run's parked VM. This voids approvals.")
    ] = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Don't escape output that is redirected.")] = False,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Open a shell in a throwaway clone of a run's VM, and exit with its exit code."""
    from perdure.workers.cli import vm_shell

    line = command[0] if command and len(command) == 1 else command or ""
    if tty and (as_json or not vm_shell.at_terminal()):
        raise InvalidInput("--tty needs a terminal for input and output, and can't go with --json.")
    if as_json:
        attach = vm_shell.as_json
    elif tty or (not command and vm_shell.at_terminal()):
        attach = vm_shell.on_terminal
    else:
        attach = vm_shell.raw if raw else vm_shell.escaped
    raise typer.Exit(
        with_client(lambda client: attach(client.run(run_id).vm(sandbox), line, at, live), tenant)
    )


@group.command()
def diff(
    run_id: RunId,
    start: Annotated[
        int | None,
        typer.Option(
            "--from", metavar="SEQ", min=0, max=MAX_NUMBER, help="0 is the start.  [default: the one before]"
        ),
    ] = None,
    end: Annotated[
        int | None, typer.Option("--to", metavar="SEQ", min=1, max=MAX_NUMBER, help="[default: the latest]")
    ] = None,
    path: Annotated[str, typer.Option(help="The folder or file to compare.")] = "/workspace",
    sandbox: SandboxName = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Show the files that differ between two checkpoints of a run's VM."""
    found = with_client(lambda client: client.run(run_id).vm(sandbox).diff(start, end, path=path), tenant)
    if as_json:
        print_json(found)
    else:
        _print_diff(found)


def _print_diff(found: VmDiff) -> None:
    start = f"checkpoint {found.start}" if found.start else "the start"
    say((f"{found.path} in the VM {found.sandbox}, from {start} to checkpoint {found.end}", "dim"))
    print_table(
        ("change", "path", ""), [(f.change, f.path, f.note) for f in found.files], empty="No changes."
    )
    for file in found.files:
        if file.diff:
            lines = file.diff.removesuffix("\n").split("\n")
            say(*((f"\n{line}", _LINE_STYLES.get(line[:1], "")) for line in lines))


@group.command()
def cp(
    run_id: RunId,
    path: Annotated[str, typer.Argument(help="A file or folder in the VM. Relative to /workspace.")],
    destination: Annotated[Path, typer.Argument(help="A new path, or a folder to copy it into.")] = Path(),
    at: At = None,
    sandbox: SandboxName = None,
    max_mib: Annotated[int, typer.Option(min=1, help="Refuse a larger copy.")] = 1024,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Copy a file or folder out of a run's VM. It overwrites nothing."""
    copied = with_client(
        lambda client: (
            client.run(run_id).vm(sandbox).copy(path, destination, at=at, max_bytes=max_mib * 2**20)
        ),
        tenant,
    )
    if as_json:
        print_json(copied)
        return
    for name, why in copied.skipped.items():
        note(f"Left out {name}: {why}.")
    files = "1 file" if copied.files == 1 else f"{copied.files} files"
    say(f"Copied {files} ({decimal(copied.bytes)}) to {copied.destination}.")


@group.command("open")
def open_port(
    run_id: RunId,
    port: Annotated[
        int, typer.Argument(min=1, max=65535, help="The port that a server in the VM listens on.")
    ],
    local_port: Annotated[int, typer.Option(min=0, max=65535, help="The port here. 0 is any free one.")] = 0,
    at: At = None,
    sandbox: SandboxName = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Reach a server in a throwaway clone of a run's VM from 127.0.0.1, until you press Ctrl-C."""
    from perdure.workers.cli.vm_shell import interrupted_by_signals

    async def work(client: Client) -> None:
        with interrupted_by_signals():
            async with client.run(run_id).vm(sandbox).open(port, local_port=local_port, at=at) as opened:
                url = f"http://127.0.0.1:{opened.port}"
                if as_json:
                    print_json({"url": url, "port": opened.port, "checkpoint": opened.checkpoint})
                else:
                    say(f"Ready: {url} leads to the port {port} in the VM. Ctrl-C ends it.")
                await opened.wait()

    with_client(work, tenant)
