"""`perdure doctor`: checks the set-up, and changes nothing."""

from __future__ import annotations

import os
from collections.abc import Awaitable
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

    async def finding(name: str, probe: Awaitable[str]) -> Finding:
        try:
            return vmhost.Finding(name, True, await probe)
        except PerdureError as error:
            return vmhost.Finding(name, False, str(error))

    probes = {
        "PostgreSQL": _database(settings),
        "Agent workers": _workers(settings, settings.task_queue, "perdure worker APP"),
        "VM workers": _workers(settings, settings.vm_task_queue, "perdure vmhost"),
        "Master key": _master_key(settings),
        "Model": _model(settings),
    }
    temporal = await finding("Temporal", _temporal(settings))
    findings = await asyncio.gather(*(finding(name, probe) for name, probe in probes.items()))
    driver = os.environ.get("PERDURE_VM_DRIVER") or "auto"
    folder = Path(os.path.expanduser(os.environ.get("PERDURE_VM_FOLDER") or settings.home / "vmhost"))
    return [temporal, *findings, *check(settings.cache / "vm", driver, folder)]


async def _database(settings: Settings) -> str:
    from perdure.store.database import Database, address
    from perdure.store.schema import check_role, check_schema

    database = await Database.connect(settings.require_database_url())
    try:
        await check_schema(database)
        await check_role(database)
    finally:
        await database.close()
    return f"{address(database.url)}, migrated, as a role that owns no table"


async def _temporal(settings: Settings) -> str:
    from perdure.client.temporal import connect_temporal, reaching

    client = await connect_temporal(settings)
    async with reaching(client):
        await client.count_workflows("WorkflowId = 'none'")
    converter = f", converter {settings.data_converter}" if settings.data_converter else ""
    return f"{client.service_client.config.target_host}, namespace {client.namespace}{converter}"


async def _workers(settings: Settings, queue: str, command: str) -> str:
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue as Queue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

    from perdure.client.temporal import connect_temporal, reaching

    client = await connect_temporal(settings)
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=Queue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    async with reaching(client):
        pollers = (await client.workflow_service.describe_task_queue(request)).pollers
    # Not a failure: this command is often run just before the first worker is.
    return f"{len(pollers)} seen lately on {queue}" if pollers else f"none on {queue}; `{command}` starts one"


async def _master_key(settings: Settings) -> str:
    from perdure.store.keys import master_key

    master_key(settings.master_key)
    return "set"


async def _model(settings: Settings) -> str:
    if not settings.model:
        return "no default: set PERDURE_MODEL, or give each agent a model"
    key, address = VARIABLES[settings.model_api]
    # Bedrock can also sign with the machine's AWS credentials.
    if not (os.environ.get(address) or os.environ.get(key) or settings.model_api == "bedrock"):
        raise SetupError(f"PERDURE_MODEL is set, but neither {key} nor {address} is.")
    return f"{settings.model} (not called)"
