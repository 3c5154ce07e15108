"""Checks. A verdict is bound: if what it saw has changed, it is reached again before any effect."""

from typing import Any

from perdure.activities import basis, evidence, gate, hooks
from perdure.activities.large_values import off_loop
from perdure.activities.site import Site
from perdure.definitions import Check, Evidence
from perdure.messages.calls import Outcome
from perdure.messages.positions import frames
from perdure.store.entries import Entry, Stream
from perdure.values import Stored


async def check(site: Site) -> Outcome:
    stream = await site.ledger.stream(site.position)
    if not stream.last("done"):
        await _uphold(site, stream)
        await site.commit([site.draft("done", topic="done")], stream)
    return Outcome()


async def uphold_earlier(site: Site) -> None:
    """Returns if every check before this step still holds."""
    paths = [path for name in site.node.guards if (path := await _last_run_of(site, name))]
    for stream in await site.ledger.streams(*paths) if paths else ():
        # A check in a case that was not chosen has no verdict.
        if stream.last("done"):
            await _uphold(site.at(stream.position), stream)


async def _last_run_of(site: Site, check: str) -> str | None:
    """The path of a check in this step's own item and pass, or in the last pass of a finished loop."""
    within = site.plan.steps[check].within
    shared = [
        frame for a, b, frame in zip(within, site.node.within, frames(site.scope), strict=False) if a == b
    ]
    path = check + "".join(shared)
    if len(shared) == len(within):
        return path
    passes = await site.ledger.done_under(f"{path}#")
    return passes[-1].position if passes else None


async def _uphold(site: Site, stream: Stream) -> None:
    """Returns if the check holds or is waived. Otherwise the run waits for a person, or ends."""
    code = site.code(Check)
    verdict = stream.last("verdict")
    # While a request is pending, the gate watches the basis.
    pending = (
        verdict and not verdict.facts["passed"] and stream.entries[-1].kind not in ("used", "done", "void")
    )
    if verdict is None or (not pending and await _outdated(site, code, stream, verdict)):
        verdict = await _judge(site, code, stream)
    if verdict.facts["passed"] or stream.last("used", after=verdict.seq):
        return
    shown = {"description": code.description, "why": verdict.payload["error"] or "The check returned false."}
    question = gate.Question(
        "check_failed", code.name, verdict.value_in("arguments"), code.roles, shown=shown
    )
    ruling = await gate.require(site, stream, question, after=verdict.seq)
    if not ruling.approved:
        raise ruling.asked.ends_run(f"a waiver of the check {site.path}")
    await gate.use(site, stream, ruling, [])


async def _outdated(site: Site, code: Check, stream: Stream, verdict: Entry) -> bool:
    waiver = stream.last("used", after=verdict.seq)
    request = stream.last("request", after=verdict.seq)
    if await basis.differences(site, request.payload if waiver and request else verdict.payload):
        return True
    if not waiver and not code.function.wants(Evidence):
        return False
    return await site.ledger.has_read_since((waiver or verdict).seq, only_changes=bool(waiver))


async def _judge(site: Site, code: Check, stream: Stream) -> Entry:
    writes = await evidence.writes(site)
    grounds = await basis.gather(site, writes)
    arguments = site.arguments(code.function, grounds.reads)
    data = [write.payload for write in grounds.reads.values()]
    values, shown = await off_loop(lambda: (site.typed_arguments(arguments), grounds.show()), data)
    given = await evidence.gather(site, writes) if code.function.wants(Evidence) else None
    if given:
        shown["workspaces"] = dict(given.workspaces)
    result = await hooks.run(site, code.function, values, code.timeout, evidence=given, convert=_verdict)
    error = None if isinstance(result.value, bool) else result.value
    facts = {"passed": result.value is True, "policy": grounds.policy}
    shown |= {"arguments": await off_loop(arguments.shown, data), "error": error}
    payload = Stored(shown, arguments.exact)
    draft = site.draft("verdict", facts, payload, topic="verdict")
    return (await site.commit([draft], stream))[0]


def _verdict(answer: Any) -> bool | str:
    """True or False, or what is wrong with the answer. NumPy's booleans pass, and could not be stored."""
    if answer in (True, False):
        return bool(answer)
    return f"The check returned {type(answer).__name__}, not True or False."
