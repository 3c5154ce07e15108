"""A `Team` step: its lead delegates tasks through `toolsets.teams`, and the lead's answer is its value."""

from perdure.activities.core import groups
from perdure.activities.core.context import ActivityContext
from perdure.activities.steps.kind import Container
from perdure.messages import outcomes


class TeamStep(Container):
    async def run(self, ctx: ActivityContext) -> outcomes.Done:
        await groups.clear_for_new_pass(ctx, "plan")
        return outcomes.Done()
