"""Who is measured. Each module has `serve(name, **options)`, a context that gives a `Contender`."""

from dataclasses import dataclass, field
from typing import Protocol

from benchmarks.peers.workload import Job


class Contender(Protocol):
    async def run(self, job: Job) -> str:
        """Start the job, and return its answer."""

    async def recover(self, job: Job) -> str:
        """Finish a job whose process was killed."""


@dataclass(frozen=True)
class Entry:
    module: str
    options: dict[str, bool] = field(default_factory=dict)
    on_temporal: bool = False


# A peer's plain name is the peer as its docs advise. A tuned one goes past them: it posts its requests
# as they are, without the OpenAI SDK's walk over every message, which is no cost of being durable.
CONTENDERS = {
    "perdure-local": Entry("perdure", {"local": True}, on_temporal=True),
    "perdure-ordinary": Entry("perdure", {"local": False}, on_temporal=True),
    "langgraph": Entry("langgraph"),
    "langgraph-tuned": Entry("langgraph_tuned"),
    "dbos": Entry("dbos", {"tuned": False}),
    "dbos-tuned": Entry("dbos", {"tuned": True}),
    "temporal-plugin": Entry("temporal_plugin", on_temporal=True),
    "bare-loop": Entry("bare_loop", {"tuned": False}),
    "bare-loop-tuned": Entry("bare_loop", {"tuned": True}),
    "temporal-1": Entry("bare_temporal", {"four": False, "asking": False}, on_temporal=True),
    "temporal-4": Entry("bare_temporal", {"four": True, "asking": False}, on_temporal=True),
    "temporal-4-model": Entry("bare_temporal", {"four": True, "asking": True}, on_temporal=True),
}
# Several times as slow as the contenders that decide the long measures, where they get one round.
SLOW = ("temporal-plugin", "perdure-ordinary")
