"""A run's trace, by the GenAI conventions.

Trace and parent ids are derived from the run's uid, so every worker joins the same trace with nothing
passed through Temporal. The spans of the run and of its agents, which may last for weeks and outlive any
process, are made from the ledger's times when they end.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any

from blake3 import blake3
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import choices
from perdure.context import conversation, parts
from perdure.definitions import Agent
from perdure.messages.activities import Activity
from perdure.messages.positions import position_of
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import RUN, Entry, of_kind

# The conventions name the protocol here, whichever server speaks it.
_PROVIDERS = {
    "chat": "openai",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "gcp.gemini",
    "bedrock": "aws.bedrock",
}
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_FINE = ("ok", "later", "kept", "simulated")
_chosen: ContextVar[SpanContext | None] = ContextVar("perdure_span_ids", default=None)


class _ChosenIds(RandomIdGenerator):
    """Generates random ids, unless `_chosen` holds the derived ids of a run's or an agent's span."""

    def generate_span_id(self) -> int:
        return chosen.span_id if (chosen := _chosen.get()) else super().generate_span_id()

    def generate_trace_id(self) -> int:
        return chosen.trace_id if (chosen := _chosen.get()) else super().generate_trace_id()


def chat_attributes(ctx: ActivityContext, ended: kinds.Billed | None) -> dict[str, Any]:
    """The GenAI attributes of a model call. Until it has `ended`, they name the agent's first model."""
    first = choices.at(ctx, ctx.code(Agent), 0)
    name, api = (ended.model, ended.api) if ended else (first.name or "", first.api)
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS[api],
        "gen_ai.request.model": name,
    }


class Spans:
    """Makes the spans of runs, agents and activities."""

    def __init__(self, provider: TracerProvider) -> None:
        self._sampler = provider.sampler
        self._tracer = provider.get_tracer("perdure")
        if isinstance(self._tracer, Tracer):
            self._tracer.id_generator = _ChosenIds()
        self._capture = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")

    def _ids(self, ctx: ActivityContext, path: str = "") -> SpanContext:
        """The span of an agent, or of the run. A retry or a rollback starts new ones in the same trace."""
        trace_id = _number(ctx.run_uid, 16)
        verdict = self._sampler.should_sample(Context(), trace_id, "invoke_workflow")
        sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
        span_id = _number(f"{ctx.run_uid}:{ctx.retried_at}:{path}", 8)
        return SpanContext(trace_id, span_id, False, TraceFlags(int(sampled)))

    @contextmanager
    def opened(self, ctx: ActivityContext, activity: Activity) -> Iterator[Span]:
        """Open an activity's span, under its agent's or its run's."""
        # A VM is released, and an effect undone, after its agent has ended.
        in_agent = ctx.agent_name and activity not in (Activity.VM_RELEASE, Activity.UNDO)
        with self._tracer.start_as_current_span(
            f"{activity.value.removeprefix('perdure.')} {ctx.name}".strip(),
            _under(self._ids(ctx, ctx.path if in_agent else "")),
            SpanKind.CLIENT if activity == Activity.MODEL else SpanKind.INTERNAL,
            _identity(ctx),
            # An error's text may be anyone's.
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            yield span

    async def describe(self, span: Span, ctx: ActivityContext, activity: Activity) -> None:
        """Name the span and fill it in, from the entries that the activity has committed."""
        own = [entry for entry in ctx.committed if entry.position == ctx.position]
        if activity == Activity.MODEL and any(entry.kind in ("intent", "retry") for entry in own):
            await self._chat(span, ctx, own)
        elif calls := [e for e in own if e.subject and e.kind in ("intent", "completion", "error")]:
            self._tool(span, ctx, calls)
        for entry in ctx.committed:
            span.add_event(entry.kind, _numbers(entry), _nanoseconds(entry.at))
            if entry.kind == "failure" and not any(each.kind == "error" for each in own):
                _failed(span, "failure")
            if entry.topic == "done" and entry.agent:
                await self._agent_ended(ctx.at(entry.step or ""), entry.at, None)

    async def _chat(self, span: Span, ctx: ActivityContext, own: list[Entry]) -> None:
        attributes = chat_attributes(ctx, next((e.facts for e in reversed(of_kind(own, kinds.Billed))), None))
        span.update_name(f"chat {attributes['gen_ai.request.model']}")
        span.set_attributes(attributes)
        for entry in own:
            if isinstance(entry.facts, kinds.Rebuild):
                span.set_attribute("perdure.context.rebuilt", entry.facts.reason)
            elif isinstance(entry.facts, kinds.Frame):
                span.set_attribute("perdure.context.footprint", entry.facts.footprint)
                span.set_attribute("perdure.context.compressed", entry.facts.compressed)
            elif isinstance(entry.facts, kinds.ModelError):
                _failed(span, "context_overflow" if entry.facts.overflow else "model_error")
            elif isinstance(entry.facts, kinds.ModelReply):
                await self._reply(span, ctx, entry.expect(kinds.ModelReply))

    async def _reply(self, span: Span, ctx: ActivityContext, reply: Entry[kinds.ModelReply]) -> None:
        finish = reply.payload.get("finish") or ("tool_calls" if reply.payload["calls"] else "stop")
        span.set_attribute("gen_ai.response.finish_reasons", [finish])
        if prompt_tokens := reply.facts.prompt_tokens:
            span.set_attribute("gen_ai.usage.input_tokens", prompt_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", reply.facts.tokens - prompt_tokens)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", reply.facts.cached_tokens)
            span.set_attribute("gen_ai.usage.reasoning.output_tokens", reply.facts.thinking_tokens)
        if reply.facts.cost:
            span.set_attribute("perdure.cost", float(reply.facts.cost))
        if self._capture:
            sent = await conversation.load(ctx.ledger, ctx.path, ctx.turn or 0)
            said = _message(parts.reply(reply.seq, reply.payload).message) | {"finish_reason": finish}
            span.set_attribute("gen_ai.input.messages", _json([_message(p.message) for p in sent.parts]))
            span.set_attribute("gen_ai.output.messages", _json([said]))

    def _tool(self, span: Span, ctx: ActivityContext, calls: list[Entry]) -> None:
        name = calls[0].subject
        if ctx.agent_name:
            span.update_name(f"execute_tool {name}")
            span.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name})
            span.set_attributes({"gen_ai.tool.type": "function", "gen_ai.tool.call.id": ctx.position})
        for entry in calls:
            if isinstance(entry.facts, kinds.Intent):
                span.set_attribute("perdure.effect", entry.facts.effect)
            elif isinstance(entry.facts, kinds.Report) and entry.facts.outcome not in _FINE:
                _failed(span, entry.facts.outcome)
            if self._capture and entry.kind != "error":
                what = "arguments" if entry.kind == "intent" else "result"
                span.set_attribute(f"gen_ai.tool.call.{what}", _json(entry.payload))
            if isinstance(entry.facts, kinds.Completion) and entry.facts.exit_code is not None:
                self._in_vm(span, ctx, entry.expect(kinds.Completion))

    def _in_vm(self, parent: Span, ctx: ActivityContext, done: Entry[kinds.Completion]) -> None:
        """Add a command's span. The host reports it, since the guest is not trusted with the collector."""
        attributes: dict[str, Any] = {
            "perdure.sandbox": ctx.input.sandbox or "",
            "process.exit.code": done.facts.exit_code,
        }
        span = self._tracer.start_span(
            f"vm {done.facts.tool}",
            trace.set_span_in_context(parent),
            attributes=_identity(ctx) | attributes,
            start_time=_nanoseconds(done.at - timedelta(seconds=done.facts.seconds or 0)),
        )
        span.end(_nanoseconds(done.at))

    async def _agent_ended(self, ctx: ActivityContext, end: datetime, error: str | None) -> None:
        first_turn = await ctx.ledger.at([position_of(ctx.path, 0)], bodies=False)
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.provider.name": "openai"}
        start = first_turn[0].at if first_turn else end
        self._past(ctx, f"invoke_agent {ctx.name}", attributes, start, end, error)

    async def run_ended(self, ctx: ActivityContext, status: str) -> None:
        """Emit the run's span, and those of its agents that never finished."""
        run_entries = await ctx.ledger.stream(RUN)
        start, end = (
            run_entries.all(kinds.Created, kinds.Resumed, kinds.Rollback, kinds.Fork)[-1].at,
            run_entries.all(kinds.Ended)[-1].at,
        )
        marks = await ctx.ledger.about("agent", "done", bodies=False)
        finished = {entry.step for entry in marks if entry.topic == "done"}
        for path in {entry.step for entry in marks} - finished:
            await self._agent_ended(ctx.at(path or ""), end, "unfinished")
        attributes = {"gen_ai.operation.name": "invoke_workflow", "perdure.run.status": status}
        attributes["gen_ai.workflow.name"] = ctx.plan.pipeline
        error = "failed" if status == "failed" else None
        self._past(ctx, f"invoke_workflow {ctx.plan.pipeline}", attributes, start, end, error)

    def _past(
        self,
        ctx: ActivityContext,
        name: str,
        attributes: dict[str, Any],
        start: datetime,
        end: datetime,
        error: str | None,
    ) -> None:
        """Emit the span of a run or an agent after the fact, under its derived id."""
        parent = _under(self._ids(ctx)) if ctx.path else Context()
        token = _chosen.set(self._ids(ctx, ctx.path))
        try:
            span = self._tracer.start_span(
                name, parent, attributes=_identity(ctx) | attributes, start_time=_nanoseconds(start)
            )
        finally:
            _chosen.reset(token)
        if error:
            _failed(span, error)
        span.end(_nanoseconds(end))


