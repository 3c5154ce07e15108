"""Runs a command as a job: a part at a time, with a checkpoint after each part.

A part ends when its time is up, or when the proxy holds one of the command's requests. If that request must
wait, the VM is parked, and the activity ends.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.activities.calls import attempts, held_requests
from perdure.activities.core import faults
from perdure.activities.core.stops import try_again
from perdure.activities.vm import tiers
from perdure.activities.vm.live_output import LiveOutput
from perdure.activities.vm.machine import RunVm, changed_files
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.vmhost import Checkpoint, Job, Result, Shell, VmLost

# A command that brings its own VM down, as `reboot` does, must not be run for ever.
MOST_LOSSES = 3
# The guest keeps a job's timeout. This much later the host ends a job whose guest has not.
_OVERRUN_SECONDS = 900.0


@dataclass(frozen=True)
class Ended:
    """A job has ended. `saved` is the checkpoint after it, which the ledger does not have yet."""

    result: Result
    part_key: str
    saved: Checkpoint


@dataclass(frozen=True)
class GaveUp:
    why: str


@dataclass
class JobRun:
    """One activity's work on the job whose intent is in `stream`."""

    machine: RunVm
    stream: Stream
    shell: Shell
    checkpoint_every: float = 60.0
    model_variables: Sequence[str] = ()
    live: LiveOutput | None = None

    @property
    def intent(self) -> Entry[kinds.Intent]:
        return self.stream.all(kinds.Intent)[-1]

    async def resume(self) -> outcomes.HeldRequests | GaveUp | None:
        """Open another attempt at a job that has an intent. Returns None if it may go on."""
        machine, ctx, stream = self.machine, self.machine.ctx, self.stream
        attempt, last = stream.all(kinds.Attempt)[-1], stream.last(kinds.MidCommand)
        attempts.yield_to_newer(attempt)
        if last and await held_requests.any_to_ask(ctx, machine.name, last.facts.held):
            await tiers.park(machine)
            return outcomes.HeldRequests()
        losses = stream.all(kinds.Error, after=max(last.seq if last else 0, ctx.retried_at))
        if len(losses) > MOST_LOSSES:
            return GaveUp(f"The VM was lost {len(losses)} times at the same point. {losses[-1].payload}")
        await machine.claim()
        await machine.follow_rollback()
        was_parked = last and last.kind == "parked" and last.seq > attempt.seq
        lost = []
        if not was_parked and machine.host.tier(machine.vm) != "hot":
            logger.warning(
                "The VM %s goes back to its last checkpoint, and its command goes on.", machine.name
            )
            text = "The VM was lost, so the command goes on from its last checkpoint."
            lost = [ctx.new_entry(kinds.Rewound(sandbox=machine.name, commands=[]), text)]
        await machine.commit([*lost, machine.in_use(), self._attempt()], stream, fenced=False)
        return None

    async def run(self) -> Ended | outcomes.HeldRequests | GaveUp:
        try:
            return await self._run_parts()
        except VmLost as error:
            ctx = self.machine.ctx
            await ctx.commit([ctx.new_entry(kinds.Error(intent=self.intent.seq), str(error))], self.stream)
            # Temporal's retry reaches nobody if another worker has taken the activity over.
            raise try_again(f"The VM {self.machine.name} was lost during a command.", 0.05) from None
        except asyncio.CancelledError:
            # Killing only the command would make it seem to have failed, if the run is retried.
            if self.machine.must_stop(self.intent.facts.key):
                await self.machine.host.release(self.machine.vm)
            raise

    async def _run_parts(self) -> Ended | outcomes.HeldRequests | GaveUp:
        machine, ctx, key = self.machine, self.machine.ctx, self.intent.facts.key
        printed = 0
        while True:
            last = self.stream.last(kinds.MidCommand)
            part, ran, held = (last.facts.part + 1, last.facts.ran, last.facts.held) if last else (0, 0.0, [])
            if ran > self.shell.timeout + _OVERRUN_SECONDS:
                return GaveUp("The VM did not end the command at its time limit.")
            if self.live:
                if self.live.is_full:
                    await ctx.commit([self._attempt()], self.stream)
                    printed = 0
                await self.live.belong_to(self.stream.all(kinds.Attempt)[-1].seq)
            start, show = None if last else self.shell, self.live.add if self.live else None
            job = Job(key, start, self.checkpoint_every, held, self.model_variables, show, printed)
            part_key = f"{key}.{part}"
            result = await machine.host.run(machine.vm, machine.base, part_key, job)
            faults.reach("after_command", ctx.input, self.intent.subject)
            parks = await held_requests.any_to_ask(ctx, machine.name, result.held)
            began = time.monotonic()
            saved = await (machine.host.park if parks else machine.host.checkpoint)(
                machine.vm, machine.base, part_key
            )
            faults.reach("after_snapshot", ctx.input, machine.name)
            seconds = round(time.monotonic() - began, 3)
            await machine.record_console()
            if not result.running:
                return Ended(result, part_key, saved)
            facts = machine.state(saved).extend(
                kinds.ParkedMidway if parks else kinds.Midway,
                job=key,
                part=part,
                ran=round(ran + result.seconds, 3),
                held=list(result.held),
                seconds=seconds,
            )
            await machine.commit([machine.new_entry(facts, ctx.position, changed_files(saved))], self.stream)
            if parks:
                return outcomes.HeldRequests()
            printed = result.printed

    async def complete(self, ended: Ended, text: str, before: Sequence[NewEntry] = ()) -> None:
        """Record the job's result together with its last checkpoint, so that no loss can undo it."""
        machine, ctx, result = self.machine, self.machine.ctx, ended.result
        state = replace(machine.state(), user=ctx.path, job="")
        done = state.extend(
            kinds.CommandCompletion,
            tool=self.intent.facts.tool,
            intent=self.intent.seq,
            outcome="ok",
            exit_code=result.exit_code,
            seconds=round(result.seconds, 3),
            truncated=result.truncated,
            command=ended.part_key,
            before=state.workspace,
            workspace=None,
        )
        saved = machine.state(ended.saved).extend(kinds.Checkpoint, user=ctx.path, job="")
        entries = [
            machine.new_entry(done, ctx.position, text),
            machine.new_entry(saved, ctx.position, changed_files(ended.saved)),
        ]
        await self.withdraw_requests()
        await machine.commit([*before, *entries], self.stream)

    async def withdraw_requests(self) -> None:
        """Void the approvals of requests that the job has ended without sending, as at its time limit."""
        ctx, last = self.machine.ctx, self.stream.last(kinds.MidCommand)
        for held in await held_requests.load(ctx.ledger, self.machine.name, last.facts.held if last else ()):
            if not held.stream.last(kinds.Intent) and (
                void := held.stream.withdrawal("its command has ended", ctx.epoch)
            ):
                await ctx.commit(void, held.stream)

    def _attempt(self) -> NewEntry:
        facts = kinds.Retry(
            intent=self.intent.seq,
            scheduled=attempts.scheduled_at(),
            host=self.machine.host.config.name,
            reattach=True,
        )
        return self.machine.ctx.new_entry(facts)
