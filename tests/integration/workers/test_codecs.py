"""Sandboxed runs for a team whose Temporal client has a payload codec."""

import pytest
from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload, SearchAttributes
from temporalio.client import Client
from temporalio.worker import Worker

import perdure
from benchmarks.each import histories
from perdure import Agent, PerdurePlugin, Pipeline, Sandbox, SetupError, tool
from perdure.client.temporal import connect_temporal, load_converter
from perdure.testing import reply
from tests.integration.workers import codec
from tests.sandboxing import LONG, shell, turns
from tests.waiting import open_request

MODULE = "tests.integration.workers.codec"


@tool(effect="once", approval=True)
def go() -> None: ...


PIPELINE = Pipeline("p", steps=[Agent("agent", tools=[go], sandbox=Sandbox())])


def payloads(message):
    """Yield every payload that Temporal gives to a codec."""
    if isinstance(message, Payload):
        yield message
    elif not isinstance(message, SearchAttributes):
        for _, value in message.ListFields():
            parts = [value] if isinstance(value, Message | str | bytes | int | float) else value
            for part in parts.values() if hasattr(parts, "values") else parts:
                if isinstance(part, Message):
                    yield from payloads(part)


async def check_history(harness, run):
    plain = await Client.connect(harness.settings.temporal_address)
    events = [event for history in await histories(plain, run.id) for event in history.events]
    for event in events:
        # The SDK's own notes: a local activity's id, type, attempt and time, and a patch's name.
        if event.HasField("marker_recorded_event_attributes"):
            event.marker_recorded_event_attributes.details.pop("data", None)
            event.marker_recorded_event_attributes.details.pop("patch-data", None)
    assert {payload.metadata["encoding"] for event in events for payload in payloads(event)} == {b"reversed"}
    queues = {event.activity_task_scheduled_event_attributes.task_queue.name for event in events}
    assert harness.settings.vm_task_queue in queues
    assert not any(b"a private word" in event.SerializeToString() for event in events)


async def test_the_setting_gives_every_process_the_codec(harness, model, monkeypatch):
    monkeypatch.setenv("PERDURE_DATA_CONVERTER", f"{MODULE}:CODEC")
    model.script = turns(shell("echo a private word > file"), reply.call("go"), shell("cat file"))
    await harness.vmhost()
    async with harness.serve(PIPELINE):
        run = await (await harness.connect()).start("p", "a private word")
        approved = await harness.cli("approve", (await open_request(run, timeout=LONG)).id)
        assert approved.code == 0, approved
        assert await run.result(LONG) == "a private word\n"
    await check_history(harness, run)


async def test_the_vm_worker_runs_on_a_teams_own_client(harness, model):
    model.script = turns(shell("echo a private word"))
    temporal = await Client.connect(
        harness.settings.temporal_address, data_converter=codec.CONVERTER, plugins=[PerdurePlugin(PIPELINE)]
    )
    async with Worker(temporal, task_queue=harness.task_queue), perdure.serve_vms(temporal):
        run = await (await harness.connect(temporal=temporal)).start("p", "a private word")
        assert await run.result(LONG) == "a private word\n"
    await check_history(harness, run)


def test_the_setting_names_a_converter_a_codec_or_what_makes_one():
    assert load_converter(f"{MODULE}:CONVERTER") is codec.CONVERTER
    for name in ("CODEC", "Reversing"):
        assert type(load_converter(f"{MODULE}:{name}").payload_codec) is codec.Reversing


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("absent_module:codec", "No module named 'absent_module'"),
        (f"{MODULE}:absent", "has no attribute 'absent'"),
        ("./codec.py", "MODULE:NAME"),
        (MODULE, "is a module, and must be a DataConverter or a PayloadCodec"),
    ],
)
async def test_a_converter_that_cannot_be_loaded_is_never_done_without(harness, name, problem):
    with pytest.raises(SetupError, match=f"PERDURE_DATA_CONVERTER.*{problem}"):
        await connect_temporal(harness.settings.model_copy(update={"data_converter": name}))