def _identity(ctx: ActivityContext) -> dict[str, Any]:
    found = {
        "perdure.run.id": ctx.run.id,
        "gen_ai.conversation.id": ctx.run.id,
        "perdure.tenant": ctx.tenant,
        "perdure.pipeline": ctx.plan.pipeline,
        "perdure.step": ctx.path or None,
        "perdure.turn": ctx.turn,
        "gen_ai.agent.name": ctx.agent_name,
    }
    return {name: value for name, value in found.items() if value is not None}


def _numbers(entry: Entry) -> dict[str, Any]:
    found: dict[str, Any] = {"perdure.ledger.entry": entry.seq}
    if isinstance(entry.facts, kinds.AboutRequest):
        found["perdure.request"] = entry.facts.request
    if isinstance(entry.facts, kinds.Violation):
        found["perdure.constraint"] = entry.facts.constraint
    return found


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """A Chat Completions message in the conventions' form."""
    if message["role"] == "tool":
        response = {
            "type": "tool_call_response",
            "id": message["tool_call_id"],
            "response": message["content"],
        }
        return {"role": "tool", "parts": [response]}
    found = [{"type": "text", "content": message["content"]}] if message["content"] else []
    found += [{"type": "tool_call", "id": c["id"], **c["function"]} for c in message.get("tool_calls", ())]
    return {"role": message["role"], "parts": found}


def _json(value: Any) -> str:
    return parts.wire(value).decode()


def _failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _under(parent: SpanContext) -> Context:
    return trace.set_span_in_context(NonRecordingSpan(parent), Context())


def _number(text: str, length: int) -> int:
    return int.from_bytes(blake3(text.encode()).digest(length))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
