"""Polling for a run to be held up by its tenant's limits."""

from perdure.testing import eventually


async def held_for(run, words):
    async def reason():
        shown = await run.show()
        if shown.status not in ("running", "waiting"):
            raise RuntimeError(f"The run is {shown.status}: {shown.error or shown.result}")
        assert shown.status == "waiting" and any(words in each for each in shown.waiting_for), (
            shown.waiting_for
        )
        return True

    await eventually(reason)
