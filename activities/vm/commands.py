"""An agent's `shell`, `read_file` and `write_file`."""

import asyncio
from dataclasses import replace

from perdure.activities.calls import attempts
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core import faults
from perdure.activities.core.stops import Handled, StartOver, try_again
from perdure.activities.tenants import limits
from perdure.activities.vm import losses
from perdure.activities.vm.jobs import MOST_LOSSES, Ended, GaveUp, JobRun
from perdure.activities.vm.machine import RunVm, describe
from perdure.context import parts
from perdure.definitions.arguments import by_name
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.errors import InvalidInput
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, Stream
from perdure.vmhost import (
    Operation,
    ReadFile,
    Result,
    Shell,
    SnapshotIncompatible,
    StorageFailed,
    VmLost,
    WriteFile,
)


async def command(machine: RunVm) -> Handled:
    """Run the sandbox tool call at this position in the VM, or replay its recorded completion."""
    ctx = machine.ctx
    requested = await RequestedCall.read(ctx)
    stream = requested.stream
    if completion := stream.last(kinds.Completion):
        if completion.topic and (machine.last is None or machine.last.seq < completion.seq):
            return StartOver()
        return outcomes.NeedsCheckpoint() if machine.unsaved else outcomes.Done()
    await machine.save()
    parsed = await requested.arguments(SANDBOX_TOOLS[requested.name].arguments)
    if isinstance(parsed, outcomes.Done):
        return parsed
    arguments = by_name(parsed.value)
    intent, began = stream.last(kinds.Intent), stream.last(kinds.Intent) is not None
    if intent is None:
        if refusal := await limits.tool_refusal(ctx, requested.name):
            return await requested.complete(refusal, outcome="blocked")
        intent = await begin(machine, stream, requested.name, arguments)
    # A request that needs approval parks the VM in the middle of its command.
    if requested.name == "shell" and any(rule.get("approval") for rule in machine.settings["allow"]):
        return await _run_as_job(machine, requested, arguments["command"], began)
    if began and (failure := await _resume(machine, requested, intent)):
        return await requested.complete(failure, outcome="error", intent=intent.seq)

    operation, opening = _operation(machine, requested.name, arguments), stream.entries[-1].facts
    reattach = isinstance(opening, kinds.Retry) and opening.reattach
    try:
        result = await machine.host.run(
            machine.vm, machine.base, intent.facts.key, operation, reattach=reattach
        )
    except InvalidInput as error:
        return await requested.complete(f"Error: {error}", outcome="refused", intent=intent.seq)
    except VmLost as error:
        logger.warning("The VM %s was lost during a command.", machine.name)
        await ctx.commit([ctx.new_entry(kinds.Error(intent=intent.seq), str(error))], stream)
        # Only Temporal knows whether this step was cancelled, and has lost the VM to the next one.
        raise try_again(f"The VM {machine.name} was lost during a command.", 0.05) from None
    except (StorageFailed, SnapshotIncompatible) as error:
        await ctx.commit([ctx.new_entry(kinds.Error(intent=intent.seq, not_done=True), str(error))], stream)
        raise
    except asyncio.CancelledError:
        if machine.must_stop(intent.facts.key):
            await machine.host.interrupt(machine.vm)
        raise
    faults.reach("after_command", ctx.input, requested.name)
    text = _report(machine, requested.name, result)
    if stream.last(kinds.Rewound):
        text = f"[The VM was lost while this ran, so it ran again from the last checkpoint.]\n{text}"
    done = kinds.Completion(
        tool=requested.name,
        intent=intent.seq,
        outcome="ok",
        exit_code=result.exit_code,
        seconds=round(result.seconds, 3),
        truncated=result.truncated,
    )
    if requested.name == "read_file":
        await ctx.commit([ctx.new_entry(done, text)], stream)
        return outcomes.Done()
    before = machine.state()
    changed = replace(before, user=ctx.path, workspace=None, job="").extend(
        kinds.CommandCompletion, command=intent.facts.key, before=before.workspace, **vars(done)
    )
    await machine.commit([machine.new_entry(changed, ctx.position, text)], stream)
    return outcomes.NeedsCheckpoint()


async def begin(machine: RunVm, stream: Stream, tool: str, arguments: dict[str, str]) -> Entry[kinds.Intent]:
    """Claim the VM, and commit a command's intent."""
    ctx = machine.ctx
    await machine.claim()
    await machine.follow_rollback()
    facts = _attempt(machine).extend(kinds.Intent, tool=tool, effect="vm", key=ctx.key())
    # Recorded so that a workflow which takes over during the command knows that there is a process to end.
    asleep = machine.last is None or machine.last.kind in ("parked", "released")
    waking = [machine.in_use()] if asleep or machine.state().user != ctx.path else []
    await machine.commit([*waking, ctx.new_entry(facts, arguments)], stream, fenced=False)
    return stream.entries[-1].expect(kinds.Intent)


