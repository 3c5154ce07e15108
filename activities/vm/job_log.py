"""Keeps a job's held requests in its run's ledger, and sends each at most once."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from perdure.activities.calls import held_requests, http_arguments
from perdure.activities.calls.held_requests import HeldRequest
from perdure.activities.core.context import ActivityContext
from perdure.activities.vm import model_calls
from perdure.activities.vm.egress import REHEARSAL, LedgerEgress, outlasting_restart, sandbox_of
from perdure.store import outages, vms
from perdure.store.database import ConflictIsOpen
from perdure.store.ledger import Ledger, effects, files, kinds, relatives, requests
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.vmhost.egress import EgressRequest, Outcome
from perdure.vmhost.egress.job_log import ModelCall, WholeReply, WholeRequest
from perdure.vmhost.egress.messages import Headers
from perdure.vmhost.egress.rules import Refused


@dataclass(frozen=True)
class LedgerJobs:
    """The proxy's `JobLog`, which says what each method is for."""

    egress: LedgerEgress

    @outlasting_restart
    async def hold(self, request: EgressRequest, whole: WholeRequest) -> str:
        ctx, sandbox = self.egress.context(request.vm), sandbox_of(request.vm)
        if whole.rule and ctx.run.rehearsal:
            await self.egress.record(request, Outcome(error=REHEARSAL, sent=False))
            raise Refused(403, f"the request was not sent: {REHEARSAL}")
        headers = _as_text(whole.headers)
        # Two requests that differ only in this header are meant as two.
        key = [value for name, value in headers if name.lower() == "idempotency-key"]
        alike = ctx.ledger.digest([request.command, whole.method, whole.url, request.body_sha256, key])[:32]
        async with ctx.ledger.locked() as ledger:
            await self._require_lease(ledger, request)
            last = await ledger.stream_from_last(held_requests.stored_at(alike), kinds.Held)
            earlier = last.last(kinds.Held)
            if earlier and whole.rule and await _is_retried(ledger, request, earlier):
                return earlier.facts.id
            id = f"{alike}-{int(earlier.facts.id.partition('-')[2]) + 1 if earlier else 0}"
            await files.save(ledger, whole.body)
            facts = kinds.Held(
                egress=sandbox,
                command=request.command,
                id=id,
                rule=whole.rule,
                needs_approval=whole.needs_approval,
            )
            shown = http_arguments.shown(whole.method, whole.url, headers, whole.body)
            stored = {"method": whole.method, "headers": headers, "shown": shown}
            await ledger.append([ctx.new_entry(facts, stored, position=last.position)], epoch=ctx.epoch)
        return id

    @outlasting_restart
    async def held(self, vm: str, id: str) -> WholeRequest:
        ledger = self.egress.context(vm).ledger
        held = await _load(ledger, vm, id)
        headers, facts = _as_bytes(held.entry.payload["headers"]), held.entry.facts
        method, url = held.arguments["method"], held.arguments["url"]
        return WholeRequest(method, url, headers, await held.body(ledger), facts.rule, facts.needs_approval)

    async def begin(self, request: EgressRequest) -> WholeReply | Literal["send", "hold"]:
        # A commit may land though its connection broke. An intent that this call has tried is not yet sent.
        attempted: list[NewEntry] = []
        return await outlasting_restart(self._begin)(request, attempted)

    async def _begin(
        self, request: EgressRequest, attempted: list[NewEntry]
    ) -> WholeReply | Literal["send", "hold"]:
        ctx = self.egress.context(request.vm)
        async with ctx.ledger.locked() as ledger:
            await self._require_lease(ledger, request)
            await relatives.lock(ledger)
            held = await _load(ledger, request.vm, request.id)
            intent = held.stream.last(kinds.HttpIntent)
            if intent and any(each.facts == intent.facts for each in attempted):
                return "send"
            due = await held_requests.due(ctx, ledger, held)
            saved = (await ledger.stream_from_last(ctx.position, kinds.Midway, kinds.ParkedMidway)).last(
                kinds.MidCommand
            )
            if due == "ask" or (due == "send" and not (saved and request.id in saved.facts.held)):
                return "hold"
            if due == "send":
                if held.arguments["body_sha256"] != request.body_sha256:
                    return "hold"
                entries = _intent(ctx, held, request)
                attempted.append(entries[-1])
                try:
                    await ledger.append(entries, epoch=ctx.epoch, onto=held.stream)
                except ConflictIsOpen:
                    raise Refused(
                        503, "the run starts no effect until a person has settled a conflict"
                    ) from None
                return "send"
            answer = await _on_record(ledger, held)
        # Raised outside the transaction, so that a doubt which it opened is committed.
        if isinstance(answer, Refused):
            raise answer
        return answer

    async def finish(self, request: EgressRequest, outcome: Outcome, reply: WholeReply | None = None) -> None:
        async def write() -> None:
            kept = None
            if reply:
                sha256 = await files.save(self.egress.context(request.vm).ledger, reply.body)
                kept = {"headers": _as_text(reply.headers), "sha256": sha256}
            await self.egress.write_outcome(request, outcome, kept)

        await outages.outlast(write, f"The answer to a request from {request.vm}")

    @outlasting_restart
    async def delivered(self, request: EgressRequest) -> None:
        ctx = self.egress.context(request.vm)
        held = await _load(ctx.ledger, request.vm, request.id)
        facts = held.origin().extend(kinds.Delivery, token=request.token, follows=request.snapshot)
        await ctx.ledger.append([held.new_entry(ctx, facts)], epoch=ctx.epoch)

    @outlasting_restart
    async def model_call(self, request: EgressRequest, whole: WholeRequest) -> ModelCall | None:
        ctx = self.egress.context(request.vm)
        await self._require_lease(ctx.ledger, request)
        return await model_calls.prepare(ctx, request, whole)

    async def _require_lease(self, ledger: Ledger, request: EgressRequest) -> None:
        if not await vms.holds(ledger, request.vm, request.token):
            raise Refused(403, "this VM was superseded")


