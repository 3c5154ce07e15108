"""Talking to a resident, and listing residents and their tasks."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.errors import InvalidInput
from perdure.workers.cli.arguments import DEFAULT_TENANT, AsJson, By, TaskQueue, Tenant
from perdure.workers.cli.running import every_page, with_client
from perdure.workers.cli.terminal import as_text, note, one_line, print_json, print_table, say, status

if TYPE_CHECKING:
    import asyncio

    from perdure.client import Client
    from perdure.client.memory_records import ResidentTask
    from perdure.client.residents import ResidentHandle

commands = typer.Typer()

_NAME_HELP = "A resident's declared name, or NAME.INSTANCE."
_UNDER_WAY = ("queued", "running", "waiting")
_POLL_SECONDS = 0.2
_QUIET_SECONDS = 10


@commands.command()
def chat(
    name: Annotated[str, typer.Argument(metavar="RESIDENT", help=_NAME_HELP)],
    message: Annotated[str | None, typer.Argument(metavar="MESSAGE", help="Send only this.")] = None,
    id: Annotated[str | None, typer.Option(help="Makes sending MESSAGE again harmless.")] = None,
    by: By = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
    task_queue: TaskQueue = None,
) -> None:
    """Talk to a resident, one message a line. Its reminders appear as they come.

    Exits 0 if every message was answered, else 1.
    """
    if id is not None and message is None:
        raise InvalidInput("--id names one message. Give that MESSAGE too.")

    async def talk(client: Client) -> bool:
        conversation = _Conversation(client, client.resident(name), as_json, by)
        if message is None:
            return await conversation.follow(_typed_lines())
        task = await conversation.resident.send(message, id=id, by=by)
        return (await conversation.wait_and_print(task.number)).status == "completed"

    if not with_client(talk, tenant, task_queue):
        raise typer.Exit(1)


class _Conversation:
    def __init__(self, client: Client, resident: ResidentHandle, as_json: bool, by: str | None) -> None:
        self._by = by
        self.client, self.resident, self._as_json = client, resident, as_json

    async def follow(self, lines: asyncio.Queue[str | None]) -> bool:
        import asyncio

        shown, sent, answered = await self._latest(), 0, True
        if sys.stdin.isatty():
            note(f"Talking to {self.resident.name}. Ctrl-D leaves; it keeps what it knows.")
        while True:
            for task in await self.resident.tasks(after=shown):
                ended = await self.wait_and_print(task.number)
                answered = answered and (task.number != sent or ended.status == "completed")
                shown = task.number
            if shown < sent:
                continue
            try:
                line = await asyncio.wait_for(lines.get(), _POLL_SECONDS * 2)
            except TimeoutError:
                continue
            if line is None:
                return answered
            if line.strip():
                sent = (await self.resident.send(line.strip(), by=self._by)).number

    async def _latest(self) -> int:
        residents = await every_page(self.client.residents, "name")
        found = [each for each in residents if each.name == self.resident.name]
        return found[0].tasks - found[0].unfinished if found else 0

    async def wait_and_print(self, number: int) -> ResidentTask:
        """Print a task's answer, and meanwhile whatever it waits for."""
        import asyncio

        told: set[str] = set()
        polls = 0
        while (task := await self.resident.task(number)).status in _UNDER_WAY:
            polls += 1
            if task.status == "waiting" or polls % (_QUIET_SECONDS / _POLL_SECONDS) == 0:
                for reason in await self._reasons(task):
                    if reason not in told:
                        told.add(reason)
                        note(reason)
            await asyncio.sleep(_POLL_SECONDS)
        await self._print(task)
        return task

    async def _reasons(self, task: ResidentTask) -> list[str]:
        if task.run is None:
            return [f"Task {task.number} is queued: behind another, at a quota, or no worker is running."]
        details = await self.client.run(task.run).show()
        option = "" if self.client.tenant == DEFAULT_TENANT else f" --tenant {self.client.tenant}"
        asked = [
            f"Waiting for a person ({each.kind}, {each.tool or each.step}): perdure inbox {each.id}{option}"
            for each in details.requests
        ]
        return asked + details.waiting_for

    async def _print(self, task: ResidentTask) -> None:
        if self._as_json:
            print_json(task)
        elif task.status != "completed":
            note(f"Task {task.number} is {task.status}. {task.error or ''}")
        elif task.kind != "upkeep":
            cause = "" if task.kind == "message" else f" ({task.name or task.kind})"
            say((f"{self.resident.name}{cause}: ", "bold cyan"), as_text(task.result))
        for record in await self.resident.memory.records(status="disputed", limit=20):
            if record.run == task.run:
                note(f"Set aside, as it contradicts what is held on {record.subject}: {record.id}")


def _typed_lines() -> asyncio.Queue[str | None]:
    """Read in a daemon thread, so that reminders are shown while nobody types. None is the end."""
    import asyncio
    import contextlib
    import threading

    lines: asyncio.Queue[str | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        with contextlib.suppress(RuntimeError), open(0, "rb", buffering=0, closefd=False) as keyboard:
            for line in keyboard:
                loop.call_soon_threadsafe(lines.put_nowait, line.decode("utf-8-sig", "surrogateescape"))
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines


@commands.command()
def residents(
    name: Annotated[str | None, typer.Argument(metavar="RESIDENT", help="List this one's tasks.")] = None,
    as_json: AsJson = False,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """List the residents, or one resident's tasks."""
    if name is None:
        found = with_client(lambda client: every_page(client.residents, "name"), tenant)
        if as_json:
            print_json(found)
            return
        rows = [(each.name, each.tasks, each.unfinished, each.created_at) for each in found]
        print_table(("resident", "tasks", "unfinished", "since"), rows, empty="There is no resident yet.")
        return
    tasks = with_client(lambda client: every_page(client.resident(name).tasks, "number"), tenant)
    if as_json:
        print_json(tasks)
        return
    lines = [
        (t.number, t.kind, status(t.status), t.run, one_line(t.text or t.name, 40), one_line(t.result, 40))
        for t in tasks
    ]
    print_table(("task", "kind", "status", "run", "about", "answer"), lines, empty="It has had no task.")
