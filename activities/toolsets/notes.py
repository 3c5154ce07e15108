"""Tools with which an agent asks a person, and keeps what it must not forget."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from perdure.activities.approvals import asking
from perdure.activities.calls.builtin_tool import BuiltinTool, builtin
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import Handled, Stop
from perdure.context import parts, registry
from perdure.definitions import Agent
from perdure.errors import ToolError
from perdure.messages.positions import split_path
from perdure.store.ledger import kinds

_NOTES_SHARE = 0.4
_Text = Annotated[str, Field(min_length=1, max_length=registry.MAX_TEXT)]


@dataclass(frozen=True)
class NoteTools(Extension):
    agent: Agent

    def tools(self, ctx: ActivityContext) -> list[BuiltinTool]:
        asks = [ask_person] if self.agent.ask else []
        return asks + ([note, satisfy, rebuild_context] if self.agent.notes else [])


@builtin
async def ask_person(call: RequestedCall, question: Annotated[str, Field(min_length=1)]) -> Handled:
    """Ask a person when you are unsure, and wait for the answer. It may take days."""
    shown = {
        "arguments": {"question": question},
        "why": question,
        "compressed": call.frame.facts.compressed,
    }
    state = await asking.ask(call.ctx, call.stream, "question", shown, tool=call.name)
    if isinstance(state, Stop):
        return state
    if state.status == "resolved":
        return await call.complete(f"{state.said['by']} answers: {parts.text_of(state.said['happened'])}")
    return await call.complete(f"No answer. {state.refusal()}", outcome="rejected")


@builtin
async def note(
    call: RequestedCall,
    kind: registry.Kind,
    text: _Text,
    why: Annotated[str, Field(max_length=registry.MAX_TEXT)] = "",
    scope: registry.Scope = "run",
) -> Handled:
    """Record a rule, a decision or a ruled-out option. It stays in context however long the run grows."""
    ctx = call.ctx
    target = {"run": None, "agent": ctx.name, "task": ctx.path}[scope]
    rules = registry.active(await registry.load(ctx.ledger, ctx.run.constraints), ctx.name, ctx.path)
    for rule in rules:
        if (rule.kind, rule.text, rule.scope) == (kind, text, scope):
            return await call.complete(f"Noted as {rule.id} already.")
    # Notes are never cut. Without a limit, they would in the end leave the agent no room and fail the run.
    limits = await call.context_limits()
    noted = sum(parts.size(rule.line()) for rule in rules if rule.source == "agent")
    if noted + parts.size(text + why) > limits.ceiling * limits.rate * _NOTES_SHARE:
        raise ToolError("Not noted: notes would take too much of the context. Satisfy some, or be briefer.")
    rule = registry.Rule(registry.new_id(), text, "agent", kind, scope, target, why=why, by=ctx.path)
    entry = registry.adding(ctx.position, rule)
    return await call.complete(f"Noted as {rule.id}.", [replace(entry, step=ctx.path, agent=ctx.name)])


@builtin
async def satisfy(
    call: RequestedCall, id: str, why: Annotated[str, Field(max_length=registry.MAX_TEXT)] = ""
) -> Handled:
    """Mark a note of yours as fulfilled, so that it leaves the context."""
    ctx = call.ctx
    rule = (await registry.load(ctx.ledger, ctx.run.constraints)).get(id)
    if rule is None or rule.status != "active" or not rule.applies(ctx.name, ctx.path):
        raise ToolError(f"No active constraint of yours has the id {id!r}.")
    if rule.source != "agent" or split_path(rule.by or "")[0] != ctx.name:
        raise ToolError(f"{id} is not a note of yours. Only a person can lift it.")
    entry = registry.closing(ctx.position, rule, "satisfied", ctx.path, why)
    return await call.complete(f"{id} is satisfied.", [replace(entry, step=ctx.path, agent=ctx.name)])


@builtin
async def rebuild_context(call: RequestedCall) -> Handled:
    """Have your context rebuilt from the run's record, with your latest reads made again."""
    request = call.ctx.new_entry(kinds.RebuildRequest(target=call.ctx.path), topic="notice")
    return await call.complete("Rebuilt.", [request])
