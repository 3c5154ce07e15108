"""Optional OpenTelemetry support. While it is off, none of it is imported, and an activity runs one `if`."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from perdure.activities.core.runtime import Runtime

if TYPE_CHECKING:
    from perdure.activities.telemetry.observing import Telemetry


def exporters(signal: str) -> list[str]:
    """The exporters that the environment asks for. `signal` is TRACES or METRICS."""
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
    default = "otlp" if any(os.environ.get(name) for name in endpoints) else ""
    chosen = os.environ.get(f"OTEL_{signal}_EXPORTER") or default
    return [name.strip().lower() for name in chosen.split(",") if name.strip()]


def _may_be_wanted() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    set_up_by_the_app = "opentelemetry.sdk.trace" in sys.modules or "opentelemetry.sdk.metrics" in sys.modules
    return bool(set_up_by_the_app or exporters("TRACES") or exporters("METRICS"))


@asynccontextmanager
async def telemetry_for(runtime: Runtime) -> AsyncIterator["Telemetry | None"]:
    """Yield the worker's `Telemetry`, or None if neither the app nor the environment asks for any."""
    if not _may_be_wanted():
        yield None
        return
    from perdure.activities.telemetry.exporting import started

    async with started(runtime) as telemetry:
        yield telemetry
