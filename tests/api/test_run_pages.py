"""The pages of a run, and its repairs, in Chromium."""

import re

from playwright.async_api import expect
from pydantic import BaseModel

from perdure import Agent, Approval, Choose, Each, File, Parallel, Pipeline, Repeat, Wait, step, tool
from perdure.testing import reply
from tests.api.browsing import fits, lacks, press, says, sign_in
from tests.api.pipelines import INVOICE, direct
from tests.repairs import Bank, ended, request_of, undone_as
from tests.waiting import entries, has_status, open_request


def constant(name, value="done"):
    return step(name=name)(lambda: value)


async def shows(harness, page, us, run, **expected):
    """The run's page gives its steps these statuses, and so does `perdure show`."""
    await page.goto(f"{us.url}/runs/{run.id}")
    printed = (await harness.cli("show", run.id, "--tenant", us.name)).stdout
    for name, status in expected.items():
        await expect(page.locator(f"[data-step={name}]")).to_have_attribute("data-status", status)
        assert re.search(rf"^\s*{name}\s+{status}\b", printed, re.MULTILINE), printed


async def test_after_a_rollback_lineage_and_context_say_what_really_happened(harness, model, us, page):
    @tool(effect="once", approval=True)
    def pay(cents: int) -> str:
        return "receipt 1"

    model.script = lambda request: reply.text("Finished.") if request.turn else reply.call("pay", cents=500)
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("pay", input=str, steps=[Agent("clerk", tools=[pay])])):
        run = await us.client.start("pay", "the first task")
        first = await open_request(run)
        await us.client.approve(first.id, by="ada")
        await run.result(60)
        early = [entry for entry in await run.ledger() if "turn" in entry.facts][-1]
        await run.rollback("clerk", values={"input": "the second task"})
        await us.client.reject((await open_request(run, first)).id, by="bob", reason="Paid already.")
        await run.result(60)
    await page.goto(f"{us.url}/runs/{run.id}/lineage?partition=clerk")
    await says(page.get_by_role("row").filter(has_text="ada"), "Approved", "Rolled back")
    await says(page.get_by_role("row").filter(has_text="bob (claimed)"), "Rejected a repeat")
    await says(page.get_by_role("row").filter(has_text="Made"), "pay", "receipt 1", "Before a rollback")
    await fits(page, "lineage")
    why = (await harness.cli("why", run.id, "clerk", "--tenant", us.name)).stdout
    assert re.search(r"approved \(rolled back\)\s+ada", why) and re.search(r"rejected\s+bob", why), why

    await page.goto(f"{us.url}/runs/{run.id}/entries?seq={early.seq}")
    await fits(page, "entry")
    await page.get_by_role("link", name="Context of this turn").click()
    await says(page, "the first task", "Rolled back", "receipt 1")
    await lacks(page, "the second task")
    await fits(page, "context")
    await page.get_by_role("link", name="State", exact=True).click()
    await fits(page, "state")


async def test_a_loop_branches_and_a_long_list_agree_with_the_command_line(harness, us, page):
    @step
    def copy(item: int) -> int:
        return item

    def branch(name):
        return [constant(f"{name}_with_a_rather_long_name"), constant(f"{name}_again")]

    steps = [
        Parallel(*map(branch, "abc")),
        Choose("route", by=lambda: 2, cases={n: constant(f"case{n}") for n in (1, 2, 3)}),
        Each("all", over="input", steps=[copy], concurrency=16),
        Repeat("monthly", steps=[constant("draft"), Approval("ok"), constant("file")], limit=3),
    ]
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("wide", input=list[int], steps=steps)):
        run = await us.client.start("wide", list(range(70)))
        first = await open_request(run)
        await us.client.approve(first.id)
        await open_request(run, first)
    statuses = {"case1": "skipped", "case2": "done", "all": "done", "monthly": "waiting"}
    await shows(harness, page, us, run, **statuses, draft="done", ok="waiting", file="pending")
    await says(page, "70 of 70 done", "pass 2", "Ok (pass 2)")
    await fits(page, "branches")
    assert await page.locator("#picture").evaluate("each => each.scrollWidth <= each.clientWidth")


