"""Lists the activities that an agent worker registers with Temporal."""

from perdure.activities import registry
from perdure.activities.calls import paying, tool
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, run_activity
from perdure.activities.core.stops import Handled
from perdure.activities.hosted import step as hosted
from perdure.activities.llm import batch, model
from perdure.activities.residents.activities import resident_activities
from perdure.activities.run_or_replay import position_activity
from perdure.activities.runs import closing, opening, results, signals, undo
from perdure.activities.runs.blocks import note
from perdure.activities.steps.kind import Container
from perdure.activities.vm import clearing
from perdure.definitions import Agent, Hosted
from perdure.messages.activities import Activity
from perdure.messages.inputs import LeaveInput, NoteInput, OldUndoInput, UndoWaitInput


def agent_activities(runtime: Runtime) -> list[ActivityFunction]:
    return [
        batch.model_activity(runtime, _call_model),
        position_activity(runtime, Activity.TOOL, _call_tool),
        # These differ only in the name that Temporal shows. The plan says what kind of step it is.
        position_activity(runtime, Activity.STEP, _run_step),
        position_activity(runtime, Activity.CHECK, _run_step),
        position_activity(runtime, Activity.APPROVAL, _run_step),
        position_activity(runtime, Activity.WAIT, _run_step, runs_user_code=False),
        position_activity(runtime, Activity.ENTER, _run_step),
        position_activity(runtime, Activity.LEAVE, _leave_step, LeaveInput),
        position_activity(runtime, Activity.CLEAR, clearing.clear),
        position_activity(runtime, Activity.NOTE, note, NoteInput, runs_user_code=False),
        position_activity(
            runtime, Activity.UNDOABLE, undo.wait_for_undos, UndoWaitInput, runs_user_code=False
        ),
        position_activity(runtime, Activity.UNDO, undo.old_undo, OldUndoInput),
        paying.pay_activity(runtime),
        run_activity(runtime, Activity.OPEN, opening.open_run),
        run_activity(runtime, Activity.CLOSE, closing.close_run),
        run_activity(runtime, Activity.SIGNAL, signals.deliver),
        run_activity(runtime, Activity.RESULT, results.page),
        *resident_activities(runtime),
    ]


async def _call_model(ctx: ActivityContext) -> Handled:
    return await (hosted.run_loop if isinstance(ctx.code(Agent), Hosted) else model.model)(ctx)


async def _call_tool(ctx: ActivityContext) -> Handled:
    # A settled call is replayed even by a worker that lacks its agent.
    pipeline = ctx.runtime.app.pipelines.get(ctx.plan.pipeline)
    is_hosted = pipeline and isinstance(pipeline.code.get(ctx.name), Hosted)
    return await (hosted.run_call if is_hosted else tool.tool)(ctx)


async def _run_step(ctx: ActivityContext) -> Handled:
    return await registry.step_kind(ctx.node.kind).run(ctx)


async def _leave_step(ctx: ActivityContext) -> Handled:
    """Finish a step that holds other steps.

    A board's snapshot holds none, but recorded histories run it through this activity, so it is run here.
    """
    kind = registry.step_kind(ctx.node.kind)
    return await (kind.leave(ctx) if isinstance(kind, Container) else kind.run(ctx))
