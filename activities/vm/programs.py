"""A VM worker's part in a `Command`: runs its program, and records its output and its result."""

from typing import Any

from perdure.activities.core import command_setup
from perdure.activities.core.stops import Handled
from perdure.activities.tenants import limits
from perdure.activities.vm import commands, model_calls
from perdure.activities.vm.jobs import Ended, GaveUp, JobRun
from perdure.activities.vm.live_output import LiveOutput
from perdure.activities.vm.machine import RunVm
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.messages import outcomes
from perdure.store.database import LedgerBehind
from perdure.store.ledger import files, kinds
from perdure.vmhost import ReadFile, Shell

TOOL = "command"


async def run(machine: RunVm) -> Handled:
    """Run the program of the try at this position until it ends or must wait."""
    ctx = machine.ctx
    stream = await ctx.ledger.stream(ctx.position)
    if stream.last(kinds.Completion):
        return outcomes.Done()
    if (setup := await command_setup.load(ctx)) is None:
        raise LedgerBehind(f"the ledger has no command {ctx.path}")
    await machine.save()
    intent = stream.last(kinds.Intent)
    result_file = f"/run/result-{intent.facts.key if intent else ctx.key()}.json"
    env = (model_calls.environment(setup.model) if setup.model else {}) | setup.env
    shell = Shell(
        setup.run, setup.timeout, machine.settings["output_limit"], env | {"PERDURE_RESULT": result_file}
    )
    variables, live = model_calls.address_variables(setup.model) if setup.model else [], LiveOutput(ctx)
    job = JobRun(machine, stream, shell, setup.checkpoint_every, variables, live)
    ended: Ended | GaveUp | outcomes.HeldRequests
    if intent:
        ended = await job.resume() or await job.run()
    elif refusal := await limits.tool_refusal(ctx, "shell"):
        ended = GaveUp(refusal)
    else:
        await commands.begin(machine, stream, TOOL, {"command": setup.run})
        ended = await job.run()
    if isinstance(ended, outcomes.HeldRequests):
        return ended
    if isinstance(ended, GaveUp):
        await job.withdraw_requests()
        facts = kinds.Completion(tool=TOOL, outcome="error", intent=intent.seq if intent else 0)
        await ctx.commit([ctx.new_entry(facts, ended.why)], stream)
    else:
        kept = await _keep_files(machine, ended, {"result": result_file, "output": ended.result.saved})
        text = ended.result.output.decode(errors="replace")
        if "output" in kept:
            text += (
                f"\n[{commands.what_is_saved(ended.result)} in the run's file {kept['output']['sha256']}.]"
            )
        if ended.result.timed_out:
            text += f"\n[Stopped at the limit of {setup.timeout:g} seconds.]"
        await job.complete(ended, text, [ctx.new_entry(kinds.CommandFiles(), kept)])
    await live.close()
    return outcomes.Done()


async def _keep_files(machine: RunVm, ended: Ended, paths: dict[str, str]) -> dict[str, Any]:
    """Store those of the guest's files that exist, since the VM may go when the step ends."""
    kept = {}
    for name, path in paths.items():
        read = ReadFile(path, MAX_FILE_BYTES)
        found = path and await machine.host.run(
            machine.vm, ended.saved.snapshot, f"{ended.part_key}.{name}", read
        )
        if found and not found.exit_code:
            sha256 = await files.save(machine.ctx.ledger, found.output)
            kept[name] = {"path": path, "sha256": sha256, "size": len(found.output)}
    return kept
