"""Puts a signal to the ledger. One that is refused is recorded too, with the reason."""

from typing import Any
from uuid import UUID

from pydantic import ValidationError

from perdure.activities import events, faults
from perdure.activities.runtime import Pinned, Runtime
from perdure.definitions import Wait
from perdure.definitions.values import problems
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.messages.calls import STORED, Delivery, Receipt, Ref
from perdure.messages.positions import frames, split_path
from perdure.messages.signals import RELOAD, WAKE, Decision, Event
from perdure.store import payloads, requests, runs
from perdure.store.database import Erased, Moved
from perdure.store.entries import Draft

_SHAPES = {
    "decide": '{"id": "REQUEST", "decision": "approve", "by": "NAME"}',
    "event": '{"name": "STEP", "value": ...}',
}


async def deliver(runtime: Runtime, message: Any) -> Receipt:
    delivery = Delivery.model_validate(message)
    ref, signal = delivery.ref, delivery.signal
    try:
        run = await runs.by_uid(runtime.database, ref.tenant, UUID(ref.run))
        ledger = run.ledger(runtime.database)
    except Erased as error:
        return Receipt(code=error.code, reason=str(error))
    body = signal.body
    if isinstance(body, dict) and isinstance(body.get(STORED), int):
        body = next(
            (entry.payload for entry in await ledger.numbered([body[STORED]]) if entry.kind == "signal"), body
        )
    given = body if isinstance(body, dict) else {}
    # The client's nonce, where there is one, lets it find the fate of what it sent.
    nonce = given.get("nonce")
    mark = (
        nonce
        if isinstance(nonce, str) and nonce.isalnum() and nonce.isascii()
        else ledger.digest([signal.id, body])
    )
    try:
        if not run.opened:
            raise NotFound("The run never started.")
        pinned = await runtime.pinned(ref.tenant, ref.run)
        if signal.name == "event":
            return await _event(runtime, pinned, _parse(Event, "event", body), mark)
        if signal.name not in ("approve", "reject", "resolve", "decide"):
            raise NotFound(
                f"There is no signal {signal.name[:100]!a}. Use approve, reject, resolve or event."
            )
        if isinstance(body, dict) and signal.name != "decide":
            if body.get("decision", signal.name) != signal.name:
                raise InvalidInput(f'The signal is {signal.name}, but its "decision" says otherwise.')
            body = body | {"decision": signal.name}
        return await _decide(runtime, pinned, ref, _parse(Decision, signal.name, body), mark)
    except (InvalidInput, NotFound, Conflict, Forbidden) as error:
        if isinstance(error, Moved):
            raise
        position = f"!refused:{mark}"
        if not await ledger.at([position], bodies=False):
            said = {
                "signal": signal.name[:100],
                "body": payloads.as_text(body)[:10_000],
                "reason": str(error),
            }
            await ledger.append([Draft("refused", position, {"code": error.code}, said, topic="refused")])
        named = given["id"][:100] if isinstance(given.get("id"), str) else None
        # After a reset the decision is old, but the workflow has yet to hear of it.
        wake = named if isinstance(error, Conflict) else None
        return Receipt(wake=wake, named=named, code=error.code, reason=str(error))


def _parse(kind: Any, name: str, body: Any) -> Any:
    shape = _SHAPES.get(name, '{"id": "REQUEST", "by": "NAME"}')
    if not isinstance(body, dict):
        got = body[:200] if isinstance(body, str) else "It had none." if body is None else ""
        raise InvalidInput(f"The body of {name} must be one JSON object, such as {shape}. {got}".strip())
    try:
        return kind.model_validate(payloads.checked(body, f"The body of {name}"))
    except ValidationError as error:
        raise InvalidInput(f"The body of {name} does not fit {shape}: {problems(error)}.") from None


async def _decide(runtime: Runtime, pinned: Pinned, ref: Ref, decision: Decision, mark: str) -> Receipt:
    if pinned.plan.api_decisions_only and not requests.vouched(pinned.ledger, decision):
        raise Forbidden("This pipeline takes decisions only through the HTTP API.")
    async with pinned.ledger.locked() as ledger:
        request = await requests.decide(ledger, decision, mark)
        ends = request.kind == "conflict" and decision.decision == "reject"
        if ends and not (await runs.current(ledger)).ended:
            outcome = {
                "message": "A conflict was rejected.",
                "detail": f"By {decision.by}. {decision.reason}".strip(),
            }
            await runs.end(ledger, "rejected", outcome, None)
    faults.reach("after_decision", ref, request.entry.facts.get("tool", ""))
    return Receipt(wake=RELOAD if ends else request.id, request=True)


async def _event(runtime: Runtime, pinned: Pinned, event: Event, mark: str) -> Receipt:
    await _check_event(runtime, pinned, event)
    ledger = pinned.ledger
    identity = ledger.digest([event.name, event.id]) if event.id else mark
    stream = await ledger.stream(f"!event:{identity}")
    if not any(entry.facts["signal"] == mark for entry in stream):
        kind = "event_repeated" if stream.entries else "event"
        draft = Draft(kind, stream.position, {"signal": mark}, event.value, topic=events.topic(event.name))
        await ledger.append([draft], onto=stream)
    # A call that is in doubt sleeps on its request, not on its key.
    return Receipt(wake=event.name if split_path(event.name)[0] in pinned.plan.steps else WAKE)


async def _check_event(runtime: Runtime, pinned: Pinned, event: Event) -> None:
    waits = {name: node for name, node in pinned.plan.steps.items() if node.kind == "wait" and node.gives}
    name, scope = split_path(event.name)
    if name not in waits:
        plain = event.name.isascii() and event.name.isprintable()
        if plain and (intent := await pinned.ledger.with_key(event.name)):
            events.check_callback(runtime, pinned, intent, event.value)
            return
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
    pipeline = runtime.app.pipelines.get(pinned.plan.pipeline)
    code = pipeline.code.get(name) if pipeline else None
    try:
        if isinstance(code, Wait) and code.event:
            code.event.load(event.value)
    except ValidationError as error:
        raise InvalidInput(f"The value of the event {name!r} does not fit: {problems(error)}.") from None