def _attempt(machine: RunVm) -> kinds.CallAttempt:
    return kinds.CallAttempt(scheduled=attempts.scheduled_at(), host=machine.host.config.name)


async def _run_as_job(machine: RunVm, requested: RequestedCall, command: str, began: bool) -> Handled:
    job = JobRun(
        machine,
        requested.stream,
        Shell(command, machine.settings["timeout"], machine.settings["output_limit"]),
    )
    ended = (await job.resume() if began else None) or await job.run()
    if isinstance(ended, GaveUp):
        await job.withdraw_requests()
        return await requested.complete(f"Error: {ended.why}", outcome="error", intent=job.intent.seq)
    if isinstance(ended, Ended):
        await job.complete(ended, _report(machine, "shell", ended.result))
        return outcomes.Done()
    return ended


async def _resume(machine: RunVm, requested: RequestedCall, intent: Entry[kinds.Intent]) -> str | None:
    """Open another attempt at a command, reattaching to it if the VM still has it.

    Returns None if it may go ahead, and otherwise the error with which the call must be completed.
    """
    ctx, stream = requested.ctx, requested.stream
    last_attempt = stream.all(kinds.Attempt)[-1]
    attempts.yield_to_newer(last_attempt)
    facts = _attempt(machine).extend(kinds.Retry, intent=intent.seq)
    await machine.claim()
    if machine.host.holds(machine.vm, machine.base, intent.facts.key):
        logger.warning("This worker takes over a command that the VM %s still has.", machine.name)
        await ctx.commit([ctx.new_entry(replace(facts, reattach=True))], stream)
        return None
    retry = ctx.new_entry(facts)
    if not _may_have_begun(stream):
        logger.info("The command had not begun in the VM %s, and is attempted again.", machine.name)
        await ctx.commit([retry], stream)
        return None
    logger.warning("The VM %s goes back to its checkpoint from before the command.", machine.name)
    text = f"The VM was lost during {describe(intent)}, and went back to its last checkpoint."
    if cause := stream.last(kinds.Error, after=last_attempt.seq):
        text += f" {parts.clip(cause.payload, 300)}"
    rewound = ctx.new_entry(kinds.Rewound(sandbox=machine.name, commands=[intent.seq]), text)
    give_up = len(stream.all(kinds.Rewound, after=ctx.retried_at)) >= MOST_LOSSES
    give_up = give_up or bool(await limits.tool_refusal(ctx, requested.name))
    # The lock keeps the old VM from sending a request between this check and the new attempt.
    async with ctx.ledger.locked() as ledger:
        lost = await losses.beyond(ledger, machine.name, machine.base)
        if any(effect.intent.seq > intent.seq for effect in lost):
            await ctx.commit([rewound, losses.record(machine.name, lost)], stream, ledger)
            return f"Error: {text} It was not run again. {losses.in_words(lost)}"
        await ctx.commit([rewound] if give_up else [rewound, retry], stream, ledger)
    return f"Error: {text} It was not run again." if give_up else None


def _may_have_begun(stream: Stream) -> bool:
    """Whether the command may have started. False if no attempt since the last loss reached the VM."""
    loss = stream.last(kinds.Rewound)
    since = loss.seq if loss else 0
    unstarted = [entry for entry in stream.all(kinds.Error, after=since) if entry.facts.not_done]
    return len(stream.all(kinds.Attempt, after=since)) > len(unstarted)


def _operation(machine: RunVm, tool: str, arguments: dict[str, str]) -> Operation:
    limit = machine.settings["output_limit"]
    if tool == "shell":
        return Shell(arguments["command"], machine.settings["timeout"], limit)
    if tool == "read_file":
        return ReadFile(arguments["path"], limit)
    return WriteFile(arguments["path"], arguments["content"].encode(errors="replace"))


def _report(machine: RunVm, tool: str, result: Result) -> str:
    """The command's result as text for the model."""
    text = result.output.decode(errors="replace")
    if tool != "shell" and result.exit_code:
        return f"Error: {text}"
    notes = []
    if result.truncated:
        notes.append(f"[Cut to the limit of {machine.settings['output_limit']} bytes.]")
    if result.saved:
        notes.append(f"[{what_is_saved(result)} in {result.saved}.]")
    if result.timed_out:
        notes.append(f"[Stopped at the limit of {machine.settings['timeout']:g} seconds.]")
    elif result.exit_code:
        notes.append(f"[Exit code {result.exit_code}.]")
    empty = {"shell": "[No output.]", "write_file": "Written.", "read_file": ""}[tool]
    return "\n".join(filter(None, [text, *notes])) or empty


def what_is_saved(result: Result) -> str:
    """Begin the sentence that says where to find output that was cut."""
    if result.saved_bytes == result.printed:
        return f"All {result.printed} bytes of the output are"
    return f"The first {result.saved_bytes} of its {result.printed} bytes are"
