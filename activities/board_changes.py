"""Changing a board. A change is decided under the run's lock, and committed with its call's completion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.asked_call import AskedCall
from perdure.activities.site import Site, blocked
from perdure.context import board_text, parts
from perdure.context.board import FORMAT, Contents, load, settings, topic
from perdure.definitions import Agent
from perdure.definitions.board import Board
from perdure.messages.calls import Outcome
from perdure.store.entries import Draft
from perdure.store.ledger import Ledger


def board_of(site: Site) -> Board:
    for each in site.code(Agent).builtins:
        if isinstance(each, Board):
            return each
    raise blocked(f"The agent {site.name!r} no longer has a board.")


async def current(site: Site, board: Board, ledger: Ledger | None = None) -> Contents:
    """Shared by the worker's activities, so it holds committed entries only, and may move on at any await."""
    key = site.ref.run, site.ref.epoch, board.name
    known = site.runtime.boards.get(key)
    contents = await load(ledger or site.ledger, board.name, known)
    site.runtime.boards.put(key, contents)
    return contents


def change(site: Site, board: Board, op: str, /, **payload: Any) -> Draft:
    facts = {"board": board.name, "op": op, "format": FORMAT}
    return site.draft("board", facts, payload, topic=topic(board.name))


def opening(site: Site, board: Board, contents: Contents) -> list[Draft]:
    return [] if contents.opened else [change(site, board, "open", **settings(board))]


@dataclass
class Changes:
    site: Site
    board: Board
    contents: Contents
    drafts: list[Draft] = field(default_factory=list)

    def add(self, op: str, /, **payload: Any) -> None:
        self.drafts.append(change(self.site, self.board, op, **payload))

    def warning(self, key: str) -> str | None:
        """A known failure in words, unless the agent heard of it in an earlier turn and so insists."""
        failure, turn = self.contents.failures.get(key), self.site.ref.turn or 0
        if failure is None or self.contents.told.get((self.site.path, key), turn) < turn:
            return None
        self.add("told", key=key, turn=turn)
        return f"this is a known failure. {parts.clip(board_text.failure_line(failure), 900)}"


async def commit(call: AskedCall, decide: Callable[[Changes], str]) -> Outcome:
    """`decide` sees the board as it stands, and returns what the agent is told."""
    site, board = call.site, board_of(call.site)
    async with site.ledger.locked() as ledger:
        contents = await current(site, board, ledger)
        changes = Changes(site, board, contents, opening(site, board, contents))
        text = decide(changes)
        # Before the completion, so that no rollback can keep the call and lose the change.
        return await call.complete(text, changes.drafts, ledger=ledger)
