"""An approval's scope: the partition versions, workspaces, reads, memory and policy that it rests on.

A check's verdict has a scope too.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from perdure.activities.approvals import observations
from perdure.activities.approvals.observations import ReadResult
from perdure.activities.core import groups
from perdure.activities.core.context import ActivityContext
from perdure.store import payloads
from perdure.store.ledger import Ledger, kinds, partitions, requests
from perdure.store.ledger.entries import Entry
from perdure.store.memory import memories, shown_records


@dataclass(frozen=True)
class ApprovalScope:
    """What an approval or a verdict covers, apart from the results of reads. `observed` gives those."""

    reads: dict[str, Entry[kinds.Write]]
    # The steps whose work this step's inputs were made from, and the step itself.
    steps: set[str]
    workspaces: dict[str, str]
    policy: str
    memories: list[memories.Record]

    def show(self, seen: Collection[ReadResult] = ()) -> dict[str, Any]:
        """The scope as a request's or a verdict's payload holds it. `differences` reads this form."""
        versions = {write.facts.partition: requests.shown_version(write) for write in self.reads.values()}
        recalled = {each.id: {"status": each.status, "text": each.line()} for each in self.memories}
        return ({"memories": recalled} if recalled else {}) | {
            "partitions": versions,
            "workspaces": self.workspaces,
            "observations": [each.describe() for each in seen],
            "policy": self.policy,
            "compressed": any(write.facts.compressed for write in self.reads.values()),
        }


async def gather(
    ctx: ActivityContext, writes: Mapping[int, Entry[kinds.Write]] | None = None
) -> ApprovalScope:
    """Collect the step's scope. `writes` are any that the caller has read already, by entry number."""
    reads = await ctx.reads()
    ancestry = await partitions.ancestry(ctx.ledger, [*reads.values(), *await groups.results(ctx)], writes)
    steps = {ctx.path} | {write.facts.by or write.step or "" for write in ancestry}
    names = {name for write in ancestry for name in write.facts.workspaces}
    names |= {ctx.sandbox} if ctx.sandbox else set()
    recalled = await shown_records.with_successors(
        ctx.ledger, await shown_records.of_steps(ctx.ledger, steps)
    )
    return ApprovalScope(reads, steps, await workspaces(ctx.ledger, names), ctx.pipeline.policy, recalled)


async def observed(ctx: ActivityContext, scope: ApprovalScope) -> list[ReadResult]:
    """The latest result of each distinct read that the scope's steps have made."""
    entries = await ctx.ledger.of_steps("read", scope.steps)
    return observations.latest(await observations.with_intents(ctx, entries))


async def workspaces(ledger: Ledger, names: Collection[str]) -> dict[str, str]:
    """The content hash of each VM's /workspace, at its last checkpoint."""
    found = {}
    for name in sorted(names):
        for last in await ledger.latest(f"vm:{name}", bodies=False):
            # A command with no checkpoint yet may have changed anything.
            found[name] = last.expect(kinds.VmState).facts.workspace or f"changing since entry {last.seq}"
    return found


async def differences(
    ctx: ActivityContext, shown: dict[str, Any], ledger: Ledger | None = None
) -> list[dict[str, Any]]:
    """How the ledger and the policy now differ from what was shown. No read is made again."""
    ledger = ledger or ctx.ledger
    changes = []
    if shown["policy"] != ctx.pipeline.policy:
        changes.append(
            {"kind": "policy", "name": "policy", "was": shown["policy"], "now": ctx.pipeline.policy}
        )
    if shown.get("rehearsal") and not ctx.run.rehearsal:
        changes.append({"kind": "rehearsal", "name": "rehearsal", "was": True, "now": False})
    writes = await partitions.current(ledger, shown["partitions"])
    for name, then in shown["partitions"].items():
        if name not in writes or writes[name].seq != then["seq"]:
            now = writes[name].value.shown() if name in writes else None
            changes.append({"kind": "partition", "name": name, "was": then["value"], "now": now})
    hashes = await workspaces(ledger, shown["workspaces"])
    for name, then in shown["workspaces"].items():
        if hashes.get(name) != then:
            changes.append({"kind": "workspace", "name": name, "was": then, "now": hashes.get(name)})
    return changes + await _withdrawn_memories(ledger, shown.get("memories", {}))


async def _withdrawn_memories(ledger: Ledger, shown: dict[str, Any]) -> list[dict[str, Any]]:
    if not shown:
        return []
    async with ledger.session() as connection:
        records = await memories.pinned(connection, shown)
    return [
        {"kind": "memory", "name": each.id, "was": shown[each.id]["text"], "now": each.status}
        for each in records
        if each.status in memories.WITHDRAWN and shown[each.id]["status"] not in memories.WITHDRAWN
    ]


def in_words(changes: list[dict[str, Any]]) -> str:
    """The changes as lines of text for a model."""
    lines = []
    for change in changes:
        what = f"{change['kind']} {change['name']}" if change["kind"] != change["name"] else change["kind"]
        if "arguments" in change:
            what += f"({payloads.as_text(change['arguments'])})"
        lines.append(
            f"- {what} was {payloads.as_text(change['was'])} and is now {payloads.as_text(change['now'])}"
        )
    return "\n".join(lines)
