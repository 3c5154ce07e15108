"""Runs one piece of user code, under its time limit, and says what came of it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from perdure.activities import extensions, secrets
from perdure.activities.site import Site, blocked
from perdure.definitions import Action, Call, File, Later, Step
from perdure.definitions.actions import by_name
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.definitions.functions import Function, seconds
from perdure.definitions.values import as_json, problems
from perdure.errors import InvalidInput, ToolError
from perdure.store import files, payloads
from perdure.store.entries import Entry


@dataclass(frozen=True)
class Result:
    """
    ok        it returned `value`
    refused   it raised ToolError, so it did not happen
    error     it raised something else, or ran out of time
    later     its result will come as an event, within `value` seconds
    """

    outcome: Literal["ok", "refused", "error", "later"]
    value: Any
    timed_out: bool = False


@dataclass
class _Services:
    site: Site
    secrets: Mapping[str, str]
    progress: Callable[[Any], Awaitable[None]] | None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def secret(self, name: str) -> str | None:
        return self.secrets.get(name)

    async def save_progress(self, value: Any) -> None:
        if self.progress:
            await self.progress(self.redact(as_json(value)))

    async def read_file(self, file: File) -> bytes:
        return await files.load(self.site.ledger, file.sha256)

    async def save_file(self, path: str, data: bytes) -> File:
        if len(data) > MAX_FILE_BYTES:
            raise InvalidInput(f"{path} has {len(data)} bytes, and the limit for a file is {MAX_FILE_BYTES}.")
        if name := secrets.found_in(data, self.secrets):
            raise InvalidInput(f"{path} holds the secret {name}, which may not be stored with a run.")
        return File(path=path, sha256=await files.save(self.site.ledger, data), size=len(data))

    def start(self, work: Any) -> Any:
        try:
            if asyncio.get_running_loop() is self.loop:
                return self.site.runtime.detach(work)
        except RuntimeError:
            pass
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def redact(self, value: Any) -> Any:
        return secrets.redact(value, self.secrets)


async def make_call(
    site: Site,
    function: Function,
    key: str,
    attempt: int = 1,
    resumed: Any = None,
    progress: Callable[[Any], Awaitable[None]] | None = None,
) -> Call | None:
    if not function.wants(Call):
        return None
    services = _Services(site, await secrets.load(site.runtime, site.ref.tenant), progress)
    return Call(key, site.run.id, site.ref.tenant, attempt, site.runtime.resources, resumed, services)


async def perform(
    function: Function,
    values: Mapping[str, Any],
    call: Call | None,
    timeout: float,
    straggler: Callable[["asyncio.Task[Result]"], None] | None = None,
) -> Result:
    """A thread can't be stopped. If a sync function is given up on, `straggler` gets its task."""
    work = asyncio.create_task(_run(function, values, call))
    try:
        await asyncio.wait([work], timeout=timeout)
        if work.done() and not work.cancelled():
            return work.result()
        if work.done():
            return Result("error", "CancelledError: it cancelled itself")
        return Result(
            "error", f"It did not finish within its timeout of {timeout:g} seconds.", timed_out=True
        )
    finally:
        if not work.done() and straggler and not function.is_async:
            straggler(work)
        else:
            work.cancel()


async def _run(function: Function, values: Mapping[str, Any], call: Call | None) -> Result:
    services = call and call._services
    redact = services.redact if isinstance(services, _Services) else lambda value: value
    try:
        returned = await function.run(values, call)
        if isinstance(returned, Later):
            return Result("later", seconds(returned.timeout, "Later: timeout"))
    except ToolError as error:
        return Result("refused", redact(f"Error: {error}"))
    except (Exception, SystemExit) as error:
        return Result("error", redact(f"{type(error).__name__}: {error}")[:10_000])
    value = redact(as_json(returned))
    if (size := len(payloads.encode(value))) > payloads.MAX_PAYLOAD_BYTES:
        value = f"It succeeded, but its result of {size} bytes is over the limit of 32 MiB and was not kept."
    return Result("ok", value)


def backoff(failures: int) -> float:
    return float(min(0.5 * 2 ** min(failures - 1, 10), 60))


async def recorded(site: Site, intent: Entry) -> tuple[Action, dict[str, Any]]:
    """Today's code for an earlier call, and that call's arguments."""
    origin = site.at(intent.step or "")
    if origin.node.kind == "step":
        return origin.code(Step), origin.typed_arguments(intent.payload)
    name = intent.facts["tool"]
    tool = (await extensions.agent_at(origin)).tools.get(name)
    if tool is None:
        raise blocked(f"The agent {origin.name!r} no longer has the tool {name!r}.")
    try:
        return tool, by_name(tool.arguments.load(intent.payload))
    except ValidationError as error:
        raise blocked(f"The recorded arguments of {name!r} no longer fit it ({problems(error)}).") from None
