"""Records a signal in the ledger. One that is refused is recorded too, with the reason."""

from typing import Any
from uuid import UUID

from pydantic import ValidationError

from perdure import logs
from perdure.activities.calls import edits, http_arguments
from perdure.activities.core import faults, waking
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.large_values import off_loop
from perdure.activities.core.runtime import PinnedRun, Runtime
from perdure.definitions import Pipeline, Step, Wait
from perdure.definitions.files import holds_files
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.logs import logger
from perdure.messages.activities import SEALED, STORED
from perdure.messages.inputs import ActivityInput
from perdure.messages.positions import frames, split_path
from perdure.messages.runs import Delivery, Receipt
from perdure.messages.signals import RELOAD, WAKE, Decision, Event
from perdure.store import payloads, sealed_signals
from perdure.store.database import Erased, WriteConflict
from perdure.store.ledger import decisions, effects, files, kinds, outside, requests, runs, voting
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.store.ledger.history import event_topic
from perdure.store.ledger.requests import Request
from perdure.values import Contract, Misfit, Stored, problems
from perdure.values.masking import has_secrets, masked
from perdure.values.problems import wrong_shape

_SHAPES = {
    "decide": '{"id": "REQUEST", "decision": "approve", "by": "NAME"}',
    "event": '{"name": "STEP", "value": ...}',
}
_WITHHELD = "(Not kept, since it may hold a secret.)"


async def deliver(runtime: Runtime, message: Any) -> Receipt:
    """Record a decision or an event. The receipt says what to wake, or why the signal was refused."""
    delivery = Delivery.model_validate(message)
    at, signal = delivery.at, delivery.signal
    try:
        run = await runs.by_uid(runtime.database, at.tenant, UUID(at.run))
        ledger = run.ledger(runtime.database)
    except Erased as error:
        with logs.about(tenant=at.tenant):
            logger.info("A signal is refused, since the run with the uid %s was erased.", at.run)
        return Receipt(code=error.code, reason=str(error))
    body, exact, unreadable = signal.body, None, None
    if isinstance(body, dict) and isinstance(body.get(STORED), int):
        for entry in await ledger.numbered([body[STORED]]):
            body, exact = (entry.payload, entry.exact) if entry.kind == "signal" else (body, None)
    elif isinstance(body, dict) and isinstance(body.get(SEALED), str):
        try:
            opened = sealed_signals.unseal(runtime.settings.master_key, run.tenant, run.id, body[SEALED])
            body, exact = opened.data, opened.exact
        except InvalidInput as error:
            unreadable = error
    given = body if isinstance(body, dict) else {}
    # The client's nonce, where there is one, lets it find out what came of what it sent.
    nonce = given.get("nonce")
    mark = (
        nonce
        if isinstance(nonce, str) and nonce.isalnum() and nonce.isascii()
        else ledger.digest([signal.id, body])
    )
    try:
        if unreadable:
            raise unreadable
        if not run.opened:
            raise NotFound("The run never started.")
        pinned = await runtime.pinned(at.tenant, at.run)
        if signal.name == "event":
            return await _event(runtime, pinned, _parse(Event, "event", body), exact, mark)
        if signal.name not in ("approve", "reject", "resolve", "decide"):
            raise NotFound(
                f"There is no signal {signal.name[:100]!a}. Use approve, reject, resolve or event."
            )
        if isinstance(body, dict) and signal.name != "decide":
            if body.get("decision", signal.name) != signal.name:
                raise InvalidInput(f'The signal is {signal.name}, but its "decision" says otherwise.')
            body = body | {"decision": signal.name}
        return await _decide(runtime, pinned, at, _parse(Decision, signal.name, body), exact, mark)
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        if isinstance(error, WriteConflict):
            raise
        with logs.about(tenant=run.tenant, run=run.id):
            logger.info("A signal is refused: %s.", error.code)
        position = f"!refused:{mark}"
        if not await ledger.at([position], bodies=False):
            said = {
                "signal": signal.name[:100],
                "body": _WITHHELD
                if _has_secrets(runtime.app.pipelines.get(run.pipeline))
                else payloads.as_text(body)[:10_000],
                "reason": str(error),
            }
            await ledger.append([NewEntry(kinds.Refused(code=error.code), position, said, topic="refused")])
        named = given["id"][:100] if isinstance(given.get("id"), str) else None
        # After a reset the decision is old, but the workflow has yet to hear of it.
        wake = named if isinstance(error, Conflict) else None
        return Receipt(wake=wake, named=named, code=error.code, reason=str(error))


