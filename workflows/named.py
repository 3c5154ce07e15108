"""A workflow type for one pipeline, for a worker that has other workflows too."""

import functools
from typing import Any

from temporalio import workflow

from perdure.workflows.pipeline import PipelineWorkflow


class _Named(PipelineWorkflow):
    @workflow.init
    def __init__(self, *args: Any) -> None:
        super().__init__(args)


@functools.cache
def named_workflow(name: str) -> type:
    """Make a workflow class whose type is the pipeline's name."""

    async def run(self, *args: Any) -> Any:  # type: ignore[no-untyped-def]
        return await self.main()

    # The SDK takes a run method only from the class itself, and no local class.
    run.__qualname__ = "Pipeline.run"
    made = type("Pipeline", (_Named,), {"run": workflow.run(run)})
    # The SDK reports an input that doesn't decode as a RuntimeError, and would otherwise retry it for ever.
    return workflow.defn(name=name, sandboxed=False, failure_exception_types=[RuntimeError])(made)
