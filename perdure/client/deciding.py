"""Sends a person's decision to its run, and finds out what came of it."""

from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from perdure.client import checking
from perdure.client.link import Link, new_nonce
from perdure.client.records import Sent
from perdure.errors import Conflict, Forbidden, InvalidInput, Unavailable
from perdure.logs import about, logger
from perdure.messages.signals import RELOAD, WAKE, Decision, Verdict
from perdure.store.ledger import Ledger, decisions, kinds, requests, runs, voting
from perdure.store.ledger.entries import RUN
from perdure.values import Stored, problems


async def send(
    link: Link,
    tenant: str,
    request_id: str,
    verdict: Verdict,
    by: str | None,
    roles: Collection[str] | None,
    wait: float,
    nonce: str | None = None,
    **said: Any,
) -> Sent:
    """Check a decision, signal it, and wait for a worker to record it. The same `nonce` counts only once.

    `said` holds the other fields of a `Decision`.
    """
    request = await requests.find(link.database, tenant, request_id)
    run = await runs.by_uid(link.database, tenant, request.run)
    ledger, nonce = run.ledger(link.database), nonce or new_nonce()
    # A decision carries at most one value: a result, or edits.
    value, schema = Stored(None), {}
    if "happened" in said:
        schema = checking.result_schema(await link.described(run), request.entry)
        value = checking.stored(said["happened"], "The result", schema)
        said["happened"] = value.data
    elif "edits" in said:
        value = checking.stored(said["edits"], "The edit")
        said["edits"] = value.data
    try:
        decision = Decision(id=request.id, decision=verdict, by=link.person(by).name, nonce=nonce, **said)
    except ValidationError as error:
        raise InvalidInput(f"The decision is malformed: {problems(error)}.") from None
    with about(tenant=tenant, run=run.id):
        await _check_sender(link, ledger, request, roles)
    try:
        await voting.check(ledger, request, decision)
    except Conflict:
        if not await voting.recorded(ledger, request, nonce):
            raise
        return Sent(run=run.id, recorded=True)
    if roles is not None:
        decision.proof = requests.proof(ledger, decision)
    if run.ended:
        checking.check_json_schema(schema, value, f"The result does not fit {request.entry.facts.tool}")
        await _record_here(link, run, decision, nonce, value)
        return Sent(run=run.id, recorded=True)

    async def recorded() -> bool:
        return bool(await voting.recorded(ledger, request, nonce))

    body = decision.model_dump(exclude_unset=True)
    return Sent(run=run.id, recorded=await link.signal(run, verdict, body, recorded, wait, value.exact))


async def _check_sender(
    link: Link, ledger: Ledger, request: requests.Request, roles: Collection[str] | None
) -> None:
    if roles is not None and request.entry.facts.roles and set(request.roles).isdisjoint(roles):
        logger.info("A decision on %s is refused: its sender lacks the role.", request.id)
        raise Forbidden(f"The request {request.id} needs one of these roles: {', '.join(request.roles)}.")
    if link.verifies:
        return
    starts = (await ledger.stream(RUN)).all(kinds.Started)
    if any(each.payload["plan"].get("api_decisions_only") for each in starts):
        logger.info("A decision on %s is refused: it must come through the HTTP API.", request.id)
        raise Forbidden("This pipeline takes decisions only through the HTTP API.")


async def _record_here(link: Link, run: runs.Run, decision: Decision, nonce: str, happened: Stored) -> None:
    """Record the decision on a request that has outlived its run, which has no workflow left to signal."""
    ledger = run.ledger(link.database)
    decided = await decisions.record(ledger, decision, nonce, happened)
    if decided.moves_debts:
        # The decision stands either way, and a worker's sweep finds the debt.
        try:
            await link.pay_debts(run)
        except Unavailable:
            with about(tenant=run.tenant, run=run.id):
                logger.info("Temporal is unavailable, so the run's debts wait for a worker's sweep.")
    if decided.ends_run or not (await runs.current(ledger)).ended:
        await link.ensure_workflow(run, signal=RELOAD if decided.ends_run else WAKE)
