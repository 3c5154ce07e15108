"""Where spans and metrics go: to the app's own providers, or else where the OTEL_* variables say."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from perdure.activities.core.runtime import Runtime
from perdure.activities.telemetry import exporters
from perdure.activities.telemetry.measures import Measures
from perdure.activities.telemetry.observing import Telemetry
from perdure.activities.telemetry.spans import Spans
from perdure.logs import logger

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@asynccontextmanager
async def started(runtime: Runtime) -> AsyncIterator[Telemetry | None]:
    """Set up the providers and yield a `Telemetry`, if there are any. On exit, flush what is buffered."""
    async with AsyncExitStack() as stack:
        traces, meters = _traces(stack), _meters(stack)
        if traces is None and meters is None:
            yield None
            return
        measures = Measures(meters) if meters else None
        if measures and runtime.app.pipelines:
            watching = runtime.keep_running("count pending intents", lambda: measures.watch_pending(runtime))
            stack.callback(watching.cancel)
        yield Telemetry(runtime, Spans(traces) if traces else None, measures)


def _traces(stack: AsyncExitStack) -> TracerProvider | None:
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        return provider
    if not (found := _load("TRACES")):
        return None
    own = TracerProvider(resource=_resource(), shutdown_on_exit=False)
    for exporter in found:
        own.add_span_processor(BatchSpanProcessor(exporter))
    stack.push_async_callback(asyncio.to_thread, own.shutdown)
    return own


def _meters(stack: AsyncExitStack) -> MeterProvider | None:
    if isinstance(provider := metrics.get_meter_provider(), MeterProvider):
        return provider
    if not (found := _load("METRICS")):
        return None
    # A pull exporter, such as Prometheus's, is a reader itself.
    readers = [e if isinstance(e, MetricReader) else PeriodicExportingMetricReader(e) for e in found]
    own = MeterProvider(readers, _resource(), shutdown_on_exit=False)
    stack.push_async_callback(asyncio.to_thread, own.shutdown)
    return own


def _resource() -> Resource:
    resource = Resource.create()
    unnamed = str(resource.attributes["service.name"]).startswith("unknown_service")
    return resource.merge(Resource({"service.name": "perdure"})) if unnamed else resource


def _load(signal: str) -> list[Any]:
    """The exporters that the environment names.

    A missing one is only logged, because the variables are often set for a whole cluster.
    """
    found = []
    for name in exporters(signal):
        if name == "otlp":
            protocol = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL")
            protocol = protocol or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
            name = _PROTOCOLS.get(protocol, protocol)
        installed = entry_points(group=f"opentelemetry_{signal.lower()}_exporter", name=name)
        if installed:
            found.append(installed[name].load()())
        elif name != "none":
            logger.warning(
                "No %s are sent: the exporter %r is not installed. perdure[otlp] has OTLP over HTTP.",
                *(signal.lower(), name),
            )
    return found
