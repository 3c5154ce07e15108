"""Moves the files of a step's partitions into its VM, and those of its result out."""

from typing import Any

from perdure.activities.core import workspace
from perdure.activities.vm.machine import RunVm
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.messages import outcomes
from perdure.messages.outcomes import Outcome
from perdure.store.ledger import files, kinds
from perdure.store.ledger.entries import Entry, Stream
from perdure.vmhost import (
    ReadFile,
    WriteFile,
)


async def transfer(machine: RunVm) -> Outcome:
    """Move the files that the agent worker has listed: in before the first turn, or out after an answer."""
    ctx = machine.ctx
    await machine.save()
    for turn in (ctx.turn, None):
        stream = await ctx.ledger.stream(workspace.files_position(ctx.path, turn))
        if (wanted := stream.last(kinds.Transfer)) and not stream.last(kinds.FilesMoved):
            await machine.claim()
            await machine.follow_rollback()
            await (_copy_in if turn is None else _copy_out)(machine, stream, wanted)
    return outcomes.Done()


async def _copy_in(machine: RunVm, stream: Stream, wanted: Entry) -> None:
    """Write the files into the VM.

    Nothing is recorded until every file is in a durable snapshot, so a loss midway undoes nothing.
    """
    ctx, base = machine.ctx, machine.base
    reports = []
    for index, file in enumerate(wanted.payload):
        key = ctx.key(f"{stream.position}.{index}")
        data = await files.load(ctx.ledger, file["sha256"])
        result = await machine.host.run(machine.vm, base, key, WriteFile(file["path"], data))
        if result.exit_code:
            await ctx.fail(
                f"A file could not be put in the VM of {ctx.path}.", result.output.decode(errors="replace")
            )
        checkpoint = await machine.host.checkpoint(machine.vm, base, key)
        base = checkpoint.snapshot
        reports += [checkpoint.changes] if checkpoint.changes else []
    given: Any = ...
    if len(reports) == len(wanted.payload):
        given = reports[0] | {"files": [file for each in reports for file in each["files"]], "given": True}
    done = ctx.new_entry(kinds.FilesMoved(files=len(wanted.payload)), position=stream.position)
    saved = machine.state(checkpoint).extend(kinds.Checkpoint, user=ctx.path)
    await machine.commit([done, machine.new_entry(saved, stream.position, given)], stream)


async def _copy_out(machine: RunVm, stream: Stream, wanted: Entry) -> None:
    """Read the files from the VM, store them, and record each one's hash and size, or its error."""
    ctx = machine.ctx
    found: dict[str, Any] = {}
    for index, file in enumerate(wanted.payload):
        operation = ReadFile(file["path"], MAX_FILE_BYTES)
        result = await machine.host.run(
            machine.vm, machine.base, ctx.key(f"{stream.position}.{index}"), operation
        )
        if result.exit_code or result.truncated:
            why = (
                f"it is over {MAX_FILE_BYTES} bytes"
                if result.truncated
                else result.output.decode(errors="replace")
            )
            found[file["path"]] = {"error": why.strip()}
        else:
            found[file["path"]] = {
                "sha256": await files.save(ctx.ledger, result.output),
                "size": len(result.output),
            }
    done = ctx.new_entry(kinds.FilesMoved(files=len(found)), found, position=stream.position)
    await machine.commit([machine.in_use(), done], stream)
