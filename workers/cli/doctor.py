"""`perdure doctor`: checks the set-up, and changes nothing."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from perdure.errors import PerdureError, SetupError
from perdure.messages.models import VARIABLES
from perdure.workers.cli.arguments import AsJson, TaskQueue
from perdure.workers.cli.running import load_settings
from perdure.workers.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from perdure.settings import Settings
    from perdure.store import Database
    from perdure.vmhost import Finding

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: AsJson = False,
    task_queue: TaskQueue = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
) -> None:
    """Check the set-up. Exits 1 if something is wrong."""
    import asyncio

    findings = asyncio.run(_run_checks(load_settings(task_queue)))
    if as_json:
        print_json(findings)
    else:
        rows = [(each.name, _mark(each), f"{each.detail} {each.fix}") for each in findings]
        print_table(("check", "result", "detail"), rows, empty="")
    raise typer.Exit(0 if all(each.ok and not (strict and each.fix) for each in findings) else 1)


def _mark(finding: Finding) -> Text:
    if not finding.ok:
        return Text("FAILED", "red")
    return Text("warning", "yellow") if finding.fix else Text("ok", "green")


async def _run_checks(settings: Settings) -> list[Finding]:
    import asyncio

    from perdure import vmhost
    from perdure.vmhost.doctor import check

    async def finding(name: str, probe: Awaitable[str | tuple[str, str]]) -> Finding:
        """A probe returns what it has found, with a fix if that is a warning."""
        try:
            found = await probe
        except PerdureError as error:
            return vmhost.Finding(name, False, str(error))
        return vmhost.Finding(name, True, *((found,) if isinstance(found, str) else found))

    temporal = await finding("Temporal", _temporal(settings))
    probes = {
        "PostgreSQL": _database(settings),
        "Agent workers": _workers(settings, "worker", settings.task_queue, "perdure worker APP"),
        "VM workers": _workers(settings, "vmhost", settings.vm_task_queue, "perdure vmhost"),
        "Master key": _master_key(settings),
        "Model": _model(settings),
    }
    findings = await asyncio.gather(*(finding(name, probe) for name, probe in probes.items()))
    driver = os.environ.get("PERDURE_VM_DRIVER") or "auto"
    folder = Path(os.path.expanduser(os.environ.get("PERDURE_VM_FOLDER") or settings.home / "vmhost"))
    return [temporal, *findings, *check(settings.cache / "vm", driver, folder)]


@asynccontextmanager
async def _connected(settings: Settings) -> AsyncIterator[Database]:
    from perdure.store import Database
    from perdure.store.schema import check_schema

    database = await Database.of(settings)
    try:
        await check_schema(database)
        yield database
    finally:
        await database.close()


async def _database(settings: Settings) -> str | tuple[str, str]:
    from perdure.store.database import Database, address
    from perdure.store.schema import check_role

    async with _connected(settings) as database:
        await check_role(database)
    found = f"{address(database.url)}, migrated, as a role that owns no table"
    if not database.is_pooled:
        return found
    direct = await Database.connect(database.direct_url)
    await direct.close()
    if direct.is_pooled:
        why = "Without a direct address, streams, webhooks and looks into VMs are slower."
        return f"{found}, through a pooler.", f"{why} Set PERDURE_DATABASE_DIRECT_URL."
    return f"{found}, through a pooler; it listens at {address(direct.url)}"


async def _temporal(settings: Settings) -> str:
    from perdure.client.temporal import connect_temporal, reaching

    # Whatever is on Temporal's usual port would be someone else's.
    if not (settings.database_url or settings.temporal_address):
        raise SetupError(
            f"No stack is set up in {settings.home}. Run `perdure dev APP`, or set PERDURE_DATABASE_URL and "
            "TEMPORAL_ADDRESS."
        )
    client = await connect_temporal(settings)
    async with reaching(client):
        await client.count_workflows("WorkflowId = 'none'")
    converter = f", converter {settings.data_converter}" if settings.data_converter else ""
    return f"{client.service_client.config.target_host}, namespace {client.namespace}{converter}"


async def _workers(settings: Settings, kind: str, queue: str, command: str) -> str | tuple[str, str]:
    from perdure.store import processes

    try:
        async with _connected(settings) as database:
            alive = await processes.alive(database)
    except PerdureError:
        return "It is not known whether any is up.", "See to PostgreSQL first."
    up = [each for each in alive if (each.kind, each.task_queue) == (kind, queue)]
    # Not a failure: this command is often run just before the first worker is.
    return f"{len(up)} up on {queue}" if up else (f"None is up on {queue}.", f"`{command}` starts one.")


async def _master_key(settings: Settings) -> str:
    from perdure.store import keys

    master, current = keys.master_key(settings.master_key), None
    # What is wrong with the database is another check's to say.
    with suppress(PerdureError):
        async with _connected(settings) as database, database.session("") as connection:
            current = await keys.current_id(connection)
    if current:
        master.with_id(current)
    return f"set, with the id {' and then '.join(master.ids)}"


async def _model(settings: Settings) -> str:
    if not settings.model:
        return "no default: set PERDURE_MODEL, or give each agent a model"
    key, address = VARIABLES[settings.model_api]
    # Bedrock can also sign with the machine's AWS credentials.
    if not (os.environ.get(address) or os.environ.get(key) or settings.model_api == "bedrock"):
        raise SetupError(f"PERDURE_MODEL is set, but neither {key} nor {address} is.")
    return f"{settings.model} (not called)"
