"""Passes a `Command`'s output on to readers while it runs, as the draft of a model's reply is."""

import codecs

from perdure.activities.core.context import ActivityContext
from perdure.errors import PerdureError
from perdure.logs import logger
from perdure.store.ledger import drafts

# Once a draft is this long, the next attempt starts a new one from the latest output.
_FULL_CHARACTERS = 256 * 1024


class LiveOutput:
    def __init__(self, ctx: ActivityContext) -> None:
        self._ctx = ctx
        self._attempt = self._pieces = self._characters = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def is_full(self) -> bool:
        return self._characters > _FULL_CHARACTERS

    async def belong_to(self, attempt: int) -> None:
        """Write to the draft of the attempt that began at this entry, and delete those before it."""
        if attempt != self._attempt:
            self._attempt, self._pieces, self._characters = attempt, 0, 0
            await drafts.remove(self._ctx.ledger, self._ctx.path, attempt - 1)

    async def add(self, data: bytes) -> None:
        ctx, text = self._ctx, self._decoder.decode(data)
        try:
            await drafts.add(
                ctx.ledger, ctx.path, ctx.turn or 0, self._attempt, self._pieces, [("text", text)]
            )
        except PerdureError as error:
            logger.info("A piece of a command's output is not streamed. %s", error)
        else:
            self._pieces, self._characters = self._pieces + 1, self._characters + len(text)

    async def close(self) -> None:
        """Delete the draft, once the ledger has the output."""
        await drafts.remove(self._ctx.ledger, self._ctx.path, self._attempt)
