"""The page of a request, in Chromium, at the moments when it could mislead."""

import re
from datetime import date
from decimal import Decimal
from typing import Literal

from playwright.async_api import expect
from pydantic import BaseModel

from perdure import Agent, Approval, Pipeline, check, step, tool
from perdure.store import vms
from perdure.testing import eventually, reply
from tests.api.browsing import fits, lacks, press, says, sign_in
from tests.api.pipelines import INVOICE, Invoice, doubtful, gated, pay
from tests.repairs import Bank, ended, request_of
from tests.waiting import entries, open_request


async def opened(page, us, run, *other_than):
    request = await open_request(run, *other_than)
    await page.goto(f"{us.url}/inbox/{request.id}")
    return request


async def test_an_approval_that_is_then_voided_says_so_and_links_to_the_new_request(harness, us, page):
    prices = [100]

    @step(effect="read")
    def price() -> dict:
        return {"cents": prices[-1]}

    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("buy", steps=[price, Approval("ok", over=["price"])])):
        run = await us.client.start("buy")
        first = await opened(page, us, run)
        prices.append(250)
        await press(page, "Approve")
        await says(page, "Withdrawn: what it covered has changed", "although it had been approved")
        await expect(page.locator("article .good, article .notice.approved")).to_have_count(0)
        second = await open_request(run, first)
    await fits(page, "voided")
    await page.get_by_role("link", name="Open the new request").click()
    await expect(page).to_have_url(re.compile(second.id))
    await says(page, "Changed since", "250")


async def test_a_failed_check_says_what_failed_and_its_waiver_is_shown_first(harness, us, page):
    @check
    def within_budget(input: Invoice) -> bool:
        """The order is within budget."""
        return False

    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("buy", input=Invoice, steps=[within_budget, Approval("ok"), pay])):
        run = await us.client.start("buy", INVOICE)
        failed = await opened(page, us, run)
        await says(page, "Check failed: Within budget", "which is not met: “The order is within budget.”")
        await fits(page, "failed-check")
        await page.get_by_label("Note for the record").fill("The board agreed.")
        await press(page, "Waive the check")
        await says(page, "Waived by ada", "This check failed.")
        await opened(page, us, run, failed)
    await says(page.locator("article > header"), "“Within budget” failed", "Waived by ada", "board agreed")
    await lacks(page, "No changes or warnings")
    await page.goto(f"{us.url}/runs/{run.id}")
    await says(page.locator("[data-step=within_budget]"), "Failed, waived", "waived by ada")


async def test_a_payment_that_was_rolled_back_is_shown_first(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("order", steps=[Approval("ok"), Bank().pay()])):
        run = await us.client.start("order")
        first = await opened(page, us, run)
        await press(page, "Approve")
        await says(page.locator("#effects"), "Pay", "Happened")
        await run.result(60)
        await run.rollback("ok")
        await says(page, "This no longer holds: the run was rolled back")
        await opened(page, us, run, first)
    await says(page.locator("article > header"), "done before the run was rolled back", "still stands")
    await lacks(page, "No changes or warnings")
    await fits(page, "rolled-back")


async def test_the_amount_is_the_one_that_the_tool_names_or_none(harness, model, us, page):
    def buy(unit_price_cents: int, fee_cents: int, total_cents: int) -> None: ...

    tools = [
        tool(name="named", effect="once", approval=True, amount="total_cents")(buy),
        tool(name="unnamed", effect="once", approval=True)(buy),
    ]
    sums = {"unit_price_cents": 1250, "fee_cents": 99, "total_cents": 125_099}
    model.script = [reply.call("named", **sums), reply.call("unnamed", **sums), reply.text("Done.")]
    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("buy", steps=[Agent("buyer", tools=tools)])):
        run = await us.client.start("buy")
        named = await opened(page, us, run)
        await expect(page.locator(".amount")).to_have_text("1,250.99 Total")
        await expect(page.locator("#queue b.figure")).to_have_text("1,250.99")
        await press(page, "Reject")
        await opened(page, us, run, named)
    await says(page, "12.50", "0.99", "1,250.99")
    await expect(page.locator(".amount")).to_have_count(0)
    await expect(page.locator("#queue b.figure")).to_have_text("")