async def test_an_agent_after_a_rollback_with_undo_and_a_rehearsal(harness, model, us, page):
    bank = Bank()

    @tool(effect="once", undo=bank.refund)
    def book() -> None: ...

    model.script = lambda request: reply.text("Booked.") if request.turn else reply.call("book")
    steps = [Approval("go"), Agent("booker", tools=[book]), bank.ship()]
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("trip", steps=steps)):
        run = await us.client.start("trip")
        await us.client.approve((await open_request(run)).id)
        await run.result(60)
        fork = await run.fork(harness.unique("what-if"), at="ship")
        await fork.result(60)
        await run.rollback("go", undo=True)
        await undone_as(run, "done", "impossible")
        await has_status(run, "waiting")
    await shows(harness, page, us, run, go="waiting", booker="pending", ship="pending")
    await says(page.locator("#effects"), "Undone", "it can't be undone")
    await shows(harness, page, us, fork, booker="done", ship="simulated")
    await says(page, "This is a rehearsal", "Simulated result")
    await fits(page, "rehearsal")
    await page.goto(f"{us.url}/runs")
    await says(page.get_by_role("row").filter(has_text=fork.id), "Rehearsal")


class Finding(BaseModel):
    claim: str
    sources: list[str]


async def test_a_failed_run_is_retried_its_result_is_readable_and_its_erasure_is_said(harness, us, page):
    faults = [ValueError("The library is closed.")]

    @step(retries=0)
    def research() -> dict[str, list[Finding]]:
        if faults:
            raise faults.pop()
        return {"key_findings": [Finding(claim='Tides are "regular".\nMostly.', sources=["An almanac"])]}

    await sign_in(page, us, "admin")
    async with harness.serve(Pipeline("study", steps=[research])):
        run = await us.client.start("study")
        await has_status(run, "failed")
        await page.goto(f"{us.url}/runs/{run.id}")
        await says(page.locator("#ending"), "This run failed", "The library is closed.", "a retry goes on")
        await fits(page, "failed")
        await page.get_by_role("link", name="Retry…").click()
        await press(page, "Confirm")
        await says(page.locator("#outcome"), "Key findings", 'Tides are "regular".', "An almanac")
        await lacks(page, "{", "\\n")
        await fits(page, "result")
        await us.client.erase(run.id)
    await says(page, "This run was erased", "start a run with a new id")
    await fits(page, "erased")


async def test_a_cancellation_is_previewed_and_a_failed_undo_is_settled(harness, us, page):
    bank = Bank()
    bank.refusals = 1
    await sign_in(page, us, "admin", "approver")
    async with harness.serve(Pipeline("order", steps=[bank.pay(), bank.ship(), Approval("ok")])):
        run = await us.client.start("order")
        await open_request(run)
        await page.goto(f"{us.url}/runs/{run.id}")
        await page.get_by_role("link", name="Cancel…").click()
        await page.get_by_label("Also undo").check()
        await press(page, "Preview")
        await says(page.locator("#undone"), "Pay")
        await says(page.locator("#standing"), "Ship", "no way to be undone")
        await says(page, "1 open request is withdrawn")
        await fits(page, "preview")
        assert (await run.show()).status == "waiting" and await entries(run, "cancel") == []
        await press(page, "Confirm")
        await says(page.locator("#notices"), "This run was cancelled", "The account is frozen.")
        await fits(page, "failed-undo-run")
        await page.get_by_role("link", name="Undo failed: Pay").click()
        await fits(page, "failed-undo")
        await press(page, "Try the undo again…")
        await press(page, "Confirm")
        await says(page.locator("#effects"), "Undone")
    assert bank.log == ["pay", "ship", "refund"]


