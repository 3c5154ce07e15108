"""Files go into runs, to models, and out again."""

import base64
import hashlib
import os
import threading

import pytest
from pydantic import BaseModel
from temporalio.client import WorkflowFailureError

from perdure import (
    Agent,
    Call,
    Each,
    File,
    InvalidInput,
    Model,
    NotFound,
    Pipeline,
    RunFailed,
    Wait,
    step,
    tool,
)
from perdure.client.temporal import connect_temporal
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.store.ledger import files, kinds
from perdure.store.ledger.entries import NewEntry
from perdure.testing import reply
from tests.samples import PDF, PNG
from tests.waiting import has_status


class Claim(BaseModel):
    scan: File
    more: list[File] = []


@tool(effect="pure")
async def photograph(call: Call) -> File:
    """Take a photograph."""
    return await call.save("photo", PNG)


@step
def size(input: Claim, call: Call) -> int:
    return len(call.read(input.scan))


measuring = Pipeline("measuring", input=Claim, steps=[size])


@pytest.fixture
def acme(harness, client):
    return client.for_tenant(harness.unique("acme"))


async def stored(client):
    async with client._database.session(client.tenant) as connection:
        return [row["body"] for row in await connection.fetch("SELECT body FROM files")]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini", "bedrock"])
async def test_images_and_pdfs_reach_the_model_as_such(harness, acme, model, api):
    @tool(effect="pure")
    async def forget(call: Call) -> None:
        """Have the context rebuilt."""
        await acme.run(call.run).rebuild()

    model.script = [reply.call("photograph"), reply.call("forget"), "Seen."]
    claim = Claim(
        scan=await acme.upload(PDF, name="Rechnung März.JPG"),
        more=[await acme.upload(b"a,b", name="fake.pdf")],
    )
    reader = Agent("reader", model=Model(api=api), tools=[photograph, forget])
    async with harness.serve(Pipeline("p", input=Claim, steps=[reader])):
        run = await acme.start("p", claim)
        await run.result(60)
    both = [("application/pdf", PDF), ("image/png", PNG)]
    assert ([request.files for request in model.requests], model.faults) == ([both[:1], both, both], [])
    prompt = await run.context("reader")
    assert prompt.rebuilt and prompt.request["messages"][2]["files"][0]["path"] == "Rechnung März.JPG"
    assert "base64" not in str(await run.ledger())


async def test_a_model_that_takes_no_files_is_told_so_and_its_answer_is_marked(harness, acme, model):
    model.script = lambda request: (
        reply.error(400, "image input is not supported") if request.files else request.messages[-1]["content"]
    )
    async with harness.serve(Pipeline("p", input=File, steps=[Agent("reader")])):
        run = await acme.start("p", await acme.upload(PNG))
        assert "can't be shown such files" in await run.result(60)
    assert (await run.context("reader")).compressed


async def test_a_fallback_that_takes_files_comes_before_doing_without_them(harness, acme, model):
    refusal = reply.error(400, "image input is not supported")
    model.script = lambda request: refusal if request.model == "blind" else f"{len(request.files)} file"
    async with harness.serve(Pipeline("p", input=File, steps=[Agent("reader", model=["blind", "seeing"])])):
        assert await (await acme.start("p", await acme.upload(PNG))).result(60) == "1 file"
    assert [request.model for request in model.requests] == ["blind", "seeing"]


async def test_an_agent_is_not_shown_a_file_of_an_input_that_it_does_not_see(harness, acme, model):
    model.script = ["Blind."]
    async with harness.serve(Pipeline("p", input=File, steps=[Agent("reader", sees_input=False)])):
        await (await acme.start("p", await acme.upload(PNG))).result(60)
    assert model.requests[0].files == []


async def test_an_agent_in_an_each_is_shown_its_own_file_and_not_the_others(harness, acme, model):
    model.script = lambda request: " ".join(data[-1:].decode() for _, data in request.files)
    shared, *items = [await acme.upload(PNG + name) for name in (b"s", b"1", b"2")]
    each = Each("all", over="input.more", steps=[Agent("reader")])
    async with harness.serve(Pipeline("p", input=Claim, steps=[each])):
        assert await (await acme.start("p", Claim(scan=shared, more=items))).result(60) == ["s 1", "s 2"]


async def test_a_file_is_stored_once_and_erased_with_its_last_run(harness, acme):
    async with harness.serve(measuring):
        runs = [await acme.start(measuring, Claim(scan=await acme.upload(PDF))) for _ in range(2)]
        assert [await run.result(60) for run in runs] == [len(PDF)] * 2
        runs.append(await runs[0].fork(harness.unique("fork"), at="size"))
        assert await runs[2].result(60) == len(PDF)
        for run in runs:
            assert await stored(acme) == [PDF]
            assert await run.read((await run.show()).input["scan"]) == PDF
            await acme.erase(run.id)
    assert await stored(acme) == []