async def test_approving_twice_shows_one_approval_and_no_error(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        await opened(page, us, run)
        form = await page.evaluate("Object.fromEntries(new FormData(document.querySelector('.decide')))")
        await page.get_by_role("button", name="Approve").dblclick()
        await says(page, "Approved by ada")
        # Without the script, the second click sends the form again.
        again = await page.context.request.post(page.url, form=form | {"choice": "approve"})
        assert again.ok and "not recorded" not in await again.text()
        await run.result(60)
    await lacks(page, "not recorded")
    assert [len(await entries(run, kind)) for kind in ("decision", "refused")] == [1, 0]


async def test_an_answer_that_loses_the_race_with_no_worker_up_is_said_to_have_lost(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(gated):
        request = await open_request(await us.client.start(gated, INVOICE))
    place = f"{us.url}/inbox/{request.id}"
    await page.goto(f"{place}?sent=approve&queued=true")
    await lacks(page, "queued", "Approved")
    await us.client.reject(request.id, by="bob", wait=0)
    await press(page, "Approve")
    await says(page, "Your approval is queued")
    async with harness.serve(gated):
        await says(page, "Your approval was not recorded", "Rejected by bob")
    await page.goto(place)
    await says(page, "Your approval was not recorded")
    await fits(page, "lost-race")


async def test_a_call_in_doubt_is_made_again_only_with_confirmation_and_not_once_cancelled(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(doubtful):
        run = await us.client.start(doubtful, INVOICE)
        await opened(page, us, run)
        await fits(page, "in-doubt")
        await press(page, "Make the call again…")
        await says(page, "it will have happened twice")
        await press(page, "Go back")
        await run.cancel()
        await ended(run)
        await page.goto(f"{us.url}/inbox/{(await request_of(run, 'in_doubt')).id}")
        await says(page, "it will not be made again")
        await lacks(page, "Make the call again")
        await press(page, "It did not happen…")
        await says(page, "Confirm: it did not happen")
        assert await entries(run, "decision") == []
        await press(page, "Confirm")
        await says(page, "Did not happen by ada")
    assert [effect.status for effect in await run.effects()] == ["not_happened"]


async def test_counts_are_true_past_the_last_page(harness, us, page):
    await sign_in(page, us, "viewer")
    await page.goto(f"{us.url}/inbox")
    await says(page, "All clear")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        request = await open_request(run)
    await page.goto(f"{us.url}/inbox?after={request.number}")
    await says(page, "No more on this page", "1 request is waiting")
    await lacks(page, "All clear")
    uid = (await run.show()).uid
    for number in range(70):
        await vms.acquire(us.database, us.name, f"{uid}/box{number}", "host-1")
    await page.goto(f"{us.url}/fleet")
    await says(page, "70 of 70 VMs")
    await fits(page, "fleet")


async def test_what_was_typed_outlives_the_session(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        await opened(page, us, run)
        await page.get_by_label("Note for the record").fill("Checked against PO 7.\nIt matches.")
        async with us.database.session(us.name) as connection:
            await connection.execute("DELETE FROM console_sessions WHERE tenant = $1", us.name)
        await press(page, "Approve")
        await says(page, "Your session had ended, so nothing was done")
        await fits(page, "sign-in")
        await page.get_by_label("Your access token").fill(await us.token("approver", name="ada"))
        await press(page, "Sign in")
        await expect(page.get_by_label("Note for the record")).to_have_value(re.compile("PO 7.\nIt matches."))
        assert await entries(run, "decision") == []
        await press(page, "Approve")
        await says(page, "Approved by ada", "It matches.")


async def test_a_name_from_the_command_line_is_marked_as_claimed(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("pay", steps=[Approval("ok", quorum=2)])):
        run = await us.client.start("pay")
        request = await opened(page, us, run)
        await harness.cli("approve", request.id, "--by", "cfo@example.com", "--tenant", us.name)
        await says(page, "Approved by cfo@example.com (claimed)", "was not verified", "1 of 2 approvals")
        await press(page, "Approve")
        await says(page, "Approved by ada on")
    await page.goto(f"{us.url}/runs/{run.id}")
    await says(page.locator("#timeline"), "cfo@example.com (claimed)")
    await lacks(page, "ada (claimed)")


class Transfer(BaseModel):
    reference: str
    total: Decimal
    speed: Literal["standard", "same day"]
    due: date
    final: bool
    lines: list[str] = []


TRANSFER = {
    "reference": "A\u202e1",
    "total": "10.10",
    "speed": "standard",
    "due": "2027-01-15",
    "final": True,
}


async def test_an_edit_is_made_by_keyboard_in_a_form_from_the_schema(harness, us, page):
    got = []

    @step(effect="once", approval=True, editable=list(Transfer.model_fields), amount="total")
    def send(input: Transfer) -> None:
        got.append(input)

    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("send", input=Transfer, steps=[send])):
        run = await us.client.start("send", TRANSFER)
        await opened(page, us, run)
        await fits(page, "edit")

        async def tab_to(target):
            for _ in range(60):
                await page.keyboard.press("Tab")
                if await target.evaluate("each => each === document.activeElement"):
                    return
            raise AssertionError(f"The keyboard does not reach {target}.")

        for typed, outcome in [("1.234,50", "takes a number"), ("1234567890123456.78", "Confirm: approve")]:
            await tab_to(page.get_by_label("Total"))
            await page.keyboard.type(typed)
            await page.keyboard.press("Enter")
            await tab_to(page.get_by_label("Speed"))
            await page.keyboard.type("sam")
            await tab_to(page.get_by_role("button", name="Approve"))
            await page.keyboard.press("Enter")
            await says(page, outcome)
        await fits(page, "confirm-edit")
        assert await entries(run, "edit") == []
        await tab_to(page.get_by_role("button", name="Confirm"))
        await page.keyboard.press("Enter")
        await says(page, "Edited by an approver", "Approved by ada")
        await run.result(60)
    assert got == [Transfer(**TRANSFER | {"total": "1234567890123456.78", "speed": "same day"})]


async def test_a_result_and_an_answer_are_given_in_forms(harness, model, us, page):
    @step(effect="once")
    def wire() -> Transfer:
        raise TimeoutError("The bank did not answer.")

    model.script = [reply.call("ask_person", question="Which account?"), reply.text("Thanks.")]
    await sign_in(page, us, "approver")
    async with harness.serve(Pipeline("wire", steps=[wire, Agent("clerk", ask=True)])):
        run = await us.client.start("wire")
        doubt = await opened(page, us, run)
        for name, text in {"Reference": "007", "Total": "10.10", "Due": "tomorrow"}.items():
            await page.get_by_label(name).fill(text)
        await page.get_by_label("Speed").select_option("standard")
        await page.get_by_label("Final").select_option("Yes")
        await press(page, "It happened")
        await says(page, "Your answer was not recorded", "due")
        await page.get_by_label("Due").fill("2027-01-15")
        await press(page, "It happened")
        question = await opened(page, us, run, doubt)
        await fits(page, "question")
        await page.get_by_label("Your answer").fill("42")
        await press(page, "Send")
        await run.result(60)
    assert (await run.state())["wire"].value == TRANSFER | {"reference": "007", "lines": []}
    assert (await us.client.request(question.id)).answers[0].happened == "42"


async def test_requests_and_runs_are_searched_and_filtered(harness, us, page):
    await sign_in(page, us, "approver")
    async with harness.serve(gated, doubtful):
        for pipeline, payee in [(gated, "Acme Tools"), (gated, "Globex"), (doubtful, "Acme Freight")]:
            await us.client.start(pipeline, INVOICE | {"payee": payee}, id=payee.lower().replace(" ", "-"))
        await eventually(lambda: us.client.inbox(kind="in_doubt"))
        await page.goto(f"{us.url}/inbox")
        await says(page, "3 of 3")
    await fits(page, "inbox")
    await page.get_by_label("Search requests").fill("ACM")
    await page.get_by_label("Kind").select_option("Approval")
    await press(page, "Search")
    await says(page, "1 of 3", "Acme Tools")
    await page.get_by_role("link", name="Runs").click()
    await fits(page, "runs")
    await page.get_by_label("Search runs").fill("freight acme")
    await press(page, "Search")
    await expect(page.locator("#runs td a")).to_have_text(["acme-freight"])