def _has_secrets(pipeline: Pipeline | None) -> bool:
    return pipeline is not None and has_secrets(pipeline.describe())


def _parse(kind: Any, name: str, body: Any) -> Any:
    shape = _SHAPES.get(name, '{"id": "REQUEST", "by": "NAME"}')
    if not isinstance(body, dict):
        got = body[:200] if isinstance(body, str) else "It had none." if body is None else ""
        raise InvalidInput(f"The body of {name} must be one JSON object, such as {shape}. {got}".strip())
    try:
        return kind.model_validate(payloads.checked(body, f"The body of {name}"))
    except ValidationError as error:
        raise InvalidInput(f"The body of {name} does not fit {shape}: {problems(error)}.") from None


async def _decide(
    runtime: Runtime, pinned: PinnedRun, at: ActivityInput, decision: Decision, exact: Any, mark: str
) -> Receipt:
    if pinned.plan.api_decisions_only and not requests.vouched(pinned.ledger, decision):
        raise Forbidden("This pipeline takes decisions only through the HTTP API.")
    happened = Stored(decision.happened, None if decision.edits else exact)
    if decision.decision == "resolve" and not decision.retry:
        happened = _resolution(
            runtime, await requests.find(runtime.database, at.tenant, decision.id), at, happened
        )
        await files.take(pinned.ledger, happened.data)
    edited = await _edited(runtime, pinned, decision, exact, mark) if decision.edits else None
    decided = await decisions.record(pinned.ledger, decision, mark, happened, edited)
    faults.reach("after_decision", at, decided.request.entry.facts.tool)
    if not decided.closed:
        # No request is named as decided, so the VMs stay parked. After an edit, the step looks again.
        return Receipt(wake=WAKE if decided.edited else None)
    if decided.moves_debts:
        await waking.debts(runtime, pinned.ledger)
    return Receipt(wake=RELOAD if decided.ends_run else decided.request.id, request=True)


async def _edited(
    runtime: Runtime, pinned: PinnedRun, decision: Decision, exact: Any, mark: str
) -> voting.Edited | None:
    """Validate the decision's edits, unless its signal has been handled before."""
    request = await requests.again(pinned.ledger, decision.id)
    if await voting.recorded(pinned.ledger, request, mark):
        return None
    await voting.check(pinned.ledger, request, decision)
    asked = request.entry
    at = ActivityInput(
        tenant=pinned.ledger.tenant, run=str(request.run), epoch=asked.epoch, path=asked.step or ""
    )
    if "@http:" in asked.position:
        return http_arguments.edited(asked, Stored(decision.edits, exact))
    return await edits.validated(ActivityContext(runtime, pinned, at), asked, Stored(decision.edits, exact))


def _resolution(runtime: Runtime, request: Request, at: ActivityInput, happened: Stored) -> Stored:
    """Validate a person's result against the call's return type.

    A result that does not fit is refused now, while the request is still open for another.
    """
    pipeline, entry = runtime.app.pipelines.get(request.pipeline), request.entry
    # Any other fault in the decision is reported when it is recorded.
    if not pipeline or (str(request.run), request.status) != (at.run, "open") or request.kind == "question":
        return happened
    contract = pipeline.result_of(split_path(entry.step or "")[0], entry.facts.tool)
    return _admitted(contract, happened, f"The result does not fit {entry.facts.tool}")


