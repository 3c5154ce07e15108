"""A tool call as the model asked for it, read from the reply in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perdure.activities.core import workspace
from perdure.activities.core.context import ActivityContext, Answer
from perdure.context.conversation import frame_of
from perdure.messages.calls import Outcome
from perdure.messages.positions import position_of
from perdure.store.database import LedgerBehind
from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.values import Contract, Misfit, Stored


@dataclass(frozen=True)
class RequestedCall:
    ctx: ActivityContext
    stream: Stream
    # The prompt that the model was answering.
    frame: Entry
    recorded: dict[str, Any]

    @classmethod
    async def read(cls, ctx: ActivityContext) -> "RequestedCall":
        turn, own = await ctx.tail.streams(ctx.ledger, position_of(ctx.path, ctx.ref.turn), ctx.position)
        reply, frame = turn.last("completion"), frame_of(turn)
        if reply is None or frame is None or (ctx.ref.index or 0) >= len(reply.payload["calls"]):
            raise LedgerBehind(f"the ledger has no call {ctx.position}")
        return cls(ctx, own, frame, reply.payload["calls"][ctx.ref.index])

    @property
    def name(self) -> str:
        return str(self.recorded["name"])

    async def complete(
        self,
        value: Any,
        before: Sequence[NewEntry] = (),
        after: Sequence[NewEntry] = (),
        *,
        outcome: str = "ok",
        ledger: Ledger | None = None,
        **facts: Any,
    ) -> Outcome:
        """Settle a call that needed no intent, since nothing left the database."""
        facts["outcome"] = outcome
        if outcome != "unknown":
            facts["tool"] = self.name
        await self.ctx.commit(
            [*before, self.ctx.new_entry("completion", facts, value), *after], self.stream, ledger
        )
        return Outcome()

    async def arguments(self, contract: Contract) -> Any:
        """The typed arguments. If the call must not run, it is settled here with the reason."""
        problem = self.recorded.get("problem")
        if problem is None:
            try:
                loaded = contract.parse(self.recorded["arguments"])
            except Misfit as error:
                problem = f"The arguments do not fit: {error}"
        if problem:
            raise Answer(await self.complete(f"Not run. {problem}.", self._withdrawal(), outcome="invalid"))
        if not self.stream.entries and await workspace.rewound_since(self.ctx, self.frame):
            raise Answer(await self.complete(workspace.STALE_CALL, outcome="stale"))
        return loaded

    async def stored(self, contract: Contract, arguments: Any) -> Stored:
        """Arguments that fit but can't be stored are the type's fault, which no model can mend."""
        try:
            return contract.store(arguments)
        except Misfit as error:
            await self.ctx.fail(f"The arguments of {self.name} can't be stored:", str(error))

    def _withdrawal(self) -> list[NewEntry]:
        return self.stream.withdrawal("the call no longer fits the tool's parameters", self.ctx.ref.epoch)
