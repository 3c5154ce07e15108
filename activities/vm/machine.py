"""One VM of one run, held to the ledger.

The last entry under the VM's topic says where it stands: at a snapshot, or at a snapshot plus one
command that has no checkpoint yet. The host is told that on every call, and discards what disagrees.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from perdure.activities.core import faults, workspace
from perdure.activities.core.context import ActivityContext, try_again
from perdure.activities.core.runtime import Recent, logger
from perdure.activities.tenants import limits
from perdure.activities.vm import losses
from perdure.context import parts
from perdure.messages.calls import Outcome
from perdure.messages.positions import split_path
from perdure.store import payloads, vms
from perdure.store.database import WriteConflict
from perdure.store.ledger.entries import Entry, NewEntry, Stream
from perdure.vmhost import Checkpoint, Spec, Vm, VmHost, VmLost

# Settings of a sandbox that bear on each command, not on the machine.
_PER_COMMAND = ("timeout", "output_limit")
_CONSOLE_MARK = 4096


@dataclass
class Hosting:
    host: VmHost
    # For each VM, the position that last used it. The proxy's requests are recorded there.
    users: Recent[ActivityContext]
    # For each VM, the end of its console as last recorded.
    consoles: Recent[str] = field(default_factory=lambda: Recent(1024))


@dataclass
class Machine:
    host: VmHost
    ctx: ActivityContext
    name: str
    vm: Vm
    settings: dict[str, Any]
    last: Entry | None
    consoles: Recent[str]

    @classmethod
    async def open(cls, hosting: Hosting, ctx: ActivityContext) -> "Machine":
        name = ctx.ref.sandbox
        assert name
        settings = ctx.plan.sandboxes[split_path(name)[0]].spec
        spec = Spec(**{key: value for key, value in settings.items() if key not in _PER_COMMAND})
        last = await ctx.ledger.latest(workspace.topic(name), bodies=False)
        # A run may be lent a VM that outlasts it. Forked, retried or rolled back, it gets a copy.
        lent = last[0].facts.get("vm") if last and not ctx.ref.since else None
        vm = Vm(ctx.ref.tenant, lent or f"{ctx.ref.run}/{name}", spec)
        if ctx.path:
            hosting.users.put(vm.id, ctx)
        return cls(hosting.host, ctx, name, vm, settings, last[0] if last else None, hosting.consoles)

    @property
    def base(self) -> str | None:
        return self.last.facts["snapshot"] if self.last else None

    @property
    def lasting(self) -> bool:
        return not self.vm.id.startswith(self.ctx.ref.run)

    @property
    def unsaved(self) -> Entry | None:
        return self.last if self.last and self.last.kind == "completion" else None

    def outcome(self, state: Any = "done") -> Outcome:
        return Outcome(state=state, host=self.host.config.name)

    def facts(self, **more: Any) -> dict[str, Any]:
        """Where the VM stands. Every entry under its topic repeats this, so that the last one is enough."""
        known = (
            {name: self.last.facts.get(name) for name in ("snapshot", "workspace", "user")}
            if self.last
            else {}
        )
        known |= {"vm": self.vm.id} if self.lasting else {}
        return {"snapshot": None} | known | {"sandbox": self.name, "host": self.host.config.name} | more

    def new_entry(self, kind: str, position: str | None = None, **facts: Any) -> NewEntry:
        topic = workspace.topic(self.name)
        return self.ctx.new_entry(
            kind, self.facts(**facts), topic=topic, position=position or f"{self.name}@vm"
        )

    def saved(self, kind: str, checkpoint: Checkpoint, position: str | None = None, **facts: Any) -> NewEntry:
        return self.new_entry(
            kind, position, snapshot=checkpoint.snapshot, workspace=checkpoint.workspace, **facts
        )

    async def commit(
        self, new_entries: list[NewEntry], onto: Stream | None = None, fenced: bool = True
    ) -> None:
        """Only if the VM stands where it did, and this host still owns it."""
        async with self.ctx.ledger.locked() as ledger:
            now = await ledger.latest(workspace.topic(self.name), bodies=False)
            if [entry.seq for entry in now] != ([self.last.seq] if self.last else []):
                raise WriteConflict
            if fenced and not await vms.holds(ledger, self.vm.id, self.host.token(self.vm)):
                raise try_again("Another host has taken this VM over.", 0.25)
            entries = await self.ctx.commit(new_entries, onto, ledger)
        self.last = next(
            (entry for entry in reversed(entries) if entry.topic == workspace.topic(self.name)), self.last
        )

    async def claim(self) -> None:
        """Before anything that may start the VM: this host must be able to, and the tenant allowed to."""
        await self.host.check(self.vm, self.base)
        await limits.before_vm(self.ctx, self.vm.id)

    async def follow_rollback(self) -> None:
        """A live VM may have run on from the very snapshot that the run went back to, so it is dropped."""
        if self.last and self.last.epoch != self.ctx.ref.epoch:
            await self.host.release(self.vm)

    async def record_console(self) -> None:
        """Put what the guest has logged since the last time in the ledger, where it outlasts the host."""
        text = await self.host.logs(self.vm)
        known = self.consoles.get(self.vm.id) or ""
        news = text.partition(known)[2] if known and known in text else text
        if news.strip():
            new_entry = self.ctx.new_entry(
                "console", {"sandbox": self.name}, news, topic="console", position="!console"
            )
            await self.ctx.ledger.append([new_entry])
            self.consoles.put(self.vm.id, text[-_CONSOLE_MARK:])

    async def save(self) -> None:
        """Checkpoint the last command. If the VM is gone, record that the command is undone."""
        command = self.unsaved
        if command is None:
            return
        began = time.monotonic()
        try:
            checkpoint = await self.host.checkpoint(self.vm, self.base, command.facts["command"])
        except VmLost as error:
            logger.warning("The VM %s of the run %r is rewound: %s", self.name, self.ctx.run.id, error)
            await self._rewind(command)
            return
        faults.reach("after_snapshot", self.ctx.ref, self.name)
        seconds = round(time.monotonic() - began, 3)
        await self.commit([self.saved("checkpoint", checkpoint, command.position, seconds=seconds)])

    async def _rewind(self, command: Entry) -> None:
        [intent] = await self.ctx.ledger.numbered([command.facts["intent"]])
        text = f"Your VM was lost and went back to its last checkpoint. This was undone: {describe(intent)}."
        lost = await losses.beyond(self.ctx.ledger, self.name, self.base)
        text += f" {losses.in_words(lost)}" if lost else ""
        facts = {"sandbox": self.name, "commands": [intent.seq]}
        notice = NewEntry("rewound", command.position, facts, text, command.step, command.agent, "notice")
        back = self.new_entry("checkpoint", command.position, workspace=command.facts["before"], lost=True)
        await self.commit([notice, *([losses.record(self.name, lost)] if lost else []), back], fenced=False)


def describe(intent: Entry) -> str:
    return f"{intent.facts['tool']}({parts.clip(payloads.as_text(intent.payload), 300)})"
