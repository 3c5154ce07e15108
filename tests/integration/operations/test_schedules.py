"""Pipelines' schedules, on Temporal's own scheduler. Past ticks are played by backfilling."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import ScheduleBackfill
from temporalio.service import RPCError

from perdure import Pipeline, Resident, Schedule, Wakeup, step
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually
from perdure.workers.scheduling import calendars
from tests.databases import use_new_database

YEAR = 2025


@step
def echo(input):
    return input


class Scheduled:
    """The schedule `daily` of the pipeline `p`, for a tenant of the test's own."""

    def __init__(self, harness, client, temporal):
        self.client, self.temporal = client, temporal
        self.handle = temporal.get_schedule_handle(f"perdure:{harness.task_queue}:{client.tenant}:p:daily")

    def pipeline(self, when, **options):
        schedules = {"daily": Schedule(when, tenants=[self.client.tenant])}
        return Pipeline("p", steps=[echo], schedules=schedules, **{"input": datetime} | options)

    async def exists(self):
        try:
            return await self.handle.describe()
        except RPCError:
            return None

    async def play(self, start, end):
        """Have Temporal fire for a past stretch of time, and return the inputs of the runs so far."""
        counts = []
        before = (await eventually(self.exists)).info.num_actions
        await self.handle.backfill(ScheduleBackfill(start, end))

        async def all_done():
            info, query = (await self.handle.describe()).info, f"TemporalScheduledById = '{self.handle.id}'"
            done = await self.temporal.count_workflows(f"{query} AND ExecutionStatus = 'Completed'")
            # Temporal backfills ten at a time.
            counts.append(info.num_actions)
            return before < info.num_actions == done.count and len(set(counts[-5:])) == 1 < len(counts) - 3

        await eventually(all_done, interval=0.4)
        return [
            await self.client.run(run.id).result(30)
            for run in sorted(await self.client.runs(), key=lambda r: r.id)
        ]


@pytest.fixture
async def scheduled(harness, monkeypatch):
    spec_of = calendars.spec_of
    monkeypatch.setattr(calendars, "spec_of", lambda rule, now: spec_of(rule, day(1, 1)))
    client = await harness.connect(tenant=harness.unique("t"))
    made = Scheduled(harness, client, await connect_temporal(harness.settings))
    yield made
    if await made.exists():
        await made.handle.delete()


def day(month, number):
    return datetime(YEAR, month, number, tzinfo=UTC)


async def test_a_daily_tick_comes_once_on_the_days_that_the_clocks_change(harness, scheduled):
    async with harness.serve(scheduled.pipeline("30 2 * * *", timezone="Europe/Paris")):
        await scheduled.play(day(3, 29), day(3, 31) + timedelta(hours=12))
        await scheduled.play(day(10, 25), day(10, 27) + timedelta(hours=12))
        assert await scheduled.play(day(10, 25), day(10, 27)) == [
            "2025-03-29T02:30:00+01:00",
            "2025-03-30T03:00:00+02:00",
            "2025-03-31T02:30:00+02:00",
            "2025-10-25T02:30:00+02:00",
            "2025-10-26T02:30:00+02:00",
            "2025-10-27T02:30:00+01:00",
        ]
    assert {run.labels["schedule"] for run in await scheduled.client.runs()} == {"daily"}


@pytest.mark.parametrize(
    ("zone", "cron", "start", "ticks"),
    [
        ("America/New_York", "30 1 * * *", day(11, 2), 1),
        ("America/New_York", "30 * * * *", day(11, 2), 8),
        ("America/New_York", "30 * * * *", day(3, 9), 8),
        ("Europe/Paris", "30 * * * *", day(10, 26), 8),
        ("Europe/Paris", "*/20 * * * *", day(10, 26) - timedelta(minutes=50), 24),
        ("Europe/Paris", "30 * * * *", day(3, 30), 8),
    ],
)
async def test_eight_hours_in_which_the_clocks_change(harness, scheduled, zone, cron, start, ticks):
    async with harness.serve(scheduled.pipeline(cron, timezone=zone)):
        assert len(await scheduled.play(start, start + timedelta(hours=8))) == ticks


@pytest.mark.parametrize(
    ("cron", "days"), [("0 6 1 * MON", [1, 3, 10, 17, 24]), ("0 6 L * *", [28]), ("0 6 * * 7#2", [9])]
)
async def test_days_are_read_as_cron_reads_them(harness, scheduled, cron, days):
    async with harness.serve(scheduled.pipeline(cron)):
        assert await scheduled.play(day(2, 1), day(3, 1)) == [f"2025-02-{n:02}T06:00:00Z" for n in days]


async def test_no_tick_is_lost_while_no_worker_is_up_or_a_quota_is_full(harness, scheduled):
    client, pipeline = scheduled.client, scheduled.pipeline(1)
    await client.set_limits(open_runs=0)
    async with harness.serve(pipeline):
        await eventually(scheduled.exists)
    await client.set_limits(open_runs=None)
    await asyncio.sleep(3)
    async with harness.serve(pipeline), harness.serve(pipeline):
        await scheduled.handle.pause()
        fired = (await scheduled.handle.describe()).info.num_actions

        async def all_ran():
            return len(await client.runs(status="completed")) == fired

        await eventually(all_ran)
    assert fired >= 3


async def test_a_deploy_changes_and_deletes_a_schedule_and_leaves_it_paused(harness, scheduled):
    async with harness.serve(scheduled.pipeline("0 6 1 1 *")):
        await eventually(scheduled.exists)
        await scheduled.handle.trigger()
        [run] = await eventually(scheduled.client.runs)
        await scheduled.client.run(run.id).result(30)
        await scheduled.handle.pause()

    async def changed():
        found = (await scheduled.handle.describe()).schedule
        return found if found.spec.calendars[0].hour[0].start == 7 else None

    async def gone():
        return not await scheduled.exists()

    async with harness.serve(scheduled.pipeline("0 7 1 1 *")):
        assert (await eventually(changed)).state.paused
    async with harness.serve(Pipeline("other", steps=[echo])):
        await eventually(gone)


async def test_a_resident_with_a_schedule_starts_when_it_is_deployed(harness, monkeypatch):
    await use_new_database(harness, monkeypatch)
    woken, name = [], harness.unique("aide")

    @step
    def note(input: Wakeup) -> None:
        woken.append(input.name)

    async with harness.serve(
        Resident(name, Pipeline("assist", input=Wakeup, steps=[note]), schedules={"often": 1})
    ):
        await eventually(lambda: woken)
        await (await harness.connect()).resident(name).erase(wait=0)
    assert woken[0] == "often"
