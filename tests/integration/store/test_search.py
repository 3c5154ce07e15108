"""Runs and requests are found by the beginnings of their words."""

import pytest
from pydantic import BaseModel, SecretStr

from perdure import Approval, InvalidInput, Pipeline
from perdure.store import Database
from perdure.store.ledger import runs, search
from tests.waiting import open_request


class Order(BaseModel):
    vendor: str
    key: SecretStr


async def test_what_is_found_and_what_is_not(harness, client):
    ours, theirs = (client.for_tenant(harness.unique(name)) for name in ("ours", "theirs"))

    async def found(text, client=ours):
        return [run.id for run in await client.runs(search=text)], [
            r.run for r in await client.inbox(search=text)
        ]

    async with harness.serve(Pipeline("buy", input=Order, steps=[Approval("sign_off")])):
        for id, vendor in [("po-x1", "Müller & Söhne"), ("po-x2", "Acme 100%")]:
            await open_request(await ours.start("buy", {"vendor": vendor, "key": "hunter2"}, id=id, by="sam"))
        assert await found("mül sö") == await found("PO-X1") == (["po-x1"], ["po-x1"])
        assert await found("po") == (["po-x2", "po-x1"], ["po-x1", "po-x2"])
        assert (await found("sam acme"), await found("sign acme")) == ((["po-x2"], []), ([], ["po-x2"]))
        for text in (
            "hunter2",
            "cme",
            "acme müller",
            "%",
            "_",
            "' OR 1=1 --",
            "\x00",
            "\ud800",
            "\U0010ffff",
        ):
            assert await found(text) == ([], []), text
        assert await found("acme", theirs) == ([], [])
        listed = await harness.cli("runs", "--search", "acme", "--tenant", ours.tenant, "--json")
        assert [run["id"] for run in listed.json()] == ["po-x2"]
        await ours.run("po-x2").cancel()
        assert [each.run for each in await ours.inbox(search="acme", closed=True)] == ["po-x2"]
        await ours.erase("po-x2")
    assert await found("acme") == ([], []) and await ours.inbox(search="acme", closed=True) == []
    with pytest.raises(InvalidInput, match="at most 200"):
        await ours.runs(search="a" * 201)


async def test_pages_of_a_search_hold_each_match_once(harness, client, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_BATCH", 3)
    ours, database = (
        client.for_tenant(harness.unique("paged")),
        await Database.connect(harness.settings.database_url),
    )
    ids = [f"all-n{n}-{'odd' if n % 2 else 'even'}-n{n}x" for n in range(45)]
    for id in ids:
        await runs.create(database, ours.tenant, id, "buy", "none", None)
    await database.close()
    for text in ("all", "n", "n1", "odd n", "n2 even all"):
        seen = []
        while page := await ours.runs(search=text, limit=4, before=seen[-1].number if seen else None):
            seen += page
        expected = [id for id in ids if all(f"-{word}" in f"-{id}" for word in text.split())]
        assert [run.id for run in seen] == expected[::-1]


async def test_requests_under_a_word_with_many_endings_come_oldest_first(harness, client, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_BATCH", 1)
    monkeypatch.setattr(search, "_FEW_TERMS", 1)
    ours = client.for_tenant(harness.unique("oldest"))
    async with harness.serve(Pipeline("buy", steps=[Approval("ok")])):
        for id in ("po3", "other", "po1", "po2"):
            await open_request(await ours.start("buy", id=id))
    assert [each.run for each in await ours.inbox(search="po")] == ["po3", "po1", "po2"]
