"""Reads and changes a board. A change is made under the run's lock, with its call's completion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled, code_does_not_fit
from perdure.context import board_text, parts
from perdure.context.board import FORMAT, Contents, load, settings, topic
from perdure.definitions import Agent
from perdure.definitions.board import Board
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import NewEntry


def board_of(ctx: ActivityContext) -> Board:
    """The board that this step's agent uses."""
    for each in ctx.code(Agent).builtins:
        if isinstance(each, Board):
            return each
    raise code_does_not_fit(f"The agent {ctx.name!r} no longer has a board.")


async def current(ctx: ActivityContext, board: Board, ledger: Ledger | None = None) -> Contents:
    """The board's contents, brought up to date from the ledger.

    The worker's activities share the object, so it holds only committed entries, and may change at any await.
    """
    key = ctx.run_uid, ctx.epoch, board.name
    known = ctx.runtime.boards.get(key)
    contents = await load(ledger or ctx.ledger, board.name, known)
    ctx.runtime.boards[key] = contents
    return contents


def unused(board: Board) -> Contents:
    """The contents of a board that no agent has touched yet."""
    contents = Contents(board.name)
    contents.open(**settings(board))
    return contents


def change(ctx: ActivityContext, board: Board, op: str, /, **payload: Any) -> NewEntry:
    """The entry that records the operation `op` on a board."""
    facts = kinds.BoardChange(board=board.name, op=op, format=FORMAT)
    return ctx.new_entry(facts, payload, topic=topic(board.name))


def opening(ctx: ActivityContext, board: Board, contents: Contents) -> list[NewEntry]:
    """The entry that opens the board, unless it is open already."""
    return [] if contents.opened else [change(ctx, board, "open", **settings(board))]


@dataclass
class Changes:
    """Collects the entries with which one call changes a board."""

    ctx: ActivityContext
    board: Board
    contents: Contents
    entries: list[NewEntry] = field(default_factory=list)

    def add(self, op: str, /, **payload: Any) -> None:
        self.entries.append(change(self.ctx, self.board, op, **payload))

    def warning(self, key: str) -> str | None:
        """A warning about a known failure. None if the agent was warned in an earlier turn, and insists."""
        failure, turn = self.contents.failures.get(key), self.ctx.turn or 0
        if failure is None or self.contents.told.get((self.ctx.path, key), turn) < turn:
            return None
        self.add("told", key=key, turn=turn)
        return f"this is a known failure. {parts.clip(board_text.failure_line(failure), 900)}"


async def commit(call: RequestedCall, decide: Callable[[Changes], str]) -> Handled:
    """Change the board and complete the call, in one transaction.

    `decide` sees the current board, adds its changes, and returns what the agent is told.
    """
    ctx, board = call.ctx, board_of(call.ctx)
    async with ctx.ledger.locked() as ledger:
        contents = await current(ctx, board, ledger)
        changes = Changes(ctx, board, contents, opening(ctx, board, contents))
        text = decide(changes)
        # The changes come before the completion, so that no rollback can keep the call and lose them.
        return await call.complete(text, changes.entries, ledger=ledger)
