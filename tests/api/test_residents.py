"""Messages to a resident over HTTP, and its memory in the console."""

from markupsafe import escape

from perdure import Pipeline, Resident, Wakeup, step
from perdure.definitions import App
from perdure.store import vms
from tests.api.browsing import fits, lacks, says, sign_in

MARKUP = '<x-evil a="1">'


@step
def answer(input: Wakeup) -> str:
    return input.text.upper()


async def test_a_message_is_answered_and_the_memory_is_shown(harness, us, them):
    pipeline = Pipeline("desk", input=Wakeup, steps=[answer])
    http, viewer, console = await us.http("starter"), await us.http("viewer"), await us.signed_in("viewer")
    place, message = "/residents/clerk.north", {"text": "hello", "id": "m-1"}
    resident = us.client.resident("clerk.north")
    async with harness.serve(App([Resident("clerk", pipeline)])):
        assert (await viewer.post(f"/v1{place}/messages", json=message)).status_code == 403
        assert (await http.post("/v1/residents/nobody/messages", json=message)).status_code == 404
        sent = await http.post(f"/v1{place}/messages", json=message)
        again = await http.post(f"/v1{place}/messages", json=message)
        assert (sent.status_code, sent.headers["Location"]) == (202, again.headers["Location"])
        await resident.wait(sent.json()["number"], timeout=120)
    assert (await viewer.get(sent.headers["Location"])).json()["result"] == "HELLO"
    assert (await (await them.http("*")).get(sent.headers["Location"])).status_code == 404

    old = await resident.memory.add(f"Invoices go to {MARKUP}", subject=MARKUP, by=MARKUP)
    await resident.memory.revise(old.id, "Invoices go to accounts.", by=MARKUP)
    assert place in (await console.get("/residents")).text
    current = (await console.get(place)).text
    assert "Invoices go to accounts." in current and escape(old.text) not in current
    assert "Invoices go to accounts." in (await console.get(place, params={"search": "invoices"})).text
    for path in (f"{place}?everything=true", f"{place}/memory/{old.id}"):
        page = (await console.get(path)).text
        assert escape(old.text) in page and "<x-evil" not in page
    for path in (f"{place}/memory/%00", f"{place}?search=%00", "/residents/%00", "/residents?after=%00"):
        assert (await console.get(path)).status_code < 500
    assert (await (await them.signed_in("*")).get(f"{place}/memory/{old.id}")).status_code == 404


async def test_a_residents_tasks_and_vms_go_by_name(harness, us, page):
    resident = us.client.resident("clerk")
    async with harness.serve(App([Resident("clerk", Pipeline("desk", input=Wakeup, steps=[answer]))])):
        await resident.wait((await resident.send("Where is my refund?")).number, timeout=120)
    record = await resident.memory.add("Refunds take five days.")
    async with us.database.session(us.name) as connection:
        uid = await connection.fetchval("SELECT uid FROM residents WHERE tenant = $1", us.name)
    await vms.acquire(us.database, us.name, f"{uid}/desk", "host-1")
    await sign_in(page, us, "viewer")
    await page.goto(f"{us.url}/fleet")
    await page.get_by_role("link", name="clerk").click()
    await says(page, "Where is my refund?", "WHERE IS MY REFUND?", "on host-1", "Refunds take five days.")
    await lacks(page, str(uid), record.id)
    await fits(page, "resident")
    for name, path in {"record": f"residents/clerk/memory/{record.id}", "residents": "residents"}.items():
        await page.goto(f"{us.url}/{path}")
        await fits(page, name)
