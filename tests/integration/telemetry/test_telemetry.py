"""Spans and metrics, as an OTLP endpoint on loopback receives them."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

from perdure import Agent, Constraint, Hosted, Model, Pipeline, Price, RunFailed, Sandbox, tool
from perdure.testing import eventually, reply
from perdure.workers.vm import vm_worker
from tests.frameworks import FRAMEWORKS, agent_of
from tests.waiting import open_request

PRIVATE = "Zanzibar"


def attributes(message):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in message.attributes}


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.bodies = {"/v1/traces": [], "/v1/metrics": []}
        self.headers = None

    def spans(self, name=""):
        batches = [ExportTraceServiceRequest.FromString(body) for body in self.bodies["/v1/traces"]]
        scopes = [scope for batch in batches for each in batch.resource_spans for scope in each.scope_spans]
        return [span for scope in scopes for span in scope.spans if span.name.startswith(name)]

    def points(self, name, *labels):
        """A metric's latest point for each combination of these labels."""
        found = {}
        for body in list(self.bodies["/v1/metrics"]):
            [resource] = ExportMetricsServiceRequest.FromString(body).resource_metrics
            metrics = [
                each for scope in resource.scope_metrics for each in scope.metrics if each.name == name
            ]
            for metric in metrics:
                for point in getattr(metric, metric.WhichOneof("data")).data_points:
                    found[tuple(attributes(point)[label] for label in labels)] = point
        return found

    def counts(self, name, *labels):
        return {key: point.as_int for key, point in self.points(name, *labels).items()}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers = self.headers
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


seen_inside = []


@tool(effect="idempotent")
async def pay(cents: int, memo: str) -> str:
    """Pay."""
    seen_inside.append(trace.get_current_span().get_span_context().span_id)
    return f"Paid for {memo}"


@tool(effect="once", approval=True)
async def mail() -> str:
    """Send mail."""
    raise RuntimeError(PRIVATE)


SHOP = Pipeline(
    "shop",
    constraints=[
        Constraint(f"Spend at most 100 in {PRIVATE}.", id="limit", allows=lambda cents: cents <= 100)
    ],
    steps=[Agent("buyer", instructions=f"Shop in {PRIVATE}.", tools=[pay, mail], notes=True)],
)
SMALL, LARGE = reply.call("pay", cents=5, memo=PRIVATE), reply.call("pay", cents=500, memo=PRIVATE)
REBUILD = reply.call("rebuild_context")


