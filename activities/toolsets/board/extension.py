"""Gives an agent a board's tools and overview, and records its own tools' failures on the board."""

from dataclasses import dataclass
from functools import partial

from perdure.activities.calls.attempts import Invocation
from perdure.activities.calls.builtin_tool import BuiltinTool
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.toolsets.board import board_tools
from perdure.activities.toolsets.board.board_changes import Changes, change, current, opening, unused
from perdure.activities.usercode.calling import Result
from perdure.context import board_text, parts
from perdure.context.board import Contents
from perdure.context.rebuild import Material, Source
from perdure.definitions.board import Board
from perdure.messages import outcomes
from perdure.store import payloads
from perdure.store.ledger.entries import NewEntry

_LONGEST_BRIEF = 4000


@dataclass(frozen=True)
class BoardTools(Extension):
    board: Board
    briefs_with_others_text = True

    def tools(self, ctx: ActivityContext) -> list[BuiltinTool]:
        return board_tools.TOOLS

    async def brief(self, ctx: ActivityContext, material: Material, room: int) -> list[NewEntry]:
        board = self.board
        contents = await current(ctx, board)
        entries = opening(ctx, board, contents)
        if entries:
            contents = unused(board)
        heading = f"The board {board.name!r} (written by agents; read_board shows it as it stands)"
        text = board_text.overview(contents, min(room // 12, _LONGEST_BRIEF))
        material.sources.append(Source(heading, text, contents.last.seq if contents.last else 0))
        if task := contents.held.get(ctx.path):
            title = parts.clip(board_text.one_line(task.title), 300)
            material.pending.append(
                f"You hold task {task.id} on the board, and have yet to finish it: {title}"
            )
        return entries

    async def watch(self, requested: RequestedCall, call: Invocation) -> outcomes.Done | None:
        """Warn the agent instead of repeating a call that has failed before. Otherwise record its result."""
        ctx, board = requested.ctx, self.board
        contents = await current(ctx, board)
        key = f"call:{ctx.ledger.digest([call.tool, call.arguments.data])}"
        changes = Changes(ctx, board, contents)
        # A call that has a request or an intent already must be carried through.
        if not requested.stream.entries and (warning := changes.warning(key)):
            text = f"Not run: {warning} If you have reason to think that it will work now, call it again."
            return await requested.complete(text, changes.entries, outcome="reminded")
        call.on_completion = partial(_remember, ctx, board, contents, key, call)
        return None


def _remember(
    ctx: ActivityContext, board: Board, contents: Contents, key: str, call: Invocation, result: Result
) -> list[NewEntry]:
    """The entry that records a call's failure on the board, or clears its earlier one."""
    if result.outcome == "ok":
        return [change(ctx, board, "mended", key=key)] if key in contents.failures else []
    what = f"{call.tool}({parts.clip(payloads.as_text(call.arguments.data), 300)})"
    why = parts.clip(parts.text_of(result.value), 500)
    return [change(ctx, board, "failure", key=key, what=what, why=why)]
