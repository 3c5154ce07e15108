"""Bound decisions. An approval covers exactly what was shown, is rechecked once, and is used once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from perdure.activities.approvals import asking, observations, scopes
from perdure.activities.approvals.asking import RequestState
from perdure.activities.approvals.observations import ReadResult
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.store.database import WriteConflict
from perdure.store.ledger import Ledger, requests
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Stored


@dataclass(frozen=True)
class Question:
    kind: str = "approval"
    tool: str | None = None
    arguments: Stored = field(default_factory=lambda: Stored(None))
    roles: Sequence[str] = ()
    expires: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)
    # Why it is asked again, where an approval of it has lapsed.
    changes: list[dict[str, Any]] = field(default_factory=list)
    # The calls of relatives that it would repeat: each one's key, and the run that made it.
    repeats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ApprovalResult:
    """A request that is no longer open. `entries` must be committed with whatever follows from it."""

    asked: RequestState
    changes: list[dict[str, Any]] = field(default_factory=list)
    entries: list[NewEntry] = field(default_factory=list)

    @property
    def approved(self) -> bool:
        return self.asked.state == "approved" and not self.changes


async def seek(ctx: ActivityContext, stream: Stream, question: Question, after: int = 0) -> ApprovalResult:
    """Ask, or wait, or recheck the answer. Requests up to entry `after` are from an earlier round."""
    asked = await asking.look(ctx, stream, after)
    if asked is None or asked.state in ("void", "used"):
        since = asked.said.get("changes", []) if asked else []
        await _ask(ctx, stream, question, question.changes + [c for c in since if c not in question.changes])
    if asked.state not in ("open", "approved"):
        return ApprovalResult(asked)
    shown = asked.request.payload
    changes = await scopes.differences(ctx, shown)
    changes += changed_arguments(asked.request, question)
    changes += [
        {"kind": "repeat", "name": question.tool, "was": "not made", "now": f"made by the run {run}"}
        for key, run in question.repeats.items()
        if key not in shown.get("repeats_keys", ())
    ]
    entries: list[NewEntry] = []
    if asked.state == "approved" and not changes:
        seen = await ctx.ledger.numbered([each["seq"] for each in shown["observations"]])
        rechecks = await observations.recheck(ctx, await observations.with_intents(ctx, seen))
        entries = [each.new_entry(ctx, stream.position) for each in rechecks]
        changes = [each.change() for each in rechecks if each.changed]
        faults.reach("after_recheck", ctx.ref, question.tool or ctx.name)
    if changes:
        entries.append(requests.void(asked.request, "what it covered has changed", changes))
    elif asked.state == "open":
        raise asked.waiting()
    return ApprovalResult(asked, changes, entries)


def changed_arguments(request: Entry, question: Question) -> list[dict[str, Any]]:
    was, now = request.value_in("arguments"), question.arguments.for_approver()
    return (
        []
        if was.same(now)
        else [{"kind": "arguments", "name": "arguments", "was": was.data, "now": now.data}]
    )


async def require(ctx: ActivityContext, stream: Stream, question: Question, after: int = 0) -> ApprovalResult:
    """As `seek`, for a step: with no agent to tell of a void approval, it asks anew."""
    approval_result = await seek(ctx, stream, question, after)
    if approval_result.changes:
        await ctx.commit(approval_result.entries, stream)
        raise WriteConflict
    return approval_result


async def use(
    ctx: ActivityContext, stream: Stream, approval_result: ApprovalResult, new_entries: Sequence[NewEntry]
) -> list[Entry]:
    """Spend an approval, in one transaction with what it allows."""
    async with ctx.ledger.locked() as ledger:
        return await ctx.commit([*await spending(ctx, approval_result, ledger), *new_entries], stream, ledger)


async def spending(ctx: ActivityContext, approval_result: ApprovalResult, ledger: Ledger) -> list[NewEntry]:
    """The entries that spend an approval. They must be committed in the transaction of `ledger`."""
    request = approval_result.asked.request
    if await scopes.differences(ctx, request.payload, ledger):
        raise WriteConflict
    return [*approval_result.entries, request.follow("used", {"request": approval_result.asked.id})]


async def _ask(
    ctx: ActivityContext, stream: Stream, question: Question, changes: list[dict[str, Any]]
) -> NoReturn:
    asking.park_first(ctx)
    scope = await scopes.gather(ctx)
    seen = await scopes.observed(ctx, scope)
    refreshed = await observations.recheck(ctx, await _known_outdated(ctx, seen))
    if refreshed:
        await ctx.commit([each.new_entry(ctx, stream.position) for each in refreshed], stream)
        changes = changes + [each.change() for each in refreshed if each.changed]
        seen = await scopes.observed(ctx, scope)
    arguments = question.arguments.for_approver()
    shown = scope.show(seen) | {"arguments": arguments.data, "changes": changes}
    shown |= {"rehearsal": True} if ctx.run.dry else {}
    shown |= {"repeats_keys": list(question.repeats)} if question.repeats else {}
    shown |= question.shown | {"compressed": shown["compressed"] or question.shown.get("compressed", False)}
    facts = requests.new_facts(
        question.kind,
        tool=question.tool,
        roles=list(question.roles),
        expires=question.expires,
        policy=scope.policy,
        **question.facts,
    )
    request = ctx.new_entry("request", facts, Stored(shown, arguments.exact), position=stream.position)
    await asking.open_request(ctx, stream, request)


async def _known_outdated(ctx: ActivityContext, seen: list[ReadResult]) -> list[ReadResult]:
    """Reads from before the run's own last effect, or that another step has found changed.

    They are made again before asking, and any change is shown. Left to the recheck, they would void
    an approval for what was known beforehand.
    """
    if not seen:
        return []
    own = await ctx.ledger.latest("effect", bodies=False)
    last_effect = (await ctx.ledger.at([own[0].position], bodies=False))[-1].seq if own else 0
    later = await ctx.ledger.about("read", after=seen[0].entry.seq, bodies=False)
    changed = {entry.facts["intent"]: entry.seq for entry in later if entry.facts.get("changed")}
    return [each for each in seen if each.entry.seq < max(last_effect, changed.get(each.intent.seq, 0))]
