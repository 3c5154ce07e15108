"""The record of approvals, by the command line, HTTP and the console."""

import csv
import io
import json

import pytest

from perdure.client import exporting
from tests.api.browsing import fits, press, sign_in
from tests.paying import INVOICE, Payments, each_form
from tests.waiting import open_request

FORMULA = '=HYPERLINK("#", "x")'


def rows(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


@each_form
async def test_it_says_who_approved_what_and_which_effect_followed(harness, model, us, them, form):
    http = await us.http("viewer")
    async with harness.serve(Payments(model).pipeline(form, quorum=2, editable=["cents"], amount="cents")):
        run = await us.client.start("pay", INVOICE, id="007", by="sam")
        first = await open_request(run)
        await us.client.approve(first.id, by="@ada", edits={"cents": 900}, reason=FORMULA)
        await us.client.approve((await open_request(run, first)).id, by="bob", roles=["approver"])
        await run.result(60)
        records = (await http.get("/v1/approvals")).json()
        assert [(r["answer"], r["by"], r["verified"], r["amount"], len(r["effects"])) for r in records] == [
            ("edited", "@ada", False, 1000, 0),
            ("approved", "@ada", False, 900, 1),
            ("approved", "bob", True, 900, 1),
        ]
        last, [effect] = records[-1], await run.effects()
        assert (last["effects"][0]["key"], last["started_by"]) == (effect.key, ["sam"])
        assert (
            last["evidence_hash"]
            == (await run.ledger())[(await us.client.request(last["request"])).seq - 1].hash
        )
        assert (await harness.cli("approvals", "--json", "--tenant", us.name)).json() == records

        table = rows((await http.get("/v1/approvals?format=csv")).content)
        assert [table[0][name] for name in ("run", "by", "reason")] == ["'007", "'@ada", f"'{FORMULA}"]
        assert json.loads(table[2]["arguments"]) == last["arguments"]
        assert (await http.get("/v1/approvals?until=2020-01-01")).json() == []
        assert (await (await them.http("*")).get("/v1/approvals")).json() == []
        await us.client.erase(run.id)
    assert (await http.get("/v1/approvals")).json() == []


async def test_the_console_downloads_it_with_unanswered_requests_too(harness, us, page, monkeypatch):
    monkeypatch.setattr(exporting, "_AT_ONCE", 2)
    async with harness.serve(Payments().pipeline("step")):
        asked = [await open_request(await us.client.start("pay", INVOICE)) for _ in range(3)]
    await sign_in(page, us, "viewer")
    for name in ("cost", "export"):
        await page.goto(f"{us.url}/{name}")
        await fits(page, name)
    async with page.expect_download() as began:
        await press(page, "Download CSV")
    table = rows((await (await began.value).path()).read_bytes())
    assert [(row["request"], row["status"], row["by"]) for row in table] == [
        (r.id, "open", "") for r in asked
    ]


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1", "1e5", "1/2", "a\n=1", "a" * 40_000],
)
def test_a_cell_stays_text(text):
    cell = exporting._cell(text)
    assert cell[0] in "'a" and cell.isprintable() and len(cell) < 32_767
