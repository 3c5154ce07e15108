"""Finds the standing effects that a call would repeat: its own run's rolled-back ones, and its relatives'."""

from dataclasses import dataclass
from typing import Any

from perdure.activities.calls.attempts import Invocation, Permission
from perdure.store.database import WriteConflict
from perdure.store.ledger import Ledger, effects, relatives
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.relatives import RelativesCall


@dataclass(frozen=True)
class Repeats:
    """The effects that a call would repeat."""

    own: Effect | None = None
    # None if relatives were not looked at. The database then refuses the intent of a run that has any.
    theirs: list[RelativesCall] | None = None

    @property
    def earlier(self) -> Effect | None:
        """The effect to show as the one that is repeated: the run's own, or else a relative's."""
        return self.own or next((call.effect for call in self.theirs or ()), None)

    @property
    def keys(self) -> dict[str, str]:
        """For each relative's call, by its key, the run that made it."""
        return {call.key: call.run_id for call in self.theirs or ()}

    @property
    def shared(self) -> dict[str, str]:
        """`keys`, and an inherited call that was rolled back, since its maker can attempt it again."""
        own = self.own
        return self.keys | ({own.key: own.inherited_from} if own and own.key and own.inherited_from else {})

    def permission(self, gated: bool = False) -> Permission:
        """A `Permission` that names these effects, so that no later call counts as their repeat."""
        relatives = None if self.theirs is None else list(self.keys)
        return Permission(gated, self.own.intent.seq if self.own else 0, relatives)

    def shown(self) -> dict[str, Any]:
        """The fields that describe the repeat in a request for consent."""
        why = ["An earlier call of this tool was rolled back, but its effect still stands."] * bool(self.own)
        why += [
            f"The run {run!r}, which shares this run's past, has made this call."
            for run in self.keys.values()
        ]
        if self.own:
            return {"repeats": self.own.describe(), "why": " ".join(why)}
        return {"repeats": self.theirs[0].reference(), "why": " ".join(why)} if self.theirs else {}


async def find(call: Invocation, with_relatives: bool) -> Repeats:
    """The effects that the call would repeat. Relatives' are looked for only if `with_relatives`."""
    own = await _own(call, call.ctx.ledger) if call.ctx.epoch else None
    return Repeats(own, await _theirs(call, call.ctx.ledger) if with_relatives else None)


async def require_no_more(call: Invocation, known: Repeats, ledger: Ledger) -> None:
    """Raise `WriteConflict` if the call would now repeat a relative's call that `known` lacks.

    `ledger` must be locked, and the intent must follow in the same transaction.
    """
    await relatives.lock(ledger)
    own = await _own(call, ledger) if call.ctx.run.inherited else None
    if Repeats(own, await _theirs(call, ledger)).shared.keys() - known.shared.keys():
        raise WriteConflict


async def _theirs(call: Invocation, ledger: Ledger) -> list[RelativesCall]:
    return await relatives.calls_like(ledger, call.tool, call.ctx.path, call.arguments)


async def rolled_back(call: Invocation, ledger: Ledger) -> list[Effect]:
    """The run's rolled-back effects that were made by the same tool."""
    return [effect for effect in await effects.rolled_back(ledger) if effect.tool == call.tool]


async def _own(call: Invocation, ledger: Ledger) -> Effect | None:
    """A rolled-back call of the same tool, from this step or with these arguments, not yet repeated."""
    candidates = await rolled_back(call, ledger)
    if not candidates:
        return None
    live = await effects.intents(ledger, bodies=False)
    repeated = {entry.facts.repeats for entry in live if entry.position != call.stream.position}
    unclaimed = [effect for effect in candidates if effect.intent.seq not in repeated]
    alike = [effect for effect in unclaimed if effect.intent.value.same(call.arguments)]
    return next(iter(alike or [effect for effect in unclaimed if effect.intent.step == call.ctx.path]), None)
