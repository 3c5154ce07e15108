"""A board's `snapshot` step: writes the board as it stands to a partition."""

from perdure.activities.core.context import ActivityContext
from perdure.activities.toolsets.board.board_changes import current, unused
from perdure.definitions.board import BoardSnapshot
from perdure.messages import outcomes
from perdure.store.ledger import kinds


async def run(ctx: ActivityContext) -> outcomes.Done:
    stream = await ctx.ledger.stream(ctx.path)
    if not stream.last(kinds.Write):
        board = ctx.code(BoardSnapshot).board
        contents = await current(ctx, board)
        if not contents.opened:
            contents = unused(board)
        # The value counts as made from the answers of the agents that worked on the board.
        answers = [write.expect(kinds.Write) for write in contents.answers.values() if write]
        await ctx.commit([await ctx.write(contents.state().model_dump(mode="json"), answers)], stream)
    return outcomes.Done()
