"""Checks. A verdict is bound: if what it saw has changed, it is reached again before any effect."""

from typing import Any

from perdure.activities.approvals import evidence, gate, scopes
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.usercode import hooks
from perdure.definitions import Check, Evidence
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames
from perdure.store.ledger.entries import Entry, Stream
from perdure.values import Stored


async def check(ctx: ActivityContext) -> Outcome:
    stream = await ctx.ledger.stream(ctx.position)
    if not stream.last("done"):
        await _uphold(ctx, stream)
        await ctx.commit([ctx.new_entry("done", topic="done")], stream)
    return Outcome()


async def uphold_earlier(ctx: ActivityContext) -> None:
    """Returns if every check before this step still holds."""
    paths = [path for name in ctx.node.guards if (path := await _last_run_of(ctx, name))]
    for stream in await ctx.ledger.streams(*paths) if paths else ():
        # A check in a case that was not chosen has no verdict.
        if stream.last("done"):
            await _uphold(ctx.at(stream.position), stream)


async def _last_run_of(ctx: ActivityContext, check: str) -> str | None:
    """The path of a check in this step's own item and pass, or in the last pass of a finished loop."""
    within = ctx.plan.steps[check].within
    shared = [
        frame for a, b, frame in zip(within, ctx.node.within, frames(ctx.scope), strict=False) if a == b
    ]
    path = check + "".join(shared)
    if len(shared) == len(within):
        return path
    passes = await ctx.ledger.done_under(f"{path}#")
    return passes[-1].position if passes else None


async def _uphold(ctx: ActivityContext, stream: Stream) -> None:
    """Returns if the check holds or is waived. Otherwise the run waits for a person, or ends."""
    code = ctx.code(Check)
    verdict = stream.last("verdict")
    # While a request is pending, the gate watches the basis.
    pending = (
        verdict and not verdict.facts["passed"] and stream.entries[-1].kind not in ("used", "done", "void")
    )
    if verdict is None or (not pending and await _outdated(ctx, code, stream, verdict)):
        verdict = await _judge(ctx, code, stream)
    if verdict.facts["passed"] or stream.last("used", after=verdict.seq):
        return
    shown = {"description": code.description, "why": verdict.payload["error"] or "The check returned false."}
    question = gate.Question(
        "check_failed", code.name, verdict.value_in("arguments"), code.roles, shown=shown
    )
    approval_result = await gate.require(ctx, stream, question, after=verdict.seq)
    if not approval_result.approved:
        raise approval_result.asked.ends_run(f"a waiver of the check {ctx.path}")
    await gate.use(ctx, stream, approval_result, [])


async def _outdated(ctx: ActivityContext, code: Check, stream: Stream, verdict: Entry) -> bool:
    waiver = stream.last("used", after=verdict.seq)
    request = stream.last("request", after=verdict.seq)
    if await scopes.differences(ctx, request.payload if waiver and request else verdict.payload):
        return True
    if not waiver and not code.function.wants(Evidence):
        return False
    return await ctx.ledger.has_read_since((waiver or verdict).seq, only_changes=bool(waiver))


async def _judge(ctx: ActivityContext, code: Check, stream: Stream) -> Entry:
    writes = await evidence.writes(ctx)
    scope = await scopes.gather(ctx, writes)
    arguments = ctx.arguments(code.function, scope.reads)
    data = [write.payload for write in scope.reads.values()]
    values, shown = await off_loop(lambda: (ctx.typed_arguments(arguments), scope.show()), data)
    given = await evidence.gather(ctx, writes) if code.function.wants(Evidence) else None
    if given:
        shown["workspaces"] = dict(given.workspaces)
    result = await hooks.run(ctx, code.function, values, code.timeout, evidence=given, convert=_verdict)
    error = None if isinstance(result.value, bool) else result.value
    facts = {"passed": result.value is True, "policy": scope.policy}
    shown |= {"arguments": await off_loop(arguments.shown, data), "error": error}
    payload = Stored(shown, arguments.exact)
    new_entry = ctx.new_entry("verdict", facts, payload, topic="verdict")
    return (await ctx.commit([new_entry], stream))[0]


def _verdict(answer: Any) -> bool | str:
    """True or False, or what is wrong with the answer. NumPy's booleans pass, and could not be stored."""
    if answer in (True, False):
        return bool(answer)
    return f"The check returned {type(answer).__name__}, not True or False."
