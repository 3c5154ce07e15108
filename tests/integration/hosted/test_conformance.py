"""Pydantic AI's own suite for durable engines. A recovery is a fork, which replays the loop."""

from types import SimpleNamespace

import pytest
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec import conformance
from pydantic_ai.durable_exec.conformance import EngineRun

from perdure import Hosted, Pipeline, RunFailed
from perdure.testing import eventually
from tests.waiting import entries


class Nothing(AbstractCapability):
    """Stands for the capability that the suite puts on each agent. A hosted agent needs none."""

    engine_spec = SimpleNamespace(steps_identified_by_start_order=False)


class Engine:
    name = "Perdure"

    def __init__(self, harness, client):
        self.harness, self.client, self.forks = harness, client, 0

    def durability(self):
        return Nothing()

    async def run(self, agent, prompt):
        self.pipeline = Pipeline("suite", steps=[Hosted("agent", agent)])
        async with self.harness.serve(self.pipeline):
            return await self.finished(await self.client.start("suite", prompt))

    async def recover(self, run, *, after=None):
        parent, self.forks = self.client.run(run.id), self.forks + 1
        last = (await entries(parent, "completion"))[(after or 0) - 1]
        async with self.harness.serve(self.pipeline):
            return await self.finished(await parent.fork(f"{run.id}-{self.forks}", at=last.seq, effects=True))

    async def finished(self, run):
        async def has_ended():
            shown = await run.show()
            for request in shown.requests:
                await self.client.approve(request.id)
            return shown.status not in ("running", "waiting")

        await eventually(has_ended)
        try:
            output = await run.result()
        except RunFailed as error:
            output = error
        live = [each for each in await entries(run, "completion") if not each.undone]
        return EngineRun(run.id, output, sorted(each.position for each in live))


# Its tests are called from these, because a subclass would run them in another event loop than the fixtures'.
SUITE = conformance.DurableEngineSuite()
SUITE.support = {
    "RunContext.emit_from_tool": conformance.Support(
        "broken",
        "A tool's events are not recorded, so a replay lacks them.",
        r"lost \['event:tool'\]",
        issue=0,
    )
}


@pytest.fixture
def engine(harness, client, monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
    return Engine(harness, client)


@pytest.mark.parametrize("name", sorted(SUITE.cases))
async def test_case(name, engine, tmp_path):
    await SUITE.test_case(name, engine, True, dict, tmp_path)


@pytest.mark.parametrize("name", sorted(SUITE.scenarios))
async def test_scenario(name, engine, tmp_path):
    await SUITE.test_scenario(name, engine, True, dict, tmp_path)


async def test_concurrent_units_keep_their_results(engine):
    await SUITE.test_concurrent_units_keep_their_results(engine)
