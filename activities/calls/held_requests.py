"""The ledger's side of a guest's request that the proxy holds: what it is, and what is due next for it.

The request itself is stored under a `!held` position, which no rollback undoes, since a snapshot that the run
goes back to may wait for it. Its approval, intent and reply are at the position of an ordinary call.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from perdure.activities.calls import http_arguments
from perdure.activities.calls.repeats import Repeats
from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import Ledger, effects, files, footing, kinds, relatives, requests
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import Entry, NewEntry, Stream, of_kind
from perdure.values import Stored

# `answer`: what the guest is told is on record. `ask`: an agent worker must look, and may ask a person.
Due = Literal["send", "answer", "ask"]
# A request that could not be sent this soon after its approval was rechecked is rechecked again.
FRESH_SECONDS = 120.0


def stored_at(id: str) -> str:
    """Return the position of a held request, which it shares with those that are just like it."""
    return f"!held:{id.partition('-')[0]}"


@dataclass(frozen=True)
class HeldRequest:
    entry: Entry[kinds.Held]
    # The entries of its call.
    stream: Stream

    @property
    def tool(self) -> str:
        return f"HTTP {self.entry.payload['method']}"

    @property
    def is_model_call(self) -> bool:
        return self.entry.facts.rule is None

    @property
    def arguments(self) -> dict[str, Any]:
        """The request as a person is shown it, with any edit."""
        request = self.stream.last(kinds.Request)
        asked = request and request.facts.kind == "approval" and request.payload["arguments"]
        shown: dict[str, Any] = asked or self.entry.payload["shown"]
        return shown

    async def body(self, ledger: Ledger) -> bytes:
        if self.arguments["body_sha256"] != self.entry.payload["shown"]["body_sha256"]:
            return http_arguments.edited_body(self.arguments["json"])
        return await files.load(ledger, self.arguments["body_sha256"])

    def new_entry(self, ctx: ActivityContext, facts: kinds.Facts, payload: Any = ...) -> NewEntry:
        return ctx.new_entry(facts, payload, position=self.stream.position)

    def origin(self) -> kinds.FromGuest:
        return kinds.FromGuest(egress=self.entry.facts.egress, command=self.entry.facts.command)


async def load(ledger: Ledger, sandbox: str, ids: Iterable[str]) -> list[HeldRequest]:
    """Return this VM's held requests with these ids, oldest first. A guest may name any id."""
    wanted = set(ids)
    stored = of_kind(await ledger.at([stored_at(id) for id in wanted]), kinds.Held) if wanted else []
    own = [entry for entry in stored if entry.facts.id in wanted and entry.facts.egress == sandbox]
    streams = await ledger.streams(*(f"{sandbox}@http:{entry.facts.id}" for entry in own)) if own else []
    return [HeldRequest(entry, stream) for entry, stream in zip(own, streams, strict=True)]


async def due(ctx: ActivityContext, ledger: Ledger, held: HeldRequest) -> Due:
    """Say what must happen next to a held request."""
    if held.stream.last(kinds.Intent, kinds.Egress) or (ctx.run.rehearsal and not held.is_model_call):
        return "answer"
    cleared = held.stream.last(kinds.Cleared)
    request = held.stream.last(kinds.AboutRequest)
    if cleared and (
        cleared.epoch != ctx.epoch
        or (request is not None and request.seq > cleared.seq)
        or (await ledger.now() - cleared.at).total_seconds() > FRESH_SECONDS
    ):
        return "ask"
    if held.is_model_call:
        return "send" if cleared else "ask"
    if any(each.kind == "conflict" for each in await requests.of_run(ledger, "open")):
        return "ask"
    if ctx.may_have_debts and await footing.obstacle(ledger, lock=ledger.connection is not None):
        return "ask"
    repeats = await repeated(ctx, ledger, held)
    if cleared is None:
        return "ask" if held.entry.facts.needs_approval or repeats.earlier or held.stream.entries else "send"
    own_is_known = repeats.own is None or repeats.own.intent.seq == cleared.facts.repeats
    return "send" if own_is_known and repeats.keys.keys() <= set(cleared.facts.relatives) else "ask"


async def any_to_ask(ctx: ActivityContext, sandbox: str, ids: Iterable[str]) -> bool:
    return "ask" in [await due(ctx, ctx.ledger, held) for held in await load(ctx.ledger, sandbox, ids)]


async def repeated(ctx: ActivityContext, ledger: Ledger, held: HeldRequest) -> Repeats:
    """Find the standing effects with the same method and URL, of which the program can't know."""

    def alike(effect: Effect) -> bool:
        return effect.tool == held.tool and (effect.intent.payload or {}).get("url") == held.arguments["url"]

    found = await effects.rolled_back(ledger) if ctx.epoch else []
    lost = await forgotten(ledger, held.entry.facts.egress)
    if ctx.node.kind == "command" and ctx.turn:
        # The step has failed, and its program is being run again from its start.
        own = of_kind(await ledger.of_steps("effect", [ctx.path]), kinds.HttpIntent)
        lost |= {each.seq for each in own if each.facts.command != held.entry.facts.command}
    found += await effects.with_status(ledger, await ledger.numbered(lost)) if lost else []
    if found := [effect for effect in found if alike(effect) and effect.stands]:
        claimed = {entry.facts.repeats for entry in await effects.intents(ledger, bodies=False)}
        found = [effect for effect in found if effect.intent.seq not in claimed]
        found.sort(key=lambda effect: effect.intent.payload["body_sha256"] != held.arguments["body_sha256"])
    theirs = await relatives.calls_like(ledger, held.tool, ctx.path, Stored(held.arguments))
    # An erased relative's call has no URL left to compare.
    return Repeats(
        next(iter(found), None), [c for c in theirs if alike(c.effect) or not c.effect.intent.payload]
    )


def losses_position(sandbox: str) -> str:
    """The position of a VM's losses. No rollback undoes a "!" position, as none takes a request back."""
    return f"!lost:{sandbox}"


async def forgotten(ledger: Ledger, sandbox: str) -> set[int]:
    """The intents of the effects that this VM has forgotten through losses, as entry numbers."""
    entries = await ledger.at([losses_position(sandbox)], bodies=False)
    return {seq for entry in of_kind(entries, kinds.Rewound) for seq in entry.facts.requests or ()}
