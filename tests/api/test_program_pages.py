"""The console's pages for a program in a VM, in Chromium."""

from perdure import Command, Pipeline
from tests.api.browsing import fits, press, says, sign_in
from tests.bank import Bank
from tests.sandboxing import LONG, hosting
from tests.waiting import open_request


async def test_a_programs_output_streams_and_its_request_is_shown_with_its_files(harness, us, page):
    await sign_in(page, us, "approver")
    with Bank() as bank:
        wait = f"curl -s {bank.url}/slow >/dev/null"
        program = f"echo '<i>Working</i>'; {wait}; echo 'due: 5' > bill.txt; {bank.pay('<b>cents=5')}"
        async with hosting(harness, Pipeline("p", steps=[Command("pay", program, sandbox=bank.sandbox())])):
            run = await us.client.start("p")
            await page.goto(f"{us.url}/runs/{run.id}")
            await page.get_by_text("<i>Working</i>", exact=True).wait_for(timeout=LONG * 1000)
            await fits(page, "program-running")
            bank.gate.set()
            await page.goto(f"{us.url}/inbox/{(await open_request(run, timeout=LONG)).id}")
            await page.get_by_text("bill.txt").click()
            await says(page, "POST", f"{bank.url}/pay", "<b>cents=5", "Files changed in pay", "due: 5")
            await fits(page, "program-request")
            await press(page, "Approve")
            assert await run.result(LONG) == "<i>Working</i>\nreceipt 1"
            await run.vm(by="ada", roles=["inspector"]).run("cat bill.txt")
    await page.goto(f"{us.url}/runs/{run.id}")
    await says(page, "cat bill.txt", "ada")
    await fits(page, "program-done")
