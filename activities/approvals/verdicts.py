"""Runs checks. If what a check saw has changed since, it is run again before any effect."""

from typing import Any

from perdure.activities.approvals import evidence, gate, scopes
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.stops import Stop
from perdure.activities.usercode import hooks
from perdure.definitions import Check, Evidence
from perdure.logs import logger
from perdure.messages.positions import frames
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream
from perdure.store.ledger.waivers import RETURNED_FALSE
from perdure.values import Stored


async def uphold_earlier(ctx: ActivityContext) -> Stop | None:
    """Make sure that every check before this step still holds. Returns None if so."""
    paths = [path for name in ctx.node.guards if (path := await _last_run_of(ctx, name))]
    for stream in await ctx.ledger.streams(*paths) if paths else ():
        # A check in a case that was not chosen has no verdict.
        if stream.last(kinds.Done) and (stop := await uphold(ctx.at(stream.position), stream)):
            return stop
    return None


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


async def uphold(ctx: ActivityContext, stream: Stream) -> Stop | None:
    """Run the check, unless its verdict is current. Returns None if it passes or has been waived.

    If it fails, a person is asked to waive it.
    """
    code = ctx.code(Check)
    verdict = stream.last(kinds.Verdict)
    # While a request is pending, `gate` is what notices changes.
    pending = verdict and not verdict.facts.passed and stream.entries[-1].kind not in ("used", "done", "void")
    if verdict is None or (not pending and await _outdated(ctx, code, stream, verdict)):
        verdict = await _run_check(ctx, code, stream)
    if verdict.facts.passed or stream.last(kinds.Used, after=verdict.seq):
        return None
    shown = {"description": code.description, "why": verdict.payload["error"] or RETURNED_FALSE}
    question = gate.Question(
        "check_failed", code.name, verdict.value_in("arguments"), code.policy, shown=shown
    )
    waiver = await gate.require(ctx, stream, question, f"a waiver of the check {ctx.path}", after=verdict.seq)
    if isinstance(waiver, Stop):
        return waiver
    await gate.use(ctx, stream, waiver)
    return None


async def _outdated(ctx: ActivityContext, code: Check, stream: Stream, verdict: Entry) -> bool:
    """Whether anything that the verdict or its waiver covered has changed."""
    waiver = stream.last(kinds.Used, after=verdict.seq)
    request = stream.last(kinds.Request, after=verdict.seq)
    if await scopes.differences(ctx, request.payload if waiver and request else verdict.payload):
        return True
    if not waiver and not code.function.wants(Evidence):
        return False
    return await ctx.ledger.has_read_since((waiver or verdict).seq, only_changes=bool(waiver))


async def _run_check(ctx: ActivityContext, code: Check, stream: Stream) -> Entry[kinds.Verdict]:
    """Run the check's function, and record its verdict."""
    writes = await evidence.writes(ctx)
    covered = await scopes.gather(ctx, writes)
    arguments = ctx.arguments(code.function, covered.reads)
    data = [write.payload for write in covered.reads.values()]
    values, shown = await off_loop(lambda: (ctx.typed_arguments(arguments), covered.show()), data)
    given = await evidence.gather(ctx, writes) if code.function.wants(Evidence) else None
    if given:
        shown["workspaces"] = dict(given.workspaces)
    result = await hooks.run(ctx, code.function, values, code.timeout, evidence=given, convert=_verdict)
    error = None if isinstance(result.value, bool) else result.value
    if error is not None:
        logger.warning("The check %s raised an error or returned no boolean, so it fails.", code.name)
    facts = kinds.Verdict(passed=result.value is True, policy=covered.policy)
    shown |= {"arguments": await off_loop(arguments.shown, data), "error": error}
    payload = Stored(shown, arguments.exact)
    verdict = ctx.new_entry(facts, payload, topic="verdict")
    return (await ctx.commit([verdict], stream))[0].expect(kinds.Verdict)


def _verdict(answer: Any) -> bool | str:
    """Convert a check's return value to True or False, or to a message that says what is wrong with it.

    NumPy's booleans are accepted, and must be converted because they can't be stored.
    """
    if answer in (True, False):
        return bool(answer)
    return f"The check returned {type(answer).__name__}, not True or False."
