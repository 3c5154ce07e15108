"""The agent worker's activities, by name."""

from perdure.activities.approvals import verdicts
from perdure.activities.calls import events, paying, tool
from perdure.activities.core.runtime import Runtime
from perdure.activities.core.serving import ActivityFunction, Settle, run_activity, site_activity
from perdure.activities.llm import batch
from perdure.activities.residents import activities
from perdure.activities.runs import lifecycle, results, signals, undo
from perdure.activities.steps import control, function
from perdure.messages.calls import Activity

_AT_A_SITE: dict[Activity, Settle] = {
    Activity.TOOL: tool.tool,
    Activity.STEP: function.step,
    Activity.APPROVAL: function.approval,
    Activity.CHECK: verdicts.check,
    Activity.WAIT: events.wait,
    Activity.ENTER: control.enter,
    Activity.LEAVE: control.leave,
    Activity.UNDOABLE: undo.undoable,
    Activity.UNDO: undo.undo,
    Activity.NOTE: lifecycle.note,
}
_FOR_A_RUN = {
    Activity.OPEN: lifecycle.open_run,
    Activity.CLOSE: lifecycle.close_run,
    Activity.SIGNAL: signals.deliver,
    Activity.RESULT: results.page,
}


def agent_activities(runtime: Runtime) -> list[ActivityFunction]:
    found = [site_activity(runtime, name, settle) for name, settle in _AT_A_SITE.items()]
    found += [run_activity(runtime, name, work) for name, work in _FOR_A_RUN.items()]
    return [
        batch.model_activity(runtime),
        paying.pay_activity(runtime),
        *found,
        *activities.activities(runtime),
    ]