def _admitted(contract: Contract | None, value: Stored, what: str) -> Stored:
    if contract is None:
        return value
    try:
        return contract.admit(value)
    except Misfit as error:
        raise wrong_shape(what, str(error), contract.schema) from None


async def _event(runtime: Runtime, pinned: PinnedRun, event: Event, exact: Any, mark: str) -> Receipt:
    """Record an event for a Wait step, or a callback for the call whose key is the event's name."""
    is_wait = split_path(event.name)[0] in pinned.plan.steps
    intent = None if is_wait else await effects.with_key(pinned.ledger, event.name)
    contract, what = _type_of_event(runtime, pinned, event, intent)
    given = _masked_result(runtime, pinned, intent, Stored(event.value, exact))
    value = await off_loop(lambda: _admitted(contract, given, what), event.value)
    if contract and holds_files(contract) and is_wait:
        await files.require(runtime.database, pinned.ledger.tenant, value.data, pinned.ledger)
    identity = pinned.ledger.digest([event.name, event.id]) if event.id else mark
    answers = intent if intent and intent.topic == "effect" and intent.seq > pinned.inherited else None
    async with pinned.ledger.locked() as ledger:
        stream = await ledger.stream(f"!event:{identity}")
        repeated = bool(stream.entries)
        facts = kinds.EventRepeated(signal=mark) if repeated else kinds.Event(signal=mark)
        event_entry = NewEntry(facts, stream.position, value, topic=event_topic(event.name))
        await files.take(ledger, value.data)
        effect, call = await effects.of_call(ledger, answers) if answers else (None, None)
        if any(entry.facts.signal == mark for entry in stream.all(kinds.Delivered)):
            pass
        elif effect and call and not repeated:
            await outside.record(ledger, effect, call, event_entry)
        else:
            await ledger.append([event_entry])
    # This is done even for a signal that was recorded before, since that worker may have died before this
    # point.
    if effect and effect.debt.last:
        await waking.debts(runtime, pinned.ledger)
    # A callback wakes every step, because a call in doubt waits for its request, not for its key.
    return Receipt(wake=event.name if is_wait else WAKE)


def _masked_result(
    runtime: Runtime, pinned: PinnedRun, intent: Entry[kinds.Intent] | None, value: Stored
) -> Stored:
    """Mask the secrets in a call's result, which a sender without the database could not do."""
    pipeline = runtime.app.pipelines.get(pinned.plan.pipeline)
    contract = pipeline and intent and pipeline.result_of(split_path(intent.step or "")[0], intent.facts.tool)
    return masked(value, contract.schema) if contract else value


def _type_of_event(
    runtime: Runtime, pinned: PinnedRun, event: Event, intent: Entry[kinds.Intent] | None
) -> tuple[Contract | None, str]:
    """The type that the event's value must have, if this worker knows it, and the start of a refusal."""
    pipeline = runtime.app.pipelines.get(pinned.plan.pipeline)
    code = pipeline.code if pipeline else {}
    waits = {name: node for name, node in pinned.plan.steps.items() if node.kind == "wait" and node.gives}
    name, scope = split_path(event.name)
    if name not in waits:
        if intent:
            step = code.get(split_path(intent.step or "")[0])
            typed = isinstance(step, Step) and step.name == intent.facts.tool
            return (step.result if step and typed else None), f"The value does not fit the step {intent.step}"
        raise NotFound(
            f"No step waits for an event {event.name!a}, and no call has that key. "
            f"The run's events are: {', '.join(waits) or 'none'}."
        )
    items = [frame for frame in frames(scope) if frame[0] == "["]
    depth = pinned.plan.partitions[name].depth
    if "".join(items) != scope or len(items) != depth:
        raise InvalidInput(
            f"Name the event {name + '[N]' * depth!r}" + (", with the item's index." if depth else ".")
        )
    wait = code.get(name)
    return wait.event if isinstance(wait, Wait) else None, f"The value of the event {name!r} does not fit"
