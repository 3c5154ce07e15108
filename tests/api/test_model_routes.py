"""Files, costs and streamed replies, by the API and in the console."""

import asyncio
import json
import threading
from urllib.parse import urlsplit

from playwright.async_api import expect

from perdure import Agent, File, Model, Pipeline, Price
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.testing import eventually, reply
from tests.samples import PDF

PRICED = Model("ours", stream=True, price=Price(input="0.01", output="1000"))


async def test_a_file_goes_in_and_comes_out(harness, us, them, model):
    model.script = ["Read."]
    http, theirs = await us.http("starter"), await them.http("starter")
    sent = await http.post("/v1/files", params={"name": "../März.pdf"}, content=PDF)
    as_form = await http.post("/v1/files", files={"file": ("März.pdf", PDF)})
    assert (sent.status_code, sent.json()["path"], sent.json()["size"]) == (201, "März.pdf", len(PDF))
    assert as_form.json() == sent.json()
    start = {"pipeline": "p", "id": "claim", "input": sent.json()}
    async with harness.serve(Pipeline("p", input=File, steps=[Agent("reader")])):
        assert (await theirs.post("/v1/runs", json=start)).status_code == 422
        assert (await http.post("/v1/runs", json=start)).status_code == 201
        await us.client.run("claim").result(60)
    assert model.requests[0].files == [("application/pdf", PDF)]
    path = f"/v1/runs/claim/files/{sent.json()['sha256']}"
    got = await http.get(path)
    assert (got.content, got.headers["content-type"], got.headers["content-disposition"]) == (
        PDF,
        "application/octet-stream",
        "attachment",
    )
    assert [(await each.get(path)).status_code for each in (theirs, us.anonymous())] == [404, 401]
    await us.client.erase("claim")
    assert (await http.get(path)).status_code == 404


async def test_bad_uploads_are_refused(us):
    http = await us.http("starter")

    async def status_before_any_body(token, length):
        address = urlsplit(us.url)
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        head = "POST /v1/files HTTP/1.1\r\nHost: here\r\n"
        head += f"Authorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n"
        writer.write(head.encode())
        line = await asyncio.wait_for(reader.readline(), 30)
        writer.close()
        return int(line.split()[1])

    assert await status_before_any_body(await us.token("starter"), MAX_FILE_BYTES + 1) == 413
    assert await status_before_any_body(await us.token(), 1000) == 403

    async def one_too_many():
        for _ in range(33):
            yield bytes(2**20)

    assert (await http.post("/v1/files", content=one_too_many())).status_code == 413
    assert (await http.post("/v1/files", params={"name": "a\nb"}, content=b"x")).status_code == 422
    assert (await http.post("/v1/files", files={"note": (None, "no file")})).status_code == 422
    assert (
        await http.post("/v1/files", content=b"x", headers={"content-type": "multipart/form-data"})
    ).status_code == 400


async def test_cost_is_shown_and_an_admin_raises_the_cap(harness, us, them, model):
    model.script = lambda request: (reply.text("Done.") if request.turn else reply.call("again")).with_usage(
        10, 1000, cached=4, thinking=600
    )
    admin, reader = await us.http("admin", name="cfo"), await us.http()
    async with harness.serve(Pipeline("p", max_cost="1", steps=[Agent("clerk", model=PRICED)])):
        run = await us.client.start("p")

        async def at_its_cap():
            return "max_cost" in str((await run.show()).waiting_for)

        await eventually(at_its_cap)
        path = f"/v1/runs/{run.id}/max_cost"
        assert (await reader.post(path, json={"max_cost": "5"})).status_code == 403
        assert (await admin.post(path, json={"max_cost": "five"})).status_code == 422
        assert (await admin.post(path, json={"max_cost": 5})).json()["max_cost"] == "5"
        await run.result(60)
    assert (await reader.get(f"/v1/runs/{run.id}/cost")).json()["agents"]["clerk"]["cost"] == "2.0000002"
    assert (await reader.get("/v1/cost")).json()["models"]["ours"]["thinking_tokens"] == 1200
    assert (await (await them.http()).get("/v1/cost")).json()["total"]["calls"] == 0
    page = (await (await us.signed_in()).get(f"/runs/{run.id}")).text
    assert "$2.0000002 of at most $5.00" in page and "Cap on cost raised to $5.00 by cfo" in page
    pages = [(await (await tenant.signed_in()).get("/cost")).text for tenant in (us, them)]
    assert ["UTC: $2.0000002." in each for each in pages] == [True, False]


async def test_replies_stream_as_server_sent_events(harness, us, them, model, gate):
    model.script = [reply.text("One\n\ndata: two").pausing(gate.passed)]
    http, events = await us.http(), []
    async with harness.serve(Pipeline("p", steps=[Agent("clerk", model=PRICED)])):
        run = await us.client.start("p")
        path = f"/v1/runs/{run.id}/replies"
        assert (await (await them.http()).get(path)).status_code == 404
        async with http.stream("GET", path) as response:
            async for line in response.aiter_lines():
                if line.startswith("data:"):
                    events.append(json.loads(line[5:]))
                    if "".join(each.get("text", "") for each in events) == "One\n\ndata: two":
                        gate.set()
    *_, done, end = events
    assert (done["kind"], done["text"], end["status"]) == ("done", "One\n\ndata: two", "completed")
    resumed = await http.get(path, headers={"Last-Event-ID": str(done["seq"])})
    assert "event: delta" not in resumed.text and "event: end" in resumed.text


async def test_the_console_shows_a_reply_being_written_and_replaces_it_on_a_retry(
    harness, us, model, gate, page
):
    second = threading.Event()
    answers = [
        reply.text("<b>Wrong</b> \u202estart").pausing(gate.passed).broken_off(),
        reply.text("Right start").pausing(lambda: asyncio.to_thread(second.wait, 120)),
    ]
    model.script = lambda request: answers.pop(0)
    await page.goto(f"{us.url}/sign-in#{await us.token()}")
    await page.get_by_role("button", name="Sign in").click()
    async with harness.serve(Pipeline("p", steps=[Agent("clerk", model=PRICED)])):
        run = await us.client.start("p")
        await page.goto(f"{us.url}/runs/{run.id}")
        drafts = page.locator("#drafts")
        await expect(drafts).to_contain_text("<b>Wrong</b> \\u{202e}start", timeout=60_000)
        gate.set()
        await expect(drafts).to_contain_text("Right start", timeout=60_000)
        assert "Wrong" not in await drafts.inner_text()
        second.set()
        await expect(drafts).to_be_hidden(timeout=60_000)
        await run.result(60)
