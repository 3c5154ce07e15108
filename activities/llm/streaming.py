"""Passes a reply's text on to readers while the model writes it."""

import asyncio
from contextlib import suppress

from perdure.activities.core.context import ActivityContext
from perdure.errors import PerdureError
from perdure.logs import logger
from perdure.messages.models import TextKind
from perdure.store.ledger import drafts

# The first piece is written at once. Those that follow are gathered for this long.
_GATHER_SECONDS = 0.04


class DraftWriter:
    """Writes one attempt's text to the database in the background, so the model's stream never waits."""

    def __init__(self, ctx: ActivityContext, attempt: int) -> None:
        self._ctx, self._attempt = ctx, attempt
        self._gathered: list[tuple[TextKind, str]] = []
        self._changed, self._closed = asyncio.Event(), asyncio.Event()
        ctx.runtime.detach(self._write())

    def add(self, kind: TextKind, text: str) -> None:
        if self._gathered and self._gathered[-1][0] == kind:
            text = self._gathered.pop()[1] + text
        self._gathered.append((kind, text))
        self._changed.set()

    def close(self) -> None:
        """Call this once the attempt's reply or error is in the ledger. It removes the draft."""
        self._closed.set()
        self._changed.set()

    async def _write(self) -> None:
        ctx, written = self._ctx, 0
        try:
            while await self._changed.wait() and not self._closed.is_set():
                self._changed.clear()
                pieces, self._gathered = self._gathered, []
                await drafts.add(ctx.ledger, ctx.path, ctx.turn or 0, self._attempt, written, pieces)
                written += len(pieces)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), _GATHER_SECONDS)
        except PerdureError as error:
            logger.info("The rest of this reply is not streamed, and comes when it is whole. %s", error)
            await self._closed.wait()
        await drafts.remove(ctx.ledger, ctx.path, self._attempt)
