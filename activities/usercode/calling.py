"""Runs one piece of user code, under its time limit, and says what came of it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from perdure.activities.core import extensions
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.stops import code_does_not_fit
from perdure.activities.tenants import secrets
from perdure.activities.usercode.services import Services, WorkerServices, services_of
from perdure.definitions import Action, Call, Evidence, Later, Step
from perdure.definitions.arguments import by_name
from perdure.definitions.functions import Function
from perdure.definitions.options import seconds
from perdure.errors import ToolError
from perdure.store import payloads
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry
from perdure.values import Contract, Misfit, Stored, capture, peek
from perdure.values.capturing import unstorable

_TICK_SECONDS = 0.5
# The id of the run, and the position in it, that the current activity is working on.
current_position: ContextVar[tuple[str, str]] = ContextVar("current_position")


@dataclass(frozen=True)
class Result:
    """What came of running a function. `outcome` is one of these:

    ok        it returned `value`
    refused   it raised ToolError, so it did not happen
    error     it raised something else, or ran out of time
    later     its result will come as an event, within `value` seconds
    """

    outcome: Literal["ok", "refused", "error", "later"]
    value: Any
    timed_out: bool = False
    exact: dict[str, Any] | None = field(default=None, repr=False)
    too_large: bool = False

    @classmethod
    def of(cls, stored: Stored, outcome: Literal["ok", "refused"] = "ok", too_large: bool = False) -> Self:
        return cls(outcome, stored.data, exact=stored.exact, too_large=too_large)

    @property
    def stored(self) -> Stored:
        return Stored(self.value, self.exact)


async def make_call(
    ctx: ActivityContext,
    function: Function,
    key: str,
    attempt: int = 1,
    resumed: Any = None,
    progress: Callable[[Stored], Awaitable[None]] | None = None,
) -> Call | None:
    """The `Call` to pass to `function`, or None if it takes none."""
    if not function.wants(Call):
        return None
    services = WorkerServices(ctx, await secrets.load(ctx.runtime, ctx.tenant), progress)
    return Call(key, ctx.run.id, ctx.tenant, attempt, ctx.runtime.resources, resumed, services)


@dataclass(frozen=True)
class Job:
    """A function and all that it is called with. `convert` is applied to its result before that is stored."""

    function: Function
    values: Mapping[str, Any]
    injected: Call | Evidence | None
    returns: Contract | None = None
    convert: Callable[[Any], Any] | None = None


async def perform(
    ctx: ActivityContext,
    job: Job,
    timeout: float,
    on_late_result: Callable[["asyncio.Task[Result]"], None] | None = None,
) -> Result:
    """Run a user's function under `timeout`. What it returns or raises becomes the `Result`.

    A function that is given up on may still return, so `on_late_result` gets its task. An async function is
    cancelled, but a sync one's thread can't be stopped.
    """
    function, processes = job.function, ctx.runtime.processes
    # The watchdog logs this name if the function blocks the event loop.
    place = current_position.get(None)
    name = f"{function.owner}, at {place[1]} of the run {place[0]!r}," if place else function.owner
    if processes and processes.can_run(function):
        work = asyncio.create_task(processes.run(job, may_be_killed=not on_late_result), name=name)
    else:
        work = asyncio.create_task(run_here(job), name=name)
    try:
        await _wait(work, timeout, services_of(job.injected))
        if work.done() and not work.cancelled():
            return work.result()
        if work.done():
            return Result("error", "CancelledError: it cancelled itself")
        return Result(
            "error", f"It did not finish within its timeout of {timeout:g} seconds.", timed_out=True
        )
    except asyncio.CancelledError:
        if work.done() and on_late_result:
            on_late_result(work)
        raise
    finally:
        if not work.done() and on_late_result:
            on_late_result(work)
        if function.is_async or not on_late_result:
            work.cancel()


async def _wait(work: "asyncio.Task[Result]", timeout: float, services: Services | None) -> None:
    """Wait until `work` is done or the time is up.

    Time is counted in ticks, so that a wait for the database or a blocked event loop does not use it up.
    """
    while timeout > 0 and not work.done():
        tick = min(timeout, _TICK_SECONDS)
        await asyncio.wait([work], timeout=tick)
        if not (isinstance(services, WorkerServices) and services.pending):
            timeout -= tick


async def run_here(job: Job) -> Result:
    """Run a job in this process, with no time limit."""
    services = services_of(job.injected)
    redact = services.redact if services else lambda value: value

    def said(text: str) -> str:
        return str(redact(Stored(secrets.masked(text, job.values))).data)

    try:
        returned = await job.function.run(job.values, job.injected)
        returned = job.convert(returned) if job.convert else returned
        if isinstance(returned, Later):
            return Result("later", seconds(returned.timeout, "Later: timeout"))
    except ToolError as error:
        return Result("refused", said(f"Error: {error}"))
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        # `sys.exit` in a task would stop the event loop, and every other run's calls with it.
        return Result("error", said(f"{type(error).__name__}: {error}")[:10_000])

    def captured() -> Result:
        value = redact(job.returns.capture(returned) if job.returns else capture(returned))
        if (size := len(payloads.encode(value.data))) > payloads.MAX_PAYLOAD_BYTES:
            return Result.of(unstorable(f"its {size} bytes are over the limit of 32 MiB"), too_large=True)
        return Result.of(value)

    return await off_loop(captured, returned)


def backoff(failures: int) -> float:
    """The seconds to wait after this many failures: from 0.5, doubling up to 60."""
    return float(min(0.5 * 2 ** min(failures - 1, 10), 60))


Values = Callable[[], dict[str, Any]]


def values_of(ctx: ActivityContext, action: Action, arguments: Stored) -> Values:
    """A function that builds the typed arguments afresh, so that no hook can change what the call gets."""

    def values() -> dict[str, Any]:
        if isinstance(action, Step):
            return action.function.bound | ctx.typed_arguments(arguments)
        try:
            return action.function.bound | by_name(action.arguments.restore(without_bound(action, arguments)))
        except Misfit as error:
            raise code_does_not_fit(
                f"The recorded arguments of {action.name!r} no longer fit it ({error})."
            ) from None

    # Built once now, so that arguments which don't fit block the run before anything is asked or begun.
    unused = [values()]
    return lambda: unused.pop() if unused else values()


def without_bound(action: Action, arguments: Stored) -> Stored:
    """The arguments without those that a `functools.partial` fixes, which release 0.1.0 recorded too."""
    bound = action.function.bound
    if arguments.exact or not bound:
        return arguments
    fixed = {name: peek(bound[name]).data for name in bound.keys() & arguments.data}
    return Stored({name: data for name, data in arguments.data.items() if data != fixed.get(name, ...)})


def typed_result(action: Action, result: Stored) -> Any:
    """A recorded result as the type that the action returns, for its hooks. Raises `Misfit`."""
    return action.result.restore(action.result.admit(result))


async def recorded(ctx: ActivityContext, intent: Entry[kinds.Intent]) -> tuple[Action, Values]:
    """The deployed code for an earlier call, and that call's arguments."""
    origin = ctx.at(intent.step or "")
    name = intent.facts.tool
    action = origin.code(Step) if origin.node.kind == "step" else await extensions.tool_of(origin, intent)
    if action is None:
        raise code_does_not_fit(f"The agent {origin.name!r} no longer has the tool {name!r}.")
    return action, values_of(origin, action, intent.value)