async def test_one_trace_and_every_metric_across_two_workers(harness, client, model, collector, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "200")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=finance")
    turns = [SMALL, LARGE, REBUILD, LARGE, REBUILD, SMALL, REBUILD, reply.call("mail"), reply.text(PRIVATE)]
    model.script = [each.with_usage(1000, 10) for each in turns]
    seen_inside.clear()
    async with harness.serve(SHOP):
        run = await client.start(SHOP, PRIVATE)
        approval = await open_request(run)
        await client.approve(approval.id, reason=PRIVATE)
        doubt = await open_request(run, approval)
        await eventually(
            lambda: collector.counts("perdure.intent.pending", "perdure.pipeline") == {("shop",): 1}
        )
        await eventually(lambda: collector.points("perdure.intent.pending_age")[()].as_double > 0)

    assert collector.counts("perdure.context.resets", "perdure.pipeline", "perdure.reason") == {
        ("shop", "request"): 3
    }
    firsts = collector.counts("perdure.context.first_actions", "perdure.divergence")
    assert firsts == {("violation",): 1, ("repeat",): 1, ("none",): 1}
    violations = collector.counts(
        "perdure.constraint.violations", "perdure.constraint", "perdure.after_rebuild"
    )
    assert violations == {("limit", False): 1, ("limit", True): 1}
    tokens = collector.points("gen_ai.client.token.usage", "gen_ai.token.type", "gen_ai.request.model")
    assert {key: point.sum for key, point in tokens.items()} == {
        ("input", "scripted"): 8000,
        ("output", "scripted"): 80,
    }
    assert collector.points("gen_ai.client.operation.duration")[()].count == 8

    async with harness.serve(SHOP):
        await client.resolve(doubt.id, happened="sent")
        await run.result(60)
        await eventually(lambda: collector.counts("perdure.intent.pending") == {(): 0})
        await eventually(lambda: collector.spans("invoke_workflow"))

    waits = collector.points("perdure.request.wait", "perdure.request.kind", "perdure.request.status")
    assert {key: point.count for key, point in waits.items()} == {
        ("approval", "approved"): 1,
        ("in_doubt", "resolved"): 1,
    }
    resolved = collector.points("perdure.intent.resolution_time", "gen_ai.tool.name", "perdure.resolved_by")
    assert resolved.keys() == {("pay", "call"), ("mail", "person")}
    assert resolved["mail", "person"].sum > waits["in_doubt", "resolved"].sum > 0

    [root], [agent] = collector.spans("invoke_workflow shop"), collector.spans("invoke_agent buyer")
    chats, payments = collector.spans("chat scripted"), collector.spans("execute_tool pay")
    assert {(span.trace_id, attributes(span)["perdure.run.id"]) for span in collector.spans()} == {
        (root.trace_id, run.id)
    }
    assert not root.parent_span_id and agent.parent_span_id == root.span_id
    assert {span.parent_span_id for span in chats + payments} == {agent.span_id}
    assert (
        root.start_time_unix_nano
        < agent.start_time_unix_nano
        < agent.end_time_unix_nano
        < root.end_time_unix_nano
    )
    assert [attributes(span)["gen_ai.usage.input_tokens"] for span in chats] == [1000] * 9
    assert [attributes(span).get("error.type") for span in payments] == [None, "blocked", "blocked", None]
    assert seen_inside == [int.from_bytes(span.span_id) for span in (payments[0], payments[3])]
    assert not any(PRIVATE.encode() in body for bodies in collector.bodies.values() for body in bodies)
    assert collector.headers["x-team"] == "finance"


async def test_text_is_sent_on_request_and_a_failed_run_has_its_spans(
    harness, client, model, collector, monkeypatch
):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    model.script = [SMALL, reply.error(401)]
    async with harness.serve(SHOP):
        with pytest.raises(RunFailed):
            await (await client.start(SHOP, "half a pair: \ud800")).result(60)
        await eventually(lambda: collector.spans("invoke_workflow"))

    answered, refused = map(attributes, collector.spans("chat"))
    assert f"Shop in {PRIVATE}." in answered["gen_ai.input.messages"]
    assert '"type":"tool_call"' in answered["gen_ai.output.messages"]
    assert (
        attributes(collector.spans("execute_tool")[0])["gen_ai.tool.call.result"] == f'"Paid for {PRIVATE}"'
    )
    assert refused["error.type"] == "model_error"
    assert [attributes(span)["error.type"] for span in collector.spans("invoke_")] == ["unfinished", "failed"]
    assert collector.bodies["/v1/metrics"] == []


