"""Keeps one VM of one run in step with the ledger.

The last entry under the VM's topic gives its state: a snapshot, or a snapshot plus one command that has no
checkpoint yet. The host is told that state on every call, and discards any VM that disagrees with it.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from temporalio import activity

from perdure.activities.core import faults, workspace
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import try_again
from perdure.activities.tenants import limits
from perdure.activities.vm import losses, sources
from perdure.context import parts
from perdure.logs import logger
from perdure.messages.positions import split_path
from perdure.store import payloads, vms
from perdure.store.database import WriteConflict
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, NewEntry, Stream, of_kind
from perdure.vmhost import Checkpoint, Vm, VmHost, VmLost

_CONSOLE_MARK = 4096


@dataclass
class Hosting:
    """What a VM worker's activities share: the host, and what is remembered of each VM."""

    host: VmHost
    # For each VM, the position that last used it. The proxy's requests are recorded there.
    users: LRUCache[str, ActivityContext]
    # For each VM, the end of its console as last recorded.
    consoles: LRUCache[str, str] = field(default_factory=lambda: LRUCache(1024))


@dataclass
class RunVm:
    """One of a run's VMs, as one activity sees it."""

    host: VmHost
    ctx: ActivityContext
    name: str
    vm: Vm
    settings: dict[str, Any]
    # The last entry under the VM's topic.
    last: Entry[kinds.VmState] | None
    consoles: LRUCache[str, str]

    @classmethod
    async def open(cls, hosting: Hosting, ctx: ActivityContext) -> "RunVm":
        """Load the state of the VM that the activity's input names."""
        name = ctx.input.sandbox
        assert name
        settings = ctx.plan.sandboxes[split_path(name)[0]].spec
        spec = await sources.spec_of(ctx, name, settings)
        last = of_kind(await ctx.ledger.latest(workspace.topic(name), bodies=False), kinds.VmState)
        # A resident lends its task a VM that outlasts the run. A fork, a retry or a rollback gets a copy
        # instead.
        lent = last[0].facts.vm if last and not ctx.retried_at else None
        vm = Vm(ctx.tenant, lent or f"{ctx.run_uid}/{name}", spec)
        if ctx.path:
            hosting.users[vm.id] = ctx
        return cls(hosting.host, ctx, name, vm, settings, last[0] if last else None, hosting.consoles)

    @property
    def base(self) -> str | None:
        """The snapshot from which the next command must start, or None for a new VM."""
        return self.last.facts.snapshot if self.last else None

    @property
    def lasting(self) -> bool:
        """Whether the VM was lent to the run, and so outlasts it."""
        return not self.vm.id.startswith(self.ctx.run_uid)

    @property
    def unsaved(self) -> Entry[kinds.CommandCompletion] | None:
        """The last command, if it has no checkpoint yet."""
        return next(iter(of_kind([self.last] if self.last else [], kinds.CommandCompletion)), None)

    def state(self, checkpoint: Checkpoint | None = None) -> kinds.VmState:
        """The VM's state, or what that will be once `checkpoint` is recorded."""
        last = self.last.facts if self.last else None
        saved = checkpoint or last
        return kinds.VmState(
            sandbox=self.name,
            snapshot=saved.snapshot if saved else None,
            workspace=saved.workspace if saved else None,
            host=self.host.config.name,
            user=last.user if last else None,
            vm=self.vm.id if self.lasting else None,
            job=last.job if last else "",
        )

    def new_entry(self, facts: kinds.VmState, position: str | None = None, payload: Any = ...) -> NewEntry:
        """Build an entry under the VM's topic."""
        position = position or f"{self.name}@vm"
        return self.ctx.new_entry(facts, payload, topic=workspace.topic(self.name), position=position)

    def in_use(self) -> NewEntry:
        """The entry that says that this agent is using the VM."""
        return self.new_entry(self.state().extend(kinds.InUse, user=self.ctx.path))

    async def commit(
        self, new_entries: list[NewEntry], onto: Stream | None = None, fenced: bool = True
    ) -> None:
        """Append entries, if the VM's state is unchanged and, when `fenced`, this host holds its lease."""
        async with self.ctx.ledger.locked() as ledger:
            now = await ledger.latest(workspace.topic(self.name), bodies=False)
            if [entry.seq for entry in now] != ([self.last.seq] if self.last else []):
                raise WriteConflict
            if fenced and not await vms.holds(ledger, self.vm.id, self.host.token(self.vm)):
                raise try_again("Another host has taken this VM over.", 0.25)
            entries = await self.ctx.commit(new_entries, onto, ledger)
        self.last = next(
            (
                entry
                for entry in reversed(of_kind(entries, kinds.VmState))
                if entry.topic == workspace.topic(self.name)
            ),
            self.last,
        )

    async def claim(self) -> bool:
        """Make sure that this host can start the VM, and that the tenant may. False means: skip this wake.

        A new VM gets its image and its files here, so read `base` only afterwards.
        """
        await self.host.check(self.vm, self.base)
        return await limits.before_vm(self.ctx, self.vm.id) and await sources.provide(self)

    def must_stop(self, key: str) -> bool:
        """Whether the workflow has cancelled the command `key`, and no other has the VM by now."""
        details = activity.cancellation_details()
        return bool(details and details.cancel_requested) and self.host.running(self.vm) in (None, key)

    async def follow_rollback(self) -> None:
        """Drop the live VM if the run has been rolled back since its last entry.

        It may have run on from the very snapshot that the run went back to, so the host can't tell that it is
        stale.
        """
        if self.last and self.last.epoch != self.ctx.epoch:
            await self.host.release(self.vm)

    async def record_console(self) -> None:
        """Put what the guest has logged since the last time in the ledger, where it outlasts the host."""
        text = await self.host.logs(self.vm)
        known = self.consoles.get(self.vm.id) or ""
        unrecorded = text.partition(known)[2] if known and known in text else text
        if unrecorded.strip():
            console = self.ctx.new_entry(
                kinds.Console(sandbox=self.name), unrecorded, topic="console", position="!console"
            )
            await self.ctx.ledger.append([console])
            self.consoles[self.vm.id] = text[-_CONSOLE_MARK:]

    async def save(self) -> None:
        """Checkpoint the last command. If the VM is gone, record that the command is undone."""
        command = self.unsaved
        if command is None:
            return
        began = time.monotonic()
        try:
            checkpoint = await self.host.checkpoint(self.vm, self.base, command.facts.command)
        except VmLost as error:
            logger.warning("The VM %s of the run %r is rewound: %s", self.name, self.ctx.run.id, error)
            await self._rewind(command)
            return
        faults.reach("after_snapshot", self.ctx.input, self.name)
        seconds = round(time.monotonic() - began, 3)
        saved = self.state(checkpoint).extend(kinds.Checkpoint, seconds=seconds)
        await self.commit([self.new_entry(saved, command.position, changed_files(checkpoint))])

    async def _rewind(self, command: Entry[kinds.CommandCompletion]) -> None:
        """Record that the VM is back at its last checkpoint, with a notice that tells the agent."""
        [intent] = await self.ctx.ledger.numbered([command.facts.intent])
        text = f"Your VM was lost and went back to its last checkpoint. This was undone: {describe(intent)}."
        lost = await losses.beyond(self.ctx.ledger, self.name, self.base)
        text += f" {losses.in_words(lost)}" if lost else ""
        facts = kinds.Rewound(sandbox=self.name, commands=[intent.seq])
        notice = NewEntry(facts, command.position, text, command.step, command.agent, "notice")
        back = self.new_entry(
            self.state().extend(kinds.Checkpoint, workspace=command.facts.before, lost=True), command.position
        )
        await self.commit([notice, *([losses.record(self.name, lost)] if lost else []), back], fenced=False)


def changed_files(checkpoint: Checkpoint) -> Any:
    """The payload of an entry that records a snapshot: the guest's list of changed files, if it gave one."""
    return checkpoint.changes or ...


def describe(intent: Entry) -> str:
    """A command as a short text for the model."""
    return f"{intent.subject}({parts.clip(payloads.as_text(intent.payload), 300)})"
