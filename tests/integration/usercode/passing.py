"""A pipeline that passes one value to a gated step, and its approval."""

from perdure import (
    Pipeline,
    step,
)
from tests.waiting import open_request


def passing_on(kind, make, got, *between):
    """One step returns what `make` gives, and a gated one takes it."""

    @step
    def first() -> kind:
        return make()

    @step(effect="once", approval=True)
    def second(first: kind) -> None:
        got.append(first)

    return Pipeline("p", steps=[first, *between, second])


async def approved(client, run):
    """Approves the run's one request, and returns it once the run has completed."""
    request = await open_request(run)
    await client.approve(request.id)
    await run.result(60)
    return request