async def test_only_a_run_that_was_given_a_file_can_read_it(harness, client, acme):
    secret, other = await acme.upload(PDF), await acme.upload(PNG)
    stranger = client.for_tenant(harness.unique("stranger"))
    async with harness.serve(measuring):
        with pytest.raises(InvalidInput, match="was not uploaded for this tenant"):
            await stranger.start("measuring", {"scan": secret.model_dump()})
        temporal, run_id = await connect_temporal(harness.settings), f"tenant:{stranger.tenant}:by-temporal"
        started = await temporal.start_workflow(
            "measuring", {"scan": secret.model_dump()}, id=run_id, task_queue=client.task_queue
        )
        with pytest.raises(WorkflowFailureError):
            await started.result()
        with pytest.raises(RunFailed, match="was not uploaded for this tenant"):
            await stranger.run("by-temporal").result(60)
        run = await acme.start(measuring, Claim(scan=other))
        await run.result(60)
    for sha256 in (secret.sha256, "\x00"):
        with pytest.raises(NotFound):
            await run.read(sha256)
    await acme.erase_tenant(confirm=acme.tenant)
    assert await stored(acme) == []


async def test_a_file_can_come_as_an_event_or_a_correction(harness, acme):
    @step
    def content(scan: File, call: Call) -> str:
        return call.read(scan).decode()

    async with harness.serve(Pipeline("p", steps=[Wait("scan", event=File), content])):
        run = await acme.start("p")
        await has_status(run, "waiting")
        with pytest.raises(InvalidInput, match="was not uploaded"):
            await run.send("scan", {"path": "a", "sha256": "0" * 64})
        await run.send("scan", await acme.upload(b"first"))
        assert await run.result(60) == "first"
        await run.rollback("content", values={"scan": await acme.upload(b"second")})
        assert await run.result(60) == "second"


async def test_a_file_that_release_0_1_0_stored_is_read_and_shown_also_in_a_fork(harness, acme, model):
    @step
    async def old(call: Call) -> File:
        _, ledger = await acme.run(call.run)._open()
        sha256 = hashlib.sha256(PDF).hexdigest()
        payload = {"sha256": sha256, "base64": base64.b64encode(PDF).decode()}
        position = f"!file:{ledger.digest(sha256)}"
        await ledger.append([NewEntry(kinds.File(bytes=len(PDF)), position, payload, topic="file")])
        return File(path="old.pdf", sha256=sha256, size=len(PDF))

    model.script = ["Seen."]
    async with harness.serve(Pipeline("p", steps=[old, Agent("reader", reads=["old"])])):
        run = await acme.start("p")
        await run.result(60)
        file = (await run.state())["old"].value
        fork = await run.fork(harness.unique("fork"), values={"old": file | {"path": "renamed.pdf"}})
        await fork.result(60)
    assert [request.files for request in model.requests] == [[("application/pdf", PDF)]] * 2
    assert await run.read(file) == await fork.read(file) == PDF


async def test_an_upload_that_no_run_takes_is_deleted(harness, acme, monkeypatch):
    monkeypatch.setattr(files, "UPLOAD_HOURS", 0)
    async with harness.serve(measuring):
        await (await acme.start(measuring, Claim(scan=await acme.upload(PDF)))).result(60)
    for content in (PDF, PNG):
        await acme.upload(content)
    monkeypatch.undo()
    await acme.upload(b"fresh")
    await files.delete_unused(acme._database, acme.tenant)
    assert sorted(await stored(acme)) == sorted([PDF, b"fresh"])


async def test_a_file_past_the_limit_is_refused_unread(acme, tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2**40)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(
        target=(tmp_path / "pipe").write_bytes, args=(bytes(MAX_FILE_BYTES + 1),), daemon=True
    ).start()
    for source in (tmp_path / "huge", tmp_path / "pipe", bytes(MAX_FILE_BYTES + 1)):
        with pytest.raises(InvalidInput, match="32 MiB"):
            await acme.upload(source)
    assert await stored(acme) == []


async def test_the_cli_puts_files_in_the_input(harness, acme, tmp_path):
    (scan := tmp_path / "my scan=1.pdf").write_bytes(PDF)
    (empty := tmp_path / "empty").touch()

    def start(*options):
        return harness.cli("start", "measuring", "--tenant", acme.tenant, "--wait", "--json", *options)

    async with harness.serve(measuring):
        shown = (
            await start("--file", f"scan={scan}", "--file", f"more[]={empty}", "--file", f"more[]={scan}")
        ).json()
        refused = [
            await start("--file", str(empty)),
            await start("--file", f"scan={tmp_path}"),
            await start("--file", f"scan={scan}", "--input", '{"scan": 1}'),
        ]
    assert shown["result"] == len(PDF)
    assert [(each["path"], each["size"]) for each in shown["input"]["more"]] == [
        ("empty", 0),
        (scan.name, len(PDF)),
    ]
    for done, why in zip(refused, ["FIELD=PATH", "Is a directory", "has another value"], strict=True):
        assert done.code == 2 and why in done.stderr