async def _load(ledger: Ledger, vm: str, id: str) -> HeldRequest:
    for held in await held_requests.load(ledger, sandbox_of(vm), [id]):
        return held
    raise Refused(403, "no such request is held")


def _intent(ctx: ActivityContext, held: HeldRequest, request: EgressRequest) -> list[NewEntry]:
    """Make the intent of a held request, and the entry that spends its approval with it."""
    last = held.stream.last(kinds.Cleared)
    cleared = last.facts if last else kinds.Cleared()
    facts = held.origin().extend(
        kinds.HttpIntent,
        tool=held.tool,
        effect="once",
        key=ctx.key(held.stream.position),
        follows=request.snapshot,
        token=request.token,
        scheduled=time.time(),
        gated=cleared.approval is not None,
        repeats=cleared.repeats,
        relatives=cleared.relatives,
    )
    used = [held.new_entry(ctx, kinds.Used(request=cleared.approval))] if cleared.approval else []
    return [*used, replace(held.new_entry(ctx, facts, held.arguments), topic="effect")]


async def _on_record(ledger: Ledger, held: HeldRequest) -> WholeReply | Refused:
    """Return what the guest is told of a request that has been sent or refused."""
    intent, done = held.stream.last(kinds.Intent), held.stream.last(kinds.HttpCompletion)
    if intent is None:
        refusal = held.stream.last(kinds.Egress)
        return Refused(403, refusal.payload["error"] if refusal else REHEARSAL)
    if done and (reply := done.payload.get("reply")):
        assert done.facts.status
        return WholeReply(
            done.facts.status, _as_bytes(reply["headers"]), await files.load(ledger, reply["sha256"])
        )
    if done and done.facts.status:
        return Refused(
            502, f"the server has answered this with {done.facts.status}, but its reply was not kept"
        )
    effect = await effects.of_intent(ledger, intent.seq)
    if effect.status == "not_happened":
        return Refused(502, "the request did not reach the server")
    if (
        effect.status == "in_doubt"
        and not effect.inherited_from
        and not await requests.open_about(ledger, intent)
    ):
        await ledger.append([effects.doubt(intent, "Its VM host stopped while it was being sent.")])
    return Refused(502, "the server may have received the request, so it is not sent again")


async def _is_retried(ledger: Ledger, request: EgressRequest, earlier: Entry[kinds.Held]) -> bool:
    """Whether the same request again is a retry: the first may land or has, and no client had its reply."""
    held = await _load(ledger, request.vm, earlier.facts.id)
    intent, delivery = held.stream.last(kinds.Intent), held.stream.last(kinds.Delivery)
    if delivery:
        # A VM that was restored from before the delivery has forgotten it.
        return delivery.facts.token != request.token and delivery.facts.follows == request.snapshot
    return not intent or (await effects.of_intent(ledger, intent.seq)).status != "not_happened"


def _as_text(headers: Headers) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]


def _as_bytes(headers: list[list[str]]) -> Headers:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