@pytest.mark.parametrize("setting", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_SAMPLER=parentbased_always_off"])
async def test_the_standard_switches_turn_spans_off(harness, client, model, collector, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    model.script = ["done"]
    async with harness.serve(SHOP):
        await (await client.start(SHOP, "go")).result(60)
    assert collector.spans() == []


async def test_an_apps_own_provider_is_used_and_a_ratio_keeps_whole_runs(harness, client, model, monkeypatch):
    provider, kept = (
        TracerProvider(ParentBasedTraceIdRatio(0.5), shutdown_on_exit=False),
        InMemorySpanExporter(),
    )
    provider.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    model.script = ["done"]
    counts = []
    async with harness.serve(SHOP):
        while len(set(counts)) < 2 and len(counts) < 40:
            run = await client.start(SHOP, "go")
            await run.result(60)
            await (await client._link.temporal()).get_workflow_handle(run.id).result()
            counts.append(
                sum(span.attributes["perdure.run.id"] == run.id for span in kept.get_finished_spans())
            )
    assert set(counts) == {0, 3}


async def test_a_missing_exporter_is_named_and_stops_nothing(harness, client, model, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    model.script = ["done"]
    async with harness.serve(SHOP):
        assert await (await client.start(SHOP, "go")).result(60) == "done"
    assert "the exporter 'pigeon' is not installed" in caplog.text


def test_a_worker_imports_none_of_the_sdk_while_it_is_off():
    code = "import sys, perdure.workers.agent; sys.exit(any('opentelemetry.sdk' in m for m in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_command_in_a_vm_joins_the_trace_and_its_wake_is_timed(harness, client, model, collector):
    pipeline = Pipeline("coding", steps=[Agent("coder", sandbox=Sandbox(), ask=True)])
    model.script = [
        reply.call("shell", command=f"sleep 0.3; echo {PRIVATE}; exit 3"),
        reply.call("ask_person", question="Go on?"),
        reply.call("read_file", path="/etc/hostname"),
        "done",
    ]
    async with vm_worker(harness.settings), harness.serve(pipeline):
        run = await client.start(pipeline, "go")
        await client.resolve((await open_request(run, timeout=900)).id, happened="yes")
        await run.result(300)

    [command], [inside] = collector.spans("execute_tool shell"), collector.spans("vm shell")
    assert inside.parent_span_id == command.span_id
    assert inside.trace_id == collector.spans("chat")[0].trace_id
    assert attributes(inside).items() >= {"process.exit.code": 3, "perdure.run.id": run.id}.items()
    assert inside.end_time_unix_nano - inside.start_time_unix_nano >= 0.3e9
    [wake] = collector.points("perdure.vm.wake_time", "perdure.vm.tier").values()
    assert wake.count == 1 and wake.sum > 0
    assert not any(PRIVATE.encode() in body for body in collector.bodies["/v1/traces"])


async def test_cost_is_counted_for_the_model_that_answered(harness, client, model, collector):
    answer = reply.text("Hi.").with_usage(1000, 500, cached=600, thinking=200)
    model.script = lambda request: reply.error(404) if request.model == "gone" else answer
    priced = Model("ours", api="anthropic", price=Price(input=1000, output=1000, cached=0))
    async with harness.serve(Pipeline("p", steps=[Agent("clerk", model=["gone", priced])])):
        await (await client.start("p")).result(60)
    costs = collector.points(
        "perdure.model.cost", "gen_ai.request.model", "gen_ai.provider.name", "perdure.tenant"
    )
    assert {labels: point.as_double for labels, point in costs.items()} == {
        ("ours", "anthropic", "default"): 0.9
    }
    assert collector.counts("perdure.model.tokens", "perdure.token.type") == {
        ("cached",): 600,
        ("thinking",): 200,
    }
    assert [attributes(span)["perdure.cost"] for span in collector.spans("chat ours")] == [0.9]


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_hosted_agents_calls_are_traced_once_though_its_loop_is_replayed(
    harness, client, model, collector, framework
):
    model.script = [SMALL, reply.text(PRIVATE)]
    seen_inside.clear()
    buyer = Hosted(
        "buyer", agent_of(framework, pay.function.target), tools={"pay": tool(effect="once", approval=True)}
    )
    async with harness.serve(Pipeline("shop", steps=[buyer])):
        run = await client.start("shop", PRIVATE)
        await client.approve((await open_request(run)).id)
        await run.result(60)
    [agent], [paid] = collector.spans("invoke_agent buyer"), collector.spans("execute_tool pay")
    chats = collector.spans("chat scripted")
    assert [span.parent_span_id for span in (*chats, paid)] == [agent.span_id] * 3
    assert seen_inside == [int.from_bytes(paid.span_id)]
    assert not any(PRIVATE.encode() in body for body in collector.bodies["/v1/traces"])
