"""Records a person's answer to a request: a vote, an edit, or the decision that closes it.

The checks here give clear messages. PostgreSQL enforces the same rules, whoever writes.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.messages.requests import request_kind
from perdure.messages.signals import ANONYMOUS, Decision
from perdure.store.database import WriteConflict
from perdure.store.ledger import Ledger, corrections, files, kinds, requests, search
from perdure.store.ledger.entries import Entry, NewEntry, of_kind, void
from perdure.store.ledger.requests import Request
from perdure.values import Stored

_STATUS: dict[str, Literal["approved", "rejected", "resolved"]] = {
    "approve": "approved",
    "reject": "rejected",
    "resolve": "resolved",
}


@dataclass(frozen=True)
class Edited:
    """A request's arguments after an edit, which a worker has validated with the app's types."""

    arguments: Stored
    # The request's editable fields that were touched, and each change as {"field", "was", "now"}.
    fields: list[str]
    changes: list[dict[str, Any]]
    # For an `Approval` or a step, the new value of each partition and its schema version.
    partitions: dict[str, tuple[Stored, int]]
    # False if a validator has made something else of the edit, which its author has then yet to see.
    as_typed: bool


def voter(ledger: Ledger, name: str) -> str:
    """Return what stands for a person in facts. Case, spacing and invisible characters make no difference."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    return ledger.digest(["voter", "".join(c for c in letters if c.isprintable() and not c.isspace())])


async def check(ledger: Ledger, request: Request, decision: Decision) -> None:
    """Raise the reason why the request can't take this decision now, if there is one."""
    if request.run != ledger.run:
        raise NotFound(f"The request {request.id} belongs to the run {request.run_id!r}, not this one.")
    if request.status != "open":
        state = "approved and used" if request.status == "used" else request.status
        edit = of_kind(await requests.entries_about(ledger, request, bodies=False), kinds.Edit)
        instead = f" It was edited, and {edit[0].facts.successor} has replaced it." if edit else ""
        raise Conflict(f"The request {request.id} is {state} already.{instead}")
    _check_kind(request, decision)
    if decision.decision == "approve":
        await _check_voter(ledger, request, decision)


def _check_kind(request: Request, decision: Decision) -> None:
    kind, named = request_kind(request.kind), f"The request {request.id} ({request.kind})"
    if decision.decision == "approve" and not kind.approvable:
        raise InvalidInput(f"{named} can't be approved. Resolve or reject it.")
    if decision.decision == "resolve" and not kind.resolvable:
        raise InvalidInput(f"{named} can't be resolved. Approve or reject it.")
    if decision.retry and not kind.about_call:
        raise InvalidInput(f"{named} has no call to retry.")
    if decision.edits and not request.entry.facts.editable:
        raise InvalidInput(f"{named} has no editable field.")


async def _check_voter(ledger: Ledger, request: Request, decision: Decision) -> None:
    policy, person = request.entry.facts, voter(ledger, decision.by)
    if policy.needs_names and person in (voter(ledger, ANONYMOUS), voter(ledger, "")):
        raise InvalidInput(f'The request {request.id} counts people, so give your name as "by".')
    if person in policy.excluded:
        raise Forbidden(f"Whoever started the run can't approve the request {request.id}. Ask someone else.")
    # Someone who has approved may still edit, since the votes then start again.
    if not decision.edits and person in await _voters(ledger, request):
        raise Conflict(f"You have approved the request {request.id} already. It waits for someone else.")


async def _voters(ledger: Ledger, request: Request) -> list[str]:
    if request.entry.facts.quorum == 1:
        return []
    entries = await requests.entries_about(ledger, request, bodies=False)
    return [vote.facts.voter for vote in of_kind(entries, kinds.Vote)]


async def recorded(ledger: Ledger, request: Request, signal: str) -> list[Entry[kinds.Answer]]:
    """Return what the signal with this id has added at the request's position."""
    entries = await ledger.at([request.entry.position], undone=True, bodies=False)
    return [entry for entry in of_kind(entries, kinds.Answer) if entry.facts.signal == signal]


async def record(
    ledger: Ledger, request: Request, decision: Decision, signal: str, happened: Stored, edited: Edited | None
) -> list[Entry[kinds.Answer]]:
    """Append an answer, or raise why it is refused. `ledger` is locked, and `request` was read from it.

    `happened` is the stored form of the decision's result, and `edited` the outcome of its edits.
    """
    await check(ledger, request, decision if edited else decision.model_copy(update={"edits": None}))
    answer = kinds.Answer(
        request=request.id,
        signal=signal,
        vouched=requests.vouched(ledger, decision),
        voter=voter(ledger, decision.by) if request.entry.facts.needs_names else "",
    )
    said = Stored({"by": decision.by, "reason": decision.reason, "happened": happened.data}, happened.exact)
    if edited:
        entries = await _edit(ledger, request, decision, answer, said, edited)
    else:
        facts = _vote_or_decision(request, decision, answer, len(await _voters(ledger, request)))
        entries = [request.entry.follow(facts, said)]
    try:
        appended = await ledger.append(entries)
    except WriteConflict:
        raise Conflict(f"The request {request.id} is expired already.") from None
    for successor in of_kind(appended, kinds.Request):
        await search.index_request(ledger, successor.facts.request, successor.payload["arguments"])
    return of_kind(appended, kinds.Answer)


def _vote_or_decision(request: Request, decision: Decision, answer: kinds.Answer, votes: int) -> kinds.Answer:
    """Return the facts for an answer that follows `votes` earlier approvals."""
    if decision.decision == "approve" and votes + 1 < request.entry.facts.quorum:
        return answer.extend(kinds.Vote)
    about_call = request_kind(request.kind).about_call
    retry = decision.retry or (about_call and decision.decision == "approve")
    return answer.extend(
        kinds.Decision,
        status="resolved" if retry else _STATUS[decision.decision],
        retry=retry,
        intent=request.entry.facts.intent if about_call else 0,
    )


async def _edit(
    ledger: Ledger, request: Request, decision: Decision, answer: kinds.Answer, said: Stored, edited: Edited
) -> list[NewEntry]:
    """Write the edited partitions, and return the entries that replace the request with one that shows them.

    The new request has an id of its own, so that no vote on the old arguments can count for it.
    """
    old, successor = request.entry, kinds.new_request_id()
    written = await corrections.write_edits(ledger, old, edited.partitions)
    await files.take(ledger, [change["now"] for change in edited.changes])
    edits = [change | {"by": decision.by, "verified": answer.vouched} for change in edited.changes]
    shown = old.payload | {
        "arguments": edited.arguments.data,
        "partitions": old.payload["partitions"] | _versions(written),
        "edits": [*old.payload.get("edits", ()), *edits],
    }
    age = old.facts.age + (await ledger.now() - old.at).total_seconds()
    entries = [
        old.follow(
            answer.extend(kinds.Edit, fields=edited.fields, successor=successor), said.data | {"edits": edits}
        ),
        void(old, "it was edited"),
        old.follow(
            replace(old.facts, request=successor, replaces=request.id, age=age),
            Stored(shown, edited.arguments.exact),
        ),
    ]
    if request.escalated:
        entries.append(old.follow(kinds.Escalated(request=successor)))
    if edited.as_typed:
        entries.append(
            old.follow(_vote_or_decision(request, decision, replace(answer, request=successor), 0), said)
        )
    return entries


def _versions(writes: Sequence[Entry[kinds.Write]]) -> dict[str, Any]:
    return {write.facts.partition: requests.shown_version(write) for write in writes}
