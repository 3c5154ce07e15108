"""The console in headless Chromium."""

import re

from playwright.async_api import expect
from pydantic import BaseModel

from perdure import Agent, Call, Pipeline, Sandbox, tool
from perdure.testing import eventually, reply
from tests.api.browsing import fits, says
from tests.api.pipelines import INVOICE, gated
from tests.waiting import entries, open_request


class Purchase(BaseModel):
    item: str


async def test_approving_a_payment_wakes_the_sleeping_vm(harness, model, us, page):
    payments = []

    @tool(effect="idempotent", approval=True, roles=["finance"], quorum=2)
    def pay(call: Call, vendor: str, cents: int) -> str:
        """Pay a vendor."""
        payments.append((vendor, cents))
        return "paid"

    model.script = [
        # The number is in a process's memory alone, so only that same process can answer later.
        reply.call(
            "shell", command="mkfifo /tmp/in /tmp/out; (n=41; read x </tmp/in; echo got $((n+x)) >/tmp/out) &"
        ),
        reply.call("shell", command="echo '<b>4,347</b>' >quote.txt"),
        reply.call("pay", vendor="Example Computers", cents=434_700),
        reply.call("shell", command="echo 1 >/tmp/in; cat /tmp/out"),
        lambda request: reply.text(request.messages[-1]["content"]),
    ]
    pipeline = Pipeline("buy", input=Purchase, steps=[Agent("buyer", tools=[pay], sandbox=Sandbox())])
    await harness.vmhost()
    async with harness.serve(pipeline):
        run = await us.client.start(pipeline, {"item": "laptops"}, id="po/7")
        await eventually(us.client.inbox, timeout=900)  # the first VM on a machine builds its image
        request = await open_request(run)

        async def asleep():
            return [vm for vm in await us.client.vms() if vm.tier != "hot"]

        [vm] = await eventually(asleep)
        assert await entries(run, "parked") and not payments

        await us.client.approve(request.id, by="controller@example.com", roles=["finance"])
        # As from a notification's link: sign in first, then come back to the request.
        await page.goto(f"{us.url}/inbox/{request.id}")
        await page.get_by_label("Your access token").fill(await us.token("finance", name="cfo@example.com"))
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.get_by_role("article")).to_contain_text(
            re.compile(r"Example Computers.*4,347\.00", re.S)
        )

        await page.get_by_text("quote.txt").click()
        await says(page.locator("details.file"), "Added", "<b>4,347</b>")
        await fits(page, "workspace")
        assert await entries(run, "woken") == []

        watching = await page.context.new_page()
        await watching.goto(f"{us.url}/fleet")
        await expect(watching.locator(f"[data-tier={vm.tier}]")).to_contain_text("1 VM")
        await watching.get_by_role("link", name="po/7").click()
        await expect(watching.locator("[data-step=buyer]")).to_contain_text("Waiting")

        await page.get_by_label("Note for the record").fill("Within budget.")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.get_by_role("article")).to_contain_text("Approved by cfo@example.com")
        assert "got 42" in await run.result()

    assert payments == [("Example Computers", 434_700)]
    # This page was never loaded again.
    await expect(watching.locator("#heading")).to_contain_text("Completed")
    await expect(watching.locator("#timeline")).to_contain_text(re.compile("VM woke.*Within budget", re.S))
    await expect(watching.locator("[data-step=buyer]")).to_contain_text("Done")
    link = await watching.get_by_role("link", name="Open in Temporal").get_attribute("href")
    assert link.endswith(f"/namespaces/default/workflows/tenant%3A{us.name}%3Apo%2F7")


async def test_rejecting_on_a_phone_while_no_worker_is_up(harness, us, page):
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE | {"payee": "W" * 300}, id="x" * 200)
        await open_request(run)
    asked_of = set()
    page.on("request", lambda sent: asked_of.add(sent.url.split("/")[2]))

    await page.goto(f"{us.url}/sign-in#{await us.token('approver')}")
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("link", name="Sign off")).to_be_visible()
    await fits(page, "long-inbox")
    await page.get_by_role("link", name="Sign off").click()
    await expect(page.get_by_role("button", name="Reject")).to_be_visible()
    await fits(page, "long-request")
    await page.get_by_role("button", name="Reject").click()
    await expect(page.get_by_role("article")).to_contain_text("Your rejection is queued")
    async with harness.serve(gated):
        await expect(page.get_by_role("article")).to_contain_text("Rejected by tester")
    await page.goto(f"{us.url}/runs/{run.id}")
    await fits(page, "long-run")
    assert asked_of == {us.url.split("/")[2]}
