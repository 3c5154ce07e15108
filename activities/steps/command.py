"""A `Command` step, as an agent worker sees it: gives the program its inputs, and takes its result.

Each try at the program is a turn of the step. Only `perdure retry` begins a second.
"""

import json
from typing import Any

from perdure.activities.approvals import guarding
from perdure.activities.core import workspace
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import Handled
from perdure.activities.llm import answer, guest_model
from perdure.definitions import Command
from perdure.definitions.files import files_in, holds_files
from perdure.messages import outcomes
from perdure.messages.positions import position_of, split_path
from perdure.store.ledger import files, kinds
from perdure.store.ledger.entries import Entry, Stream

_LARGEST_RESULT = 16 * 2**20


async def run(ctx: ActivityContext) -> Handled:
    own = await ctx.ledger.stream(ctx.path)
    if own.last(kinds.Write):
        return outcomes.Done()
    turn = 0
    while done := (tried := await ctx.ledger.stream(position_of(ctx.path, turn))).last(kinds.Completion):
        if done.facts.exit_code == 0:
            return await _write(ctx, own, tried, done)
        if done.seq > ctx.retried_at:
            code = done.facts.exit_code
            how = "could not be run" if code is None else f"ended with the exit code {code}"
            return outcomes.Failed(message=f"The command {ctx.path} {how}.", entry=done.seq)
        turn += 1
    if stop := await guarding.guard(ctx, own):
        return stop
    await guest_model.save_setup(ctx, own)
    if await _needs_inputs(ctx):
        return outcomes.MoveFiles()
    return outcomes.Calls(turn=turn)


async def _needs_inputs(ctx: ActivityContext) -> bool:
    """Whether the step's inputs are yet to be put in its VM. Lists them for the VM worker."""
    stream = await ctx.ledger.stream(workspace.files_position(ctx.path, None))
    if stream.entries:
        return not stream.last(kinds.FilesMoved)
    listed: list[dict[str, Any]] = []
    for name, write in (await ctx.reads()).items():
        data = ctx.value(write).data
        forms = {"json": json.dumps(data, ensure_ascii=False)} | (
            {"txt": data} if isinstance(data, str) else {}
        )
        for suffix, text in forms.items():
            sha256 = await files.save(ctx.ledger, text.encode(errors="backslashreplace"))
            listed.append({"path": f"/inputs/{name}.{suffix}", "sha256": sha256})
        if holds_files(ctx.contract(split_path(write.facts.partition)[0])):
            listed += [file.model_dump() for file in files_in(ctx.typed_write(write)) if file.sha256]
    await ctx.commit([ctx.new_entry(kinds.Transfer(), listed, position=stream.position)], stream)
    return True


async def _write(ctx: ActivityContext, own: Stream, tried: Stream, done: Entry[kinds.Completion]) -> Handled:
    """Write the step's value: what the program left in its result's file, or else what it printed."""
    code, kept = ctx.code(Command), tried.all(kinds.CommandFiles)[-1].payload
    text = done.payload
    if file := kept.get("result") or (None if code.writes.is_text else kept.get("output")):
        if file["size"] > _LARGEST_RESULT:
            await ctx.fail(
                f"The result of {ctx.path} is over {_LARGEST_RESULT // 2**20} MiB. Give it as a File."
            )
        try:
            text = (await files.load(ctx.ledger, file["sha256"])).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            await ctx.fail(f"The result of {ctx.path} is not UTF-8.", str(error))
    return await answer.write_output(ctx, code.writes, own, text, 0)
