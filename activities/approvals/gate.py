"""Asks for an approval and spends it. It covers exactly what was shown, is rechecked, and is used once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perdure.activities.approvals import asking, observations, policies, scopes
from perdure.activities.approvals.asking import RequestState
from perdure.activities.approvals.observations import ReadResult
from perdure.activities.core import faults
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StartOver, Stop
from perdure.definitions.policies import ApprovalPolicy
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.requests import RequestKindName
from perdure.store.database import WriteConflict
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream, of_kind, void
from perdure.values import Stored


@dataclass(frozen=True)
class Question:
    """What a person is to be asked."""

    kind: RequestKindName = "approval"
    tool: str = ""
    arguments: Stored = field(default_factory=lambda: Stored(None))
    policy: ApprovalPolicy = field(default_factory=ApprovalPolicy)
    # The JSON Schema of each argument, by name. Only the fields of these can be edited.
    schemas: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    # Further fields for the request's payload, such as `description` and `why`.
    shown: dict[str, Any] = field(default_factory=dict)
    # Why it is asked again, where an approval of it has lapsed.
    changes: list[dict[str, Any]] = field(default_factory=list)
    # The intent of the run's own rolled-back call that this one would repeat, or 0.
    repeats_own: int = 0
    # The calls of relatives that it would repeat: each one's key, and the run that made it.
    repeats: Mapping[str, str] = field(default_factory=dict)
    # The call needs no approval of its own, only consent to the repeat.
    consent_only: bool = False


@dataclass(frozen=True)
class ApprovalResult:
    """A request that is no longer open. `entries` must be committed with whatever follows from it."""

    request_state: RequestState
    # How what it covered differs now. If it does at all, the request is void.
    changes: list[dict[str, Any]] = field(default_factory=list)
    entries: list[NewEntry] = field(default_factory=list)

    @property
    def approved(self) -> bool:
        return self.request_state.status == "approved" and not self.changes


async def seek(
    ctx: ActivityContext, stream: Stream, question: Question, after: int = 0
) -> ApprovalResult | Stop:
    """Get a person's approval: open the request, wait for it, or recheck what an approved one covered.

    Returns a `Stop` until the request is closed. Requests up to entry `after` are ignored.
    """
    request_state = await asking.latest(ctx, stream, after)
    if request_state is None or request_state.status in ("void", "used"):
        since = request_state.said.get("changes", []) if request_state else []
        changes = question.changes + [change for change in since if change not in question.changes]
        if request_state and (edits := request_state.request.payload.get("edits")):
            question = replace(question, shown=question.shown | {"edits": edits})
        return await _ask(ctx, stream, question, changes)
    if request_state.status not in ("open", "approved"):
        return ApprovalResult(request_state)
    shown = request_state.request.payload
    changes = await scopes.differences(ctx, shown)
    changes += changed_arguments(request_state.request, question)
    changes += policies.tightened(request_state.request.facts, question.policy)
    changes += [
        {"kind": "repeat", "name": question.tool, "was": "not made", "now": f"made by the run {run}"}
        for key, run in question.repeats.items()
        if key not in shown.get("repeats_keys", ())
    ]
    # Edited arguments may be those of a rolled-back call that the first request had no reason to show.
    if request_state.request.facts.replaces and question.repeats_own not in (
        0,
        request_state.request.facts.repeats,
    ):
        changes.append(
            {"kind": "repeat", "name": question.tool, "was": "not made", "now": "made before a rollback"}
        )
    entries: list[NewEntry] = []
    if request_state.status == "approved" and not changes:
        seen = await ctx.ledger.numbered([each["seq"] for each in shown["observations"]])
        rechecks = await observations.recheck(ctx, await observations.with_intents(ctx, seen))
        entries = [each.new_entry(ctx, stream.position) for each in rechecks]
        changes = [each.change() for each in rechecks if each.changed]
        faults.reach("after_recheck", ctx.input, question.tool or ctx.name)
    if changes:
        logger.info("The request %s is void, because what it covered has changed.", request_state.id)
        entries.append(void(request_state.request, "what it covered has changed", changes))
    elif request_state.status == "open":
        return request_state.wait()
    return ApprovalResult(request_state, changes, entries)


def changed_arguments(request: Entry, question: Question) -> list[dict[str, Any]]:
    """How the arguments differ from those that the request showed: a list of one change, or of none."""
    was, now = request.value_in("arguments"), question.arguments.for_approver()
    return (
        []
        if was.same(now)
        else [{"kind": "arguments", "name": "arguments", "was": was.data, "now": now.data}]
    )


async def seek_for_step(
    ctx: ActivityContext, stream: Stream, question: Question, after: int = 0
) -> ApprovalResult | Stop:
    """As `seek`, but a void approval is requested again, since a step has no agent that could be told."""
    result = await seek(ctx, stream, question, after)
    if isinstance(result, ApprovalResult) and result.changes:
        await ctx.commit(result.entries, stream)
        return StartOver()
    return result


async def require(
    ctx: ActivityContext, stream: Stream, question: Question, what: str, after: int = 0
) -> ApprovalResult | Stop:
    """As `seek_for_step`, where anything but approval ends the run. The message names it as `what`."""
    result = await seek_for_step(ctx, stream, question, after)
    return result if isinstance(result, Stop) or result.approved else result.request_state.rejection(what)


async def use(
    ctx: ActivityContext, stream: Stream, approval: ApprovalResult, allowed: Sequence[NewEntry] = ()
) -> None:
    """Spend an approval, in one transaction with the entries that it allows."""
    async with ctx.ledger.locked() as ledger:
        await ctx.commit([*await spending(ctx, approval, ledger), *allowed], stream, ledger)


async def spending(ctx: ActivityContext, approval: ApprovalResult, ledger: Ledger) -> list[NewEntry]:
    """The entries that spend an approval. They must be committed in the transaction of `ledger`."""
    request = approval.request_state.request
    if await scopes.differences(ctx, request.payload, ledger):
        raise WriteConflict
    return [*approval.entries, request.follow(kinds.Used(request=approval.request_state.id))]


async def _ask(
    ctx: ActivityContext, stream: Stream, question: Question, changes: list[dict[str, Any]]
) -> Stop:
    """Open a request that shows the question and the whole scope of the approval."""
    # The VM is parked before the scope is gathered, since a running VM can still change its files.
    if ctx.input.vm_awake:
        return outcomes.Park()
    covered = await scopes.gather(ctx)
    seen = await scopes.observed(ctx, covered)
    refreshed = await observations.recheck(ctx, await _known_outdated(ctx, seen))
    if refreshed:
        await ctx.commit([each.new_entry(ctx, stream.position) for each in refreshed], stream)
        changes = changes + [each.change() for each in refreshed if each.changed]
        seen = await scopes.observed(ctx, covered)
    arguments = question.arguments.for_approver()
    shown = covered.show(seen) | {"arguments": arguments.data, "changes": changes}
    shown |= {"rehearsal": True} if ctx.run.rehearsal else {}
    shown |= {"repeats_keys": list(question.repeats)} if question.repeats else {}
    shown |= question.shown | {"compressed": shown["compressed"] or question.shown.get("compressed", False)}
    facts = kinds.Request(
        request=kinds.new_request_id(),
        kind=question.kind,
        tool=question.tool,
        policy=covered.policy,
        repeats=question.repeats_own,
        consent=question.consent_only,
    )
    facts, rules = await policies.pinned(ctx.ledger, facts, question.policy, arguments.data, question.schemas)
    shown |= rules
    request = ctx.new_entry(facts, Stored(shown, arguments.exact), position=stream.position)
    return await asking.open_request(ctx, stream, request)


async def _known_outdated(ctx: ActivityContext, seen: list[ReadResult]) -> list[ReadResult]:
    """The reads from before the run's own last effect, and those that another step has found changed.

    They are made again before asking, and any change is shown. Left to the recheck, they would void
    an approval for what was known beforehand.
    """
    if not seen:
        return []
    own = await ctx.ledger.latest("effect", bodies=False)
    last_effect = (await ctx.ledger.at([own[0].position], bodies=False))[-1].seq if own else 0
    later = await ctx.ledger.about("read", after=seen[0].entry.seq, bodies=False)
    changed = {
        entry.facts.intent: entry.seq for entry in of_kind(later, kinds.Observation) if entry.facts.changed
    }
    return [each for each in seen if each.entry.seq < max(last_effect, changed.get(each.intent.seq, 0))]
