"""A tool call as the model asked for it, read from the reply in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perdure.activities.core import workspace
from perdure.activities.core.context import ActivityContext
from perdure.context.conversation import frame_of
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.positions import position_of
from perdure.store.database import LedgerBehind
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Contract, Misfit, Stored


@dataclass(frozen=True)
class Arguments:
    """A call's arguments, as the type that the tool declares."""

    value: Any


@dataclass(frozen=True)
class RequestedCall:
    """One tool call from a model's reply, with the ledger entries at its position."""

    ctx: ActivityContext
    # The entries at the call's own position.
    stream: Stream
    # The prompt that the model was answering.
    frame: Entry[kinds.Frame]
    # The call as it stands in the model's reply.
    recorded: dict[str, Any]

    @classmethod
    async def read(cls, ctx: ActivityContext) -> "RequestedCall":
        """Load the call at the context's position."""
        turn, own = await ctx.tail.streams(ctx.ledger, position_of(ctx.path, ctx.turn), ctx.position)
        reply, frame = turn.last(kinds.ModelReply), frame_of(turn)
        if reply is None or frame is None or (ctx.call_index or 0) >= len(reply.payload["calls"]):
            raise LedgerBehind(f"the ledger has no call {ctx.position}")
        return cls(ctx, own, frame, reply.payload["calls"][ctx.call_index])

    @property
    def name(self) -> str:
        return str(self.recorded["name"])

    async def context_limits(self) -> kinds.Rebuild:
        """The limits of the context from which the call was made."""
        base = await self.ctx.ledger.stream(position_of(self.ctx.path, self.frame.facts.base))
        return base.all(kinds.Rebuild)[-1].facts

    async def complete(
        self,
        value: Any,
        before: Sequence[NewEntry] = (),
        after: Sequence[NewEntry] = (),
        *,
        outcome: kinds.CallOutcome = "ok",
        ledger: Ledger | None = None,
        intent: int = 0,
        handoff: bool = False,
        compressed: bool | None = None,
    ) -> outcomes.Done:
        """Settle the call in one commit, with `value` as what the model is told.

        This is for a call that is not made, or that changes nothing outside the database.
        """
        facts = kinds.Completion(outcome=outcome, intent=intent, handoff=handoff, compressed=compressed)
        # A name that the model made up is its own text, so it stays out of the facts and the log.
        if outcome != "unknown":
            facts = replace(facts, tool=self.name)
        await self.ctx.commit([*before, self.ctx.new_entry(facts, value), *after], self.stream, ledger)
        if outcome != "ok":
            logger.info("The call of %s ends as %r.", facts.tool or "an unknown tool", outcome)
        return outcomes.Done()

    async def arguments(self, contract: Contract) -> Arguments | outcomes.Done:
        """The parsed arguments. If the call must not run, it is completed here with the reason instead."""
        problem = self.recorded.get("problem")
        if problem is None:
            try:
                parsed = contract.parse(self.recorded["arguments"])
            except Misfit as error:
                problem = f"The arguments do not fit: {error}"
        if problem:
            withdrawal = self.stream.withdrawal(
                "the call no longer fits the tool's parameters", self.ctx.epoch
            )
            return await self.complete(f"Not run. {problem}.", withdrawal, outcome="invalid")
        if not self.stream.entries and await workspace.rewound_since(self.ctx, self.frame):
            return await self.complete(workspace.STALE_CALL, outcome="stale")
        return Arguments(parsed)

    async def stored(self, contract: Contract, arguments: Any) -> Stored:
        """The arguments in stored form.

        If they fit but can't be stored, the step fails: that is the type's fault, not the model's.
        """
        try:
            return contract.store(arguments)
        except Misfit as error:
            await self.ctx.fail(f"The arguments of {self.name} can't be stored:", str(error))
