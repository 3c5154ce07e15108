"""Works out the scope, authority and sources of what an agent writes to memory.

They come from the ledger, and never from what the model claims.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from blake3 import blake3

from perdure.activities.approvals import scopes
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.definitions import Agent, Pipeline
from perdure.definitions.memory import Memory
from perdure.errors import ToolError
from perdure.messages.residents import scope_of
from perdure.store import payloads
from perdure.store.database import Connection
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import RUN
from perdure.store.memory import memories, memory_revision, shown_records
from perdure.store.memory.memories import Authority, Proposal, Record, Tier, rank
from perdure.store.residents import ResidentRow

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\s*\n|(?<=[\u3002\uff01\uff1f])")


@dataclass(frozen=True)
class MemoryContext:
    """A run's memory scope, its resident if it has one, and where its input came from."""

    scope: str
    resident: str | None
    # What a user said to start the run, if one did.
    words: str
    # All of the run's input, as text.
    given: str
    # Whether the input came from neither a user nor the resident itself.
    foreign: bool


async def memory_context(ctx: ActivityContext, memory: Memory | None = None) -> MemoryContext:
    """Read the run's `MemoryContext` from its input and its resident, or else from the agent's `Memory`."""
    run_entries = await ctx.ledger.stream(RUN)
    # A fork uses the resident, and so the memory scope, of the run that it comes from.
    origin = next((UUID(entry.facts.parent) for entry in run_entries.all(kinds.Fork)), ctx.ledger.run)
    async with ctx.ledger.session() as connection:
        row = await ResidentRow.of_run(connection, origin)
    shown = (await ctx.reads()).get("input")
    given = shown.payload if shown else {}
    fields = given if isinstance(given, dict) else {}
    if row:
        words = fields.get("text", "") if fields.get("kind") == "message" else ""
        said = memories.prose([fields.get(name) for name in ("text", "name", "value")])
        return MemoryContext(scope_of(row.name), row.name, words, said, fields.get("value") is not None)
    scope = (memory and memory.scope) or f"/{ctx.plan.pipeline}"
    words = fields.get(memory.user_field) if memory else None
    alone = isinstance(words, str) and not any(
        isinstance(value, str | list | dict) and value is not words for value in fields.values()
    )
    return MemoryContext(
        scope, None, words if isinstance(words, str) else "", memories.prose(given), not alone
    )


def versions(task_queue: str, pipeline: Pipeline) -> dict[str, str]:
    """The current version of each thing in a pipeline's code that a record can depend on, by watch key.

    Those are its policy, and each tool as a model sees it.
    """
    prefix = code_watch(task_queue, pipeline.name)
    found = {f"{prefix}policy": pipeline.policy}
    for agent in pipeline.code.values():
        for tool in agent.tools.values() if isinstance(agent, Agent) else ():
            found[f"{prefix}tool/{tool.name}"] = blake3(payloads.encode(tool.schema)).hexdigest(8)
    return found


def code_watch(task_queue: str, pipeline: str) -> str:
    """The prefix of the keys under which records watch a pipeline's code."""
    return f"code/{task_queue}/{pipeline}/"


def weakest(authorities: Collection[Authority]) -> Authority:
    return min(authorities, key=rank)


def quotation(words: str, text: str) -> str | None:
    """The whole sentences of `words` that hold `text`, so that no quote can drop a "not"."""
    sentences = [each for each in map(memories.one_line, _SENTENCE_END.split(words)) if each]
    pattern = r"\s*".join(map(re.escape, text.split()))
    match = re.search(rf"(?<!\w){pattern}(?!\w)", " ".join(sentences), re.IGNORECASE)
    if match is None:
        return None
    covered, start = [], 0
    for sentence in sentences:
        if start < match.end() and match.start() < start + len(sentence):
            covered.append(sentence)
        start += len(sentence) + 1
    quoted = " ".join(covered)
    return quoted if len(quoted) <= memories.MAX_TEXT else None


@dataclass(frozen=True)
class MemoryWriter:
    """An agent as the author of a memory record: all that had reached it when it made a call."""

    ctx: ActivityContext
    memory_context: MemoryContext
    seen: list[Record]
    tools: set[str]
    # Whether it had read anything but its instructions, its user's words and memory.
    exposed: bool

    @classmethod
    async def of(cls, call: RequestedCall, memory: Memory | None = None) -> "MemoryWriter":
        ctx = call.ctx
        context, lineage = await memory_context(ctx, memory), await scopes.gather(ctx)
        results = await memories.results_in(ctx.ledger, ctx.path, call.frame.seq)
        tools = {entry.subject for entry in results}
        shared = any(each.briefs_with_others_text for each in ctx.runtime.extensions_of(ctx.code(Agent)))
        exposed = bool(tools or context.foreign or shared or lineage.reads.keys() - {"input"})
        return cls(ctx, context, await shown_records.of_steps(ctx.ledger, lineage.steps), tools, exposed)

    @property
    def authority(self) -> Authority:
        """The authority of anything that the agent says in its own words."""
        return weakest(["tool" if self.exposed else "agent", *(each.authority for each in self.seen)])

    async def speaks_for_user(self, connection: Connection, records: list[Record]) -> bool:
        """Whether a wish to overrule these records can be put down to the user's message."""
        if self.exposed or not self.memory_context.words:
            return False
        if self.authority != "tool":
            return True
        # The agent has seen outside text through memory, so the user must have mentioned these records.
        own = {each.id for each in records if each.authority == "user"}
        return own == await memories.mentioned(connection, own, self.memory_context.words)

    async def propose(self, tier: Tier, text: str, subject: str | None, based_on: list[str]) -> Proposal:
        """Build a proposed record. A quotation of the user gets the user's authority."""
        run = self.ctx.ledger.run
        record_scopes = [self.memory_context.scope, *(each.scope for each in self.seen)]
        scope = max(record_scopes, key=len)
        if not set(record_scopes) <= set(memories.scopes_above(scope)):
            raise ToolError("Your work rests on records of separate scopes, and no scope lies within both.")
        if tier != "commitment" and (quoted := quotation(self.memory_context.words, text)):
            return Proposal(scope, tier, "user", quoted, subject, run=run)
        if unknown := set(based_on) - {each.id for each in self.seen}:
            raise ToolError(f"You were shown no record {min(unknown)[:40]!r}.")
        async with self.ctx.ledger.session() as connection:
            ids = await memories.echoed(
                connection, [each.id for each in self.seen], text, self.memory_context.given
            )
        # An inference that names no sources may depend on any fact that the agent has seen.
        assumed = ("semantic", "procedural") if not based_on and tier != "commitment" else ()
        ids |= {each.id for each in self.seen if each.tier in assumed and each.status == "active"}
        sources = [each for each in self.seen if each.id in ids or each.id in based_on]
        watches = {} if tier == "commitment" else self._watches()
        return Proposal(scope, tier, self.authority, text, subject, sources, run, watches)

    def _watches(self) -> dict[str, str]:
        """The versions of the policy and tools that a new record depends on. A change makes it stale."""
        queue, pipeline = self.ctx.runtime.settings.task_queue, self.ctx.pipeline
        prefix, known = code_watch(queue, pipeline.name), versions(queue, pipeline)
        keys = [f"{prefix}policy", *(f"{prefix}tool/{name}" for name in self.tools)]
        watches = {key: known[key] for key in keys if key in known}
        return watches | {memory_revision.source_watch(name): "" for name in self.tools}
