"""Residents: their queue, triggers, upkeep and erasure."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from perdure import (
    Agent,
    Commitments,
    Conflict,
    DefinitionError,
    InvalidInput,
    Memory,
    NotFound,
    Pipeline,
    Resident,
    Wakeup,
    step,
    tool,
)
from perdure.activities.memory import episodes
from perdure.client.temporal import connect_temporal
from perdure.messages.residents import RESIDENT_WORKFLOW, resident_workflow_id
from perdure.testing import eventually, reply
from tests.directing import Director, remember
from tests.searching import Histories, tables_holding
from tests.waiting import open_request


@tool(effect="idempotent", approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


def assistant(**options):
    agent = Agent("agent", tools=[Memory(), Commitments(), pay])
    return Resident("aide", Pipeline("assist", input=Wakeup, steps=[agent], local_activities=True), **options)


def recorder(handled, **options):
    @step
    def note(input: Wakeup) -> None:
        handled.append(input.text or input.name)

    return Resident("aide", Pipeline("assist", input=Wakeup, steps=[note], local_activities=True), **options)


@pytest.fixture
async def client(harness):
    return await harness.connect(tenant=harness.unique("t"))


@pytest.fixture
def director(model):
    model.script = Director()
    return model.script


async def ask(resident, text):
    return await resident.wait((await resident.send(text)).number, 60)


async def workflow_of(harness, client):
    temporal = await connect_temporal(harness.settings)
    return temporal.get_workflow_handle(resident_workflow_id(client.tenant, "aide"))


async def test_messages_are_handled_once_and_in_order_across_rollovers(harness, client, monkeypatch):
    monkeypatch.setenv("PERDURE_HISTORY_EVENTS", "20")
    handled, aide = [], client.resident("aide")
    # No worker has run yet.
    first = await aide.send("m0", id="m0")
    workflow = await workflow_of(harness, client)
    began = (await workflow.describe()).run_id
    async with harness.serve(recorder(handled)):
        for number in [*range(1, 12), 3, 0]:
            await workflow.signal("message", {"text": f"m{number}", "id": f"m{number}"})
        await workflow.signal("message", {"txt": "misspelt"})
        await workflow.signal("mesage", {"text": "misspelt"})
        await workflow.signal("message", {"text": "other", "id": "m0"})
        await workflow.signal("message", "last")
        await eventually(lambda: "last" in handled)
        assert await aide.send("m0", id="m0") == await aide.task(first.number)
        with pytest.raises(Conflict):
            await aide.send("other", id="m0")
        with pytest.raises(NotFound, match="It has: aide"):
            await client.resident("nobody").send("hello")
        for bad in (lambda: aide.send(""), lambda: aide.send("x", id="\t"), lambda: aide.notify("a b")):
            with pytest.raises(InvalidInput):
                await bad()
        refused = (await workflow.query("status"))["refused"]
    assert handled == [*(f"m{number}" for number in range(12)), "last"]
    assert [each["code"] for each in refused] == ["invalid_input", "invalid_input", "conflict"]
    assert (await workflow.describe()).run_id != began
    assert [(each.name, each.tasks) for each in await client.residents()] == [("aide", 13)]
    assert await client.for_tenant(harness.unique("u")).resident("aide").tasks() == []


async def test_temporals_cli_reaches_it_and_an_idle_one_makes_no_events(harness, client):
    handled = []
    start = ("workflow", "signal-with-start", "--task-queue", harness.task_queue, "--type", RESIDENT_WORKFLOW)
    body = ("--signal-name", "event", "--signal-input", json.dumps({"name": "mail", "value": 1}))
    async with harness.serve(recorder(handled)):
        sent = await harness.temporal(*start, "-w", resident_workflow_id(client.tenant, "aide"), *body)
        assert sent.code == 0, sent.stderr
        await eventually(lambda: handled == ["mail"])
        await client.resident("aide").wait(1, 60)
        workflow = await workflow_of(harness, client)

        async def asleep():
            events = (await workflow.fetch_history()).events
            return events[-1].HasField("timer_started_event_attributes") and events

        events = await eventually(asleep)
        assert events[-1].timer_started_event_attributes.start_to_fire_timeout.seconds > 500
        raw = (await workflow.describe()).raw_description
        assert not (raw.pending_activities or raw.pending_children or raw.HasField("pending_workflow_task"))


async def test_a_waiting_task_holds_the_queue_through_a_lost_workflow_and_a_failure(
    harness, client, director
):
    aide = client.resident("aide")
    director["Pay"] = [reply.call("pay")]
    director["Fail"] = [reply.error(401)]
    async with harness.serve(assistant()):
        await aide.send("Pay")

        async def begun():
            return (await aide.task(1)).run

        request = await open_request(client.run(await eventually(begun)))
        await (await workflow_of(harness, client)).terminate()
        await aide.send("Fail")
        await aide.send("Next")
        assert [task.status for task in await aide.tasks()] == ["waiting", "queued", "queued"]
        await client.approve(request.id)
        await aide.wait(3, 60)
        assert (await ask(client.resident("aide.bob"), "Who am I?")).status == "completed"
    tasks = await aide.tasks()
    assert [(t.status, t.result) for t in tasks] == [
        ("completed", "paid"),
        ("failed", None),
        ("completed", "Okay."),
    ]
    assert "401" in tasks[1].error
    assert director.recalled("Next") == [
        "Message: Pay | Did: pay() | Answer: paid",
        "Message: Fail | Answer: (failed)",
    ]
    assert director.recalled("Who am I?") == []


async def test_commitments_fire_at_a_time_or_on_an_event_unless_cancelled(harness, client, director):
    aide = client.resident("aide")

    def soon(text):
        return lambda _: reply.call("remind", text=text, at=datetime.now(UTC) + timedelta(seconds=1))

    director["Promise"] = [
        reply.call("remind", text="Too late", at="2001-01-01T00:00:00"),
        reply.call("remind", text="Open the parcel", event="delivery"),
        reply.call("remind", text="Far off", at="2100-01-01T09:00:00"),
        soon("Stretch"),
    ]
    async with harness.serve(assistant(timezone="Asia/Tokyo")):
        await ask(aide, "Promise")
        await eventually(lambda: "Stretch" in director.prompts)
        far, parcel = await aide.commitments()
        assert (far.at, parcel.event) == (datetime(2100, 1, 1, tzinfo=UTC), "delivery")
        director["Never mind"] = [reply.call("cancel_reminder", id=far.id)]
        assert (await ask(aide, "Never mind")).result == "Cancelled."
        assert "on the event delivery: Open the parcel" in director.recalled("Never mind")
        for id in ("a", "a", "b"):
            last = await aide.notify("delivery", {"from": "shop"}, id=id)
        await aide.wait(last.number, 60)
    assert [(task.kind, task.text or task.name) for task in await aide.tasks()] == [
        ("message", "Promise"),
        ("commitment", "Stretch"),
        ("message", "Never mind"),
        ("event", "delivery"),
        ("commitment", "Open the parcel"),
        ("event", "delivery"),
    ]
    assert '"from":"shop"' in director.prompts["Open the parcel"]
    assert await aide.commitments() == []


async def test_a_message_waits_while_the_tenant_is_at_its_quota(harness, client):
    handled, aide = [], client.resident("aide")
    await client.set_limits(open_runs=0)
    async with harness.serve(recorder(handled)):
        await aide.send("first")
        workflow = await workflow_of(harness, client)

        async def asleep():
            return (await workflow.fetch_history()).events[-1].HasField("timer_started_event_attributes")

        await eventually(asleep)
        assert (await aide.task(1)).status == "queued"
        await client.set_limits(open_runs=1)
        await ask(aide, "second")
    assert handled == ["first", "second"]


async def test_a_redeploy_changes_the_schedules_of_a_sleeping_resident(harness, client):
    handled, aide = [], client.resident("aide")
    async with harness.serve(recorder(handled, schedules={"yearly": "0 0 29 2 *"})):
        await ask(aide, "hello")
    async with harness.serve(recorder(handled, schedules={"tick": 0.2})):
        await eventually(lambda: handled.count("tick") >= 2)
    assert set(handled) == {"hello", "tick"}


async def test_while_idle_it_merges_expires_summarises_and_learns(harness, client, director, monkeypatch):
    monkeypatch.setattr(episodes, "KEPT_WHOLE", 1)
    monkeypatch.setattr(episodes, "BATCH", 2)
    aide = client.resident("aide")
    memory = aide.memory
    kept = await memory.add("I drink tea.", subject="drink")
    twin = await memory.add("I drink tea.", subject="beverage", authority="agent")
    brief = await memory.add("The door is open.", valid_until=datetime.now(UTC) + timedelta(seconds=0.2))
    lessons = [
        {"tier": "procedural", "subject": "greeting", "text": "Greet by name."},
        {"tier": "semantic", "subject": "beverage", "text": "Drinks coffee."},
    ]
    director["upkeep"] = [reply.json({"summary": "Counted to two.", "lessons": lessons})]
    for text in ("one", "two", "three"):
        await aide.send(text)
    async with harness.serve(assistant(idle=0.3)):
        [lesson] = await eventually(lambda: memory.records(tier="procedural"))
        await ask(aide, "four")
    summarised = await memory.records(status="summarised")
    assert [each.text.split()[1] for each in summarised][-2:] == ["two", "one"]
    assert (lesson.authority, lesson.sources) == ("agent", sorted(each.id for each in summarised[-2:]))
    assert {"greeting: Greet by name.", "Counted to two."} <= set(director.recalled("four"))
    assert "Drinks coffee." in [each.text for each in await memory.records(status="disputed")]
    merged = await memory.audit(twin.id)
    assert (merged.record.status, merged.record.successor) == ("merged", kept.id)
    assert (await memory.audit(brief.id)).history[-1].status == "expired"


async def test_erasure_reaches_a_residents_memory_messages_and_histories(harness, client, director):
    aide, secret, other = client.resident("aide"), *(harness.unique(x).replace("-", "") for x in ("zq", "xj"))
    told = f"My pin is {secret}."
    director[told] = [remember("pin", told), reply.call("remind", text=f"Change {secret}", event="expiry")]
    director["Say my pin"] = [reply.text(secret)]
    director[f"I am {other}."] = [remember("name", other)]
    async with harness.serve(assistant()):
        await ask(aide, f"I am {other}.")
        workflow = await workflow_of(harness, client)
        await workflow.signal("message", {"text": told})
        await eventually(lambda: told in director.prompts)
        assert (await ask(aide, "Say my pin")).result == secret
        await ask(aide, "Hello")
        temporal = await connect_temporal(harness.settings)
        histories = Histories(temporal, harness.task_queue)
        assert {"memories", "resident_tasks", "payloads"} <= await tables_holding(harness.stack, secret)

        await client.erase((await aide.task(2)).run)
        assert await tables_holding(harness.stack, secret) == set()

        async def clean():
            return not await histories.holding(secret)

        await eventually(clean)
        assert [task.status for task in await aide.tasks()] == ["completed", "erased", "erased", "completed"]
        await ask(aide, "What is my name?")
        assert f"name: I am {other}." in director.recalled("What is my name?")
        assert await aide.commitments() == []

        await client.erase_tenant(confirm=client.tenant)
        assert await tables_holding(harness.stack, other) == set()
        assert [each async for each in temporal.list_workflows(f"TaskQueue = '{harness.task_queue}'")] == []


def test_a_resident_is_checked_as_it_is_declared():
    for options, message in [
        ({"schedules": {"daily": "at eight"}}, "not a cron line"),
        ({"schedules": {"daily": 0}}, "positive"),
        ({"timezone": "Mars/Base"}, "no time zone"),
    ]:
        with pytest.raises(DefinitionError, match=message):
            assistant(**options)
    with pytest.raises(DefinitionError, match="input=Wakeup"):
        Resident("aide", Pipeline("p", input=int, steps=[Agent("a")]))
    with pytest.raises(DefinitionError, match="own scope"):
        Resident("aide", Pipeline("p", steps=[Agent("a", tools=[Memory(scope="/")])]))
    weekdays = assistant(schedules={"wake": "0 8 * * 1-5"}, timezone="Europe/Paris")
    friday = datetime(2030, 3, 29, 12, tzinfo=UTC)
    assert weekdays.next_time("wake", friday) == datetime(2030, 4, 1, 6, tzinfo=UTC)
