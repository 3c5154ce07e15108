"""An agent's final reply: validated against its contract and written, or sent back with the errors."""

import re
from dataclasses import replace
from typing import Any

from perdure.activities.approvals import scopes
from perdure.activities.core import groups, workspace
from perdure.activities.core.context import ActivityContext, Author
from perdure.activities.llm.requesting import NOT_WHOLE
from perdure.context.conversation import frame_of
from perdure.context.parts import clip
from perdure.definitions import Agent, File
from perdure.definitions.files import files_in, holds_files
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.outcomes import Outcome
from perdure.messages.positions import position_of
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream
from perdure.values import Contract, Misfit

_MOST_CORRECTIONS = 3
_FENCED = re.compile(r"```[a-zA-Z]*\n(.*)```", re.DOTALL)
_ANOTHER_TURN = outcomes.Calls()


class _Invalid(Exception):
    """The model's answer can't be accepted. The message tells the model why."""


async def conclude(ctx: ActivityContext, agent: Agent, stream: Stream, reply: Entry) -> Outcome:
    """Write the agent's answer to its partition, or give the agent another turn if it is not acceptable.

    The workflow may first be asked to finish a VM's checkpoint, or to fetch the files that the answer names.
    """
    if stream.last(kinds.Write):
        return outcomes.Done()
    if stream.last(kinds.Invalid):
        return _ANOTHER_TURN
    if ctx.input.checkpoint_pending:
        return outcomes.NeedsCheckpoint()
    frame = frame_of(stream)
    assert frame
    if await workspace.rewound_since(ctx, frame):
        return _ANOTHER_TURN
    try:
        value = _parse(agent.writes, reply.payload)
        author = Author(frame.facts.footprint, frame.facts.compressed)
        return await _write(ctx, stream, agent.writes, value, author)
    except _Invalid as problem:
        return await _send_back(ctx, stream, str(problem))


async def write_output(
    ctx: ActivityContext, contract: Contract, stream: Stream, output: Any, footprint: int
) -> Outcome:
    """Write the output of a hosted agent or a program. No turn is left, so a misfit fails the step."""
    try:
        if isinstance(output, str) and contract.type is not Any:
            value = _parse(contract, {"content": output})
        else:
            value = contract.restore(contract.admit(contract.capture(output)))
        return await _write(ctx, stream, contract, value, Author(footprint))
    except (_Invalid, Misfit) as problem:
        await ctx.fail(f"The output of {ctx.path} does not fit its type.", str(problem))


async def _write(
    ctx: ActivityContext, stream: Stream, contract: Contract, value: Any, author: Author
) -> Outcome:
    reads = list((await ctx.reads()).values())
    if not await _attach_files(ctx, stream, list(files_in(value)), reads):
        return outcomes.MoveFiles()
    try:
        stored = contract.store(value)
    except Misfit as error:
        await ctx.fail(f"The answer of {ctx.path} can't be stored:", str(error))
    workspaces = await scopes.workspaces(ctx.ledger, [ctx.sandbox] if ctx.sandbox else [])
    write = await ctx.write(
        stored, reads + await groups.results(ctx), author=replace(author, workspaces=workspaces)
    )
    await ctx.commit([replace(write, position=stream.position)], stream)
    for cache in (ctx.runtime.conversations, ctx.runtime.argument_hashes):
        cache.pop(ctx.cache_key, None)
    return outcomes.Done()


def _parse(contract: Contract, reply: dict[str, Any]) -> Any:
    text = reply["content"] or ""
    if "finish" in reply:
        said = text if reply["finish"] == "refusal" else reply.get("reason")
        raise _Invalid(
            NOT_WHOLE[reply["finish"]] + (f": {clip(said, 300)}" if said and said != reply["finish"] else "")
        )
    if contract.is_text:
        return text
    fenced = _FENCED.search(text) if not text.lstrip().startswith(("{", "[", '"')) else None
    syntax = None
    try:
        data = contract.read_json(fenced[1] if fenced else text)
    except (ValueError, RecursionError) as error:
        data, syntax = text.strip(), f"it is not valid JSON ({error})"
    try:
        # Text that is not JSON may still be right, for a contract such as Literal["yes", "no"].
        return contract.load(data)
    except Misfit as error:
        raise _Invalid(syntax or str(error)) from None


async def _send_back(ctx: ActivityContext, stream: Stream, problem: str) -> Outcome:
    """Record why the answer was not accepted, for the next prompt. Too many in a row fail the step."""
    before = await ctx.ledger.stream(position_of(ctx.path, (ctx.turn or 0) - 1))
    earlier = before.last(kinds.Invalid, after=ctx.retried_at)
    count = earlier.facts.count + 1 if earlier else 1
    if count > _MOST_CORRECTIONS:
        await ctx.fail(f"{ctx.path} gave {count} answers in a row that could not be accepted:", problem)
    text = f"Your answer was not accepted: {problem}. Reply again, with the whole answer."
    await ctx.commit([ctx.new_entry(kinds.Invalid(count=count), text)], stream)
    logger.info("The agent's answer is not accepted (%d in a row), so it is asked again.", count)
    return _ANOTHER_TURN


def _given_files(ctx: ActivityContext, reads: list[Entry[kinds.Write]]) -> list[File]:
    """The files among the agent's inputs.

    Only a typed value tells a File from other JSON, so partitions whose type can hold one are restored.
    """
    found = []
    for write in reads:
        name = write.facts.partition.partition("[")[0]
        contract = ctx.pipeline.contracts.get(name)
        if contract and holds_files(contract):
            found += [file for file in files_in(ctx.typed_write(write)) if file.sha256]
    return found


async def needs_input_files(ctx: ActivityContext) -> bool:
    """Whether files that the agent reads are yet to be put in its VM. Lists them for the VM worker."""
    if not ctx.sandbox:
        return False
    wanted = _given_files(ctx, list((await ctx.reads()).values()))
    stream = await ctx.ledger.stream(workspace.files_position(ctx.path, None))
    if not wanted or stream.last(kinds.FilesMoved):
        return False
    if not stream.last(kinds.Transfer):
        listed = [file.model_dump() for file in wanted]
        await ctx.commit([ctx.new_entry(kinds.Transfer(), payload=listed, position=stream.position)], stream)
    return True


async def _attach_files(
    ctx: ActivityContext, stream: Stream, files: list[File], reads: list[Entry[kinds.Write]]
) -> bool:
    """Fill in each file's hash and size. False if they must first be fetched from the VM."""
    if not files:
        return True
    known: dict[str, Any] = {file.path: file.model_dump() for file in _given_files(ctx, reads)}
    if ctx.sandbox:
        transfer = await ctx.ledger.stream(workspace.files_position(ctx.path, ctx.turn))
        if not transfer.last(kinds.Transfer):
            listed = [{"path": file.path} for file in files]
            await ctx.commit(
                [ctx.new_entry(kinds.Transfer(), payload=listed, position=transfer.position)], transfer
            )
        if not (fetched := transfer.last(kinds.FilesMoved)):
            return False
        known = fetched.payload
    for file in files:
        found = known.get(file.path, {"error": "you were given no such file"})
        if "error" in found:
            raise _Invalid(f"the file {file.path} can't be read: {found['error']}")
        file.sha256, file.size = found["sha256"], found["size"]
    return True
