"""The examples apart from the demo's, with no model configured."""

import codecs
import json
import shutil
from pathlib import Path

import pytest

from perdure import RunFailed
from tests.frameworks import FRAMEWORKS
from tests.waiting import open_request

EXAMPLES = Path(__file__).parents[2] / "examples"
DOCUMENTS = EXAMPLES / "research" / "documents"


@pytest.fixture(autouse=True)
def no_model(harness, monkeypatch, model):
    for name in model.env:
        monkeypatch.delenv(name)
    yield
    assert model.requests == []


async def test_the_contract_is_revised_until_both_reviews_pass(harness, client):
    async with harness.serve(EXAMPLES / "contracts" / "app.py"):
        run = await client.start(
            "contract", json.loads((EXAMPLES / "contracts" / "matter.json").read_bytes())
        )
        request = await open_request(run)
        assert request.arguments["risk"] == {"level": "low", "objections": []}
        assert request.arguments["compliance"] == {"objections": []}
        await client.approve(request.id)
        text = await run.result()
    assert text == request.arguments["draft"]
    assert "Example Freight Inc pays $48,000. Invoices are due within 30 days." in text
    assert "capped at the fees paid" in text
    assert (await run.state())["draft"].version == 2


async def test_the_research_team_fills_the_table_however_its_files_are_saved(
    harness, client, tmp_path, monkeypatch
):
    async with harness.serve(EXAMPLES / "research" / "app.py"):
        clean = await (await client.start("research", {})).result()

        monkeypatch.setenv("RESEARCH_FOLDER", str(tmp_path))
        with pytest.raises(RunFailed, match="must hold 1 to 100"):
            await (await client.start("research", {})).result()

        shutil.copytree(DOCUMENTS, tmp_path, dirs_exist_ok=True)
        for path in tmp_path.iterdir():
            path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
        (tmp_path / "wide.txt").write_text("The Wide One costs €5.", encoding="utf-16")
        saved = await (await client.start("research", {})).result()

    table = {
        name: [(cell["status"], cell["value"]) for cell in row.values()]
        for name, row in clean["table"].items()
    }
    assert table == {
        "Brindle K2": [("filled", "1.5 litres"), ("filled", "€39"), ("filled", "2 years")],
        "Quillon Mini": [("filled", "0.6 litres"), ("filled", "€27"), ("missing", None)],
        "Tarnwell Pro": [("conflict", None), ("filled", "€89"), ("uncertain", "5 years")],
    }
    assert list(clean["table"]["Tarnwell Pro"]["capacity"]["sources"]) == [
        "shop-review.txt",
        "tarnwell-pro.md",
    ]
    assert saved["table"] == clean["table"]
    assert (clean["problems"], saved["problems"]) == (
        [],
        ["Error: wide.txt is not UTF-8 text. Save it as UTF-8."],
    )


async def test_the_invoice_is_read_from_its_pdf_and_paid_after_approval(
    harness, client, tmp_path, monkeypatch
):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    sample = EXAMPLES / "invoices" / "invoice.pdf"
    async with harness.serve(EXAMPLES / "invoices" / "app.py"):
        started = await harness.cli("start", "invoice", "--file", f"scan={sample}", "--json")
        run = client.run(started.json()["id"])
        request = await open_request(run)
        assert (request.tool, request.arguments["invoice"]["total_cents"]) == ("payment", 174_250)
        assert await run.effects() == []
        await client.approve(request.id)
        assert await run.result() == "Paid 2041 of Example Office Supply: payment 1, 174250 cents."

        padded = await client.upload(sample.read_bytes().replace(b"$1,742.50", b"$9,742.50"))
        assert (await open_request(await client.start("invoice", {"scan": padded}))).kind == "check_failed"
    assert 0 < (await run.cost()).total.cost < 0.5


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_each_frameworks_desk_refunds_what_a_person_has_approved(harness, client, framework):
    await harness.worker(EXAMPLES / "hosted" / f"with_{framework}.py", env={"PERDURE_MODEL": ""})
    run = await client.start("refund", "Order A-17 came broken.")
    await client.approve((await open_request(run)).id, edits={"cents": 2000})
    assert await run.result(60) == {"refunded": True, "message": "Refunded 2000 cents."}
    for complaint in ("Order A-18 is ugly.", "Nothing came."):
        assert not (await (await client.start("refund", complaint)).result(60))["refunded"]