async def test_a_rollback_is_refused_if_the_run_has_acted_since_its_preview(harness, us, page):
    bank = Bank()
    await sign_in(page, us, "admin")
    async with harness.serve(Pipeline("order", input=str, steps=[Approval("ok"), bank.pay()])):
        run = await us.client.start("order", "chairs")
        first = await open_request(run)
        await page.goto(f"{us.url}/runs/{run.id}/repair/rollback")
        await page.get_by_label("Go back to").select_option("Before ok")
        await page.get_by_label("Also undo").check()
        await fits(page, "rollback")
        await press(page, "Preview")
        await says(page, "there is nothing to undo")
        await us.client.approve(first.id)
        await ended(run)
        await press(page, "Confirm")
        await says(page, "This was not done", "changed since the preview")
        await press(page, "Preview")
        await says(page.locator("#undone"), "Pay")
        await press(page, "Confirm")
        await bank.has_done("pay", "refund")
        await says(page.locator("#timeline"), "Rolled back by ada")
        await open_request(run, first)

        await page.get_by_role("link", name="Fork…").click()
        await page.get_by_label("Start from").select_option("Before ok")
        await page.get_by_text("Correct a value").click()
        await page.get_by_label("The value to correct").select_option("input")
        await page.get_by_label("Its new value").fill('"tables"')
        await press(page, "Preview")
        await press(page, "Confirm")
        await says(page, f"{run.id}-fork", "This is a rehearsal")
        assert (await request_of(us.client.run(f"{run.id}-fork"), "approval")).arguments["input"] == "tables"


async def test_only_an_admin_repairs(harness, us, them):
    async with harness.serve(direct):
        run = await us.client.start(direct, INVOICE)
        await run.result(60)
    for http, status in [(await us.signed_in("approver"), 403), (await them.signed_in("*"), 404)]:
        csrf = re.search(r'name="csrf" value="(\w+)"', (await http.get("/inbox")).text)[1]
        for action in ("retry", "cancel", "rollback", "fork"):
            place = f"/runs/{run.id}/repair/{action}"
            answers = [await http.get(place), await http.post(place, data={"csrf": csrf, "previewed": ""})]
            assert [each.status_code for each in answers] == [status] * 2


async def test_an_open_page_stays_current_and_keeps_the_focus(harness, us, page):
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("order", steps=[Wait("go", event=str), Approval("ok")])):
        run = await us.client.start("order")
        await has_status(run, "waiting")
        await page.goto(f"{us.url}/runs/{run.id}")
        link = await page.locator("#entry-1 a").element_handle()
        await link.focus()
        await run.send("go", "now")
        await us.client.approve((await open_request(run)).id)
        await says(page.locator("#heading"), "Completed")
        assert await link.evaluate("each => each === document.activeElement")
        # Someone else takes a finished run up again, while another of its tabs is open.
        await page.get_by_role("link", name="Lineage").click()
        await run.rollback("ok")
        await says(page.locator("#heading"), "Waiting")


async def test_a_file_is_shown_as_text_and_never_as_a_page(harness, us, them, page, tmp_path):
    (tmp_path / "terms.html").write_text("<script>document.title = 'ran'</script><h1>Terms</h1>")
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("read", input=File, steps=[Approval("ok")])):
        run = await us.client.start("read", await us.client.upload(tmp_path / "terms.html"))
        await page.goto(f"{us.url}/inbox/{(await open_request(run)).id}")
    await page.get_by_role("link", name="terms.html").first.click()
    await says(page, "<script>document.title")
    await fits(page, "file")
    async with page.expect_download() as began:
        await page.get_by_role("link", name="Download").click()
    download = await began.value
    assert download.suggested_filename == "terms.html"
    assert (await download.path()).read_bytes() == (tmp_path / "terms.html").read_bytes()
    assert (await (await them.signed_in("*")).get(download.url)).status_code == 404


async def test_a_label_is_shown_as_text_and_leads_to_the_runs_that_have_it(harness, us, page):
    vendor = '<b>Zoë & "Sons"</b> a=b'
    await sign_in(page, us, "viewer")
    async with harness.serve(Pipeline("p", steps=[constant("note")])):
        run = await us.client.start("p", id="wanted", labels={"vendor": vendor, "region": "x" * 200})
        await us.client.start("p", id="other", labels={"vendor": "Acme"})
        await run.result(60)
    await page.goto(f"{us.url}/runs/wanted")
    await fits(page, "labels")
    await page.get_by_role("link", name=f"vendor={vendor}").click()
    await expect(page.get_by_label("Label")).to_have_value(f"vendor={vendor}")
    await says(page.get_by_role("table"), "wanted")
    await expect(page.get_by_role("link", name="other")).to_have_count(0)
    await fits(page, "labelled-runs")
