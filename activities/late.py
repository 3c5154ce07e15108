"""News from an attempt that was superseded while its call was under way."""

import asyncio
import contextlib
from dataclasses import replace

from temporalio.service import RPCError

from perdure.activities.calling import Result
from perdure.activities.site import Site
from perdure.messages.positions import workflow_id
from perdure.messages.signals import WAKE
from perdure.store import effects, requests, runs
from perdure.store.entries import Draft, Entry


def settled(request: Entry, why: str = "the first attempt's own result came in") -> Draft:
    return requests.void(request, why)


async def record_when_done(site: Site, intent: Entry, attempt: Entry, work: "asyncio.Task[Result]") -> None:
    await record(site, intent, attempt, await work)


async def record(site: Site, intent: Entry, attempt: Entry, result: Result) -> None:
    if result.outcome not in ("ok", "refused"):
        return
    async with site.ledger.locked() as ledger:
        [intent] = await ledger.numbered([intent.seq])
        entries = await ledger.at([intent.position, effects.aftermath(intent)], undone=True, bodies=False)
        story = [
            entry for entry in entries if entry.facts.get("intent") == intent.seq and entry.seq > attempt.seq
        ]
        if any(entry.facts.get("attempt") == attempt.seq and entry.kind != "error" for entry in story):
            # An earlier commit went through, though its answer was lost.
            return
        facts = {"intent": intent.seq, "attempt": attempt.seq, "outcome": result.outcome}
        drafts = [replace(intent.follow("late", facts, result.stored), position=effects.aftermath(intent))]
        if why := _contradiction(intent, story, result):
            shown = {"arguments": intent.value.shown(), "result": result.value, "why": why}
            asking = intent.follow(
                "request", requests.new_facts("conflict", tool=intent.facts["tool"]), shown
            )
            drafts.append(replace(asking, position=f"!conflict:{attempt.seq}", topic="conflict"))
        doubts = [
            r for r in await requests.of_run(ledger, "open") if r.entry.facts.get("intent") == intent.seq
        ]
        # Where a workflow waits on the request, it closes it. Then a lost wake-up can't strand the run.
        unwatched = intent.undone or (await runs.current(ledger)).ended
        await ledger.append(drafts + [settled(request.entry) for request in doubts if unwatched])
    if doubts and not unwatched:
        with contextlib.suppress(RPCError):
            await site.runtime.temporal.get_workflow_handle(workflow_id(site.ref.tenant, site.run.id)).signal(
                WAKE
            )


def _contradiction(intent: Entry, story: list[Entry], result: Result) -> str | None:
    advice = "Put things right outside, then approve to go on, or reject to end the run."
    for entry in story:
        if entry.kind == "decision":
            retried = entry.facts.get("retry", False)
            said_happened = entry.facts["status"] == "resolved" and not retried
            who = "A person"
        elif entry.facts.get("by") == "reconcile":
            retried, said_happened = entry.kind == "retry", entry.facts.get("outcome") == "ok"
            who = "The reconcile hook"
        else:
            continue
        if result.outcome == "refused" and said_happened:
            return f"{who} said that this call had happened, but the call itself has now failed. {advice}"
        harmless = retried and intent.facts["effect"] == "idempotent"
        if result.outcome == "ok" and not said_happened and not harmless:
            twice = " It may have been made twice." if retried else ""
            return f"{who} said that this call had not happened, but it has now succeeded.{twice} {advice}"
    return None
