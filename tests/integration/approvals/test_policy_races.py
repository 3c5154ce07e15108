"""Votes, edits and deadlines that meet, and the rules that PostgreSQL keeps whoever writes."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

from perdure import Conflict, Escalate, Forbidden
from perdure.messages.signals import Decision
from perdure.store.database import WriteConflict
from perdure.store.ledger import decisions, kinds, requests, voting
from perdure.testing import eventually
from perdure.values import Stored
from tests.paying import INVOICE, Payments, pay_then_repeat
from tests.repairs import audited, ended
from tests.waiting import entries, open_request

APP = Path(__file__).with_name("policy_app.py")


async def started(client, count):
    runs = [await client.start("pay", INVOICE, by="sam") for _ in range(count)]
    return [(run, await open_request(run)) for run in runs]


async def test_the_last_two_votes_at_once(harness, client, model, database):
    bank = Payments(model)
    async with harness.serve(bank.pipeline("tool", quorum=2)):
        *signalled, (direct, asked) = await started(client, 4)
        for run, request in signalled:
            racing = (client.approve(request.id, by=name, wait=60) for name in ("ada", "bob", "cleo", "ada"))
            fates = await asyncio.gather(*racing, return_exceptions=True)
            assert sum(isinstance(each, Conflict) for each in fates) == 2, fates
            await run.result(60)

        # A workflow records its signals one by one. Two workers that both think they have it would not.
        ledger = (await requests.find(database, client.tenant, asked.id)).ledger(database, client.tenant)
        votes = [Decision(id=asked.id, decision="approve", by=name) for name in ("ada", "bob", "cleo")]
        racing = (decisions.record(ledger, vote, vote.by, Stored(None)) for vote in votes)
        fates = await asyncio.gather(*racing, return_exceptions=True)
        assert sum(isinstance(each, Conflict) for each in fates) == 1, fates
        await direct.retry()
        await direct.result(60)
    assert bank.paid == [INVOICE] * 4
    for run, request in [*signalled, (direct, asked)]:
        assert len({vote.by for vote in (await client.request(request.id)).votes}) == 2
        await audited(client, run)


async def test_a_vote_against_an_edit(harness, client, model):
    bank, winners = Payments(model), set()
    async with harness.serve(bank.pipeline("tool", quorum=2, editable=["cents"])):
        for (run, request), (vote_delay, edit_delay) in zip(
            await started(client, 5), [(0, 0), (0, 0), (0, 0.01), (0, 3), (3, 0)], strict=True
        ):
            await client.approve(request.id, by="ada")

            async def after(seconds, request=request, **said):
                await asyncio.sleep(seconds)
                return await client.approve(request.id, wait=60, **said)

            vote, edit = await asyncio.gather(
                after(vote_delay, by="bob"),
                after(edit_delay, by="cleo", edits={"cents": 1}),
                return_exceptions=True,
            )
            assert isinstance(vote, Conflict) != isinstance(edit, Conflict), (vote, edit)
            if edit_won := isinstance(vote, Conflict):
                second = await open_request(run, request)
                assert ([each.by for each in second.votes], bank.paid) == (["cleo"], [])
                await client.approve(second.id, by="ada")
            await run.result(60)
            assert (bank.paid.pop()["cents"], bank.paid) == (1 if edit_won else 1000, [])
            winners.add(edit_won)
            await audited(client, run)
    assert winners == {True, False}


async def test_an_escalation_and_a_last_vote_against_expiry(harness, client):
    bank, deadline = Payments(), 4
    pipelines = [
        bank.pipeline(
            "step",
            name=f"pay{n}",
            quorum=2,
            expires=deadline,
            escalate=Escalate(after=deadline - early, roles=["cfo"]),
        )
        for n, early in enumerate([0, 0.01, 0.03, 0.1, 0.3, 3])
    ]

    async def race(pipeline):
        run = await client.start(pipeline, INVOICE)
        [asked] = await eventually(lambda: entries(run, "request"))

        async def escalated_or_expired():
            return await entries(run, "escalated") or await entries(run, "expired")

        id = asked.facts["request"]
        await asyncio.gather(client.approve(id, by="ada"), return_exceptions=True)
        await eventually(escalated_or_expired)
        await asyncio.gather(client.approve(id, by="cleo", roles=["cfo"]), return_exceptions=True)
        shown, request = await ended(run), await client.request(id)
        assert all(
            each.at < request.expires_at for each in [*await entries(run, "escalated"), *request.votes]
        )
        expected = ("completed", "used", 1) if len(request.votes) == 2 else ("rejected", "expired", 0)
        assert (shown.status, request.status, len(await run.effects())) == expected
        await audited(client, run)
        return shown.status

    async with harness.serve(*pipelines):
        statuses = await asyncio.gather(*map(race, pipelines))
    assert statuses[0] == "rejected" and len(bank.paid) == statuses.count("completed")


async def test_a_kill_between_votes_and_just_after_each_is_recorded(harness, client, model, tmp_path):
    model.script = pay_then_repeat
    env = {"PAYMENTS": str(tmp_path / "paid"), "PYTHONPATH": str(APP.parents[3])}
    worker = await harness.worker(APP, env=env)
    [(run, first)] = await started(client, 1)
    await client.approve(first.id, by="ada")
    worker.kill()
    assert not (await client.approve(first.id, by="bob", edits={"cents": 900}, wait=0)).recorded

    # This worker dies with the edit committed and Temporal not told, so the signal is handled twice.
    worker = await harness.worker(APP, env=env | {"DIE_AT": "after_decision"})
    second = await open_request(run, first)
    await eventually(lambda: not worker.running)
    await harness.worker(APP, env=env)
    assert [each.by for each in second.votes] == ["bob"] and not (tmp_path / "paid").exists()
    await client.approve(second.id, by="ada", wait=90)
    await run.result(90)
    assert [json.loads(line) for line in (tmp_path / "paid").read_text().splitlines()] == [
        INVOICE | {"cents": 900}
    ]
    assert [len(await entries(run, kind)) for kind in ("edit", "vote", "decision", "refused")] == [1, 2, 1, 0]
    await audited(client, run)


async def test_the_database_keeps_the_policy_whoever_writes(harness, client, database):
    policy = {
        "quorum": 3,
        "exclude_starter": True,
        "editable": ["cents"],
        "escalate": Escalate(after=3600, roles=["cfo"]),
    }
    async with harness.serve(Payments().pipeline("approval", **policy)):
        [(_, shown)] = await started(client, 1)
    request = await requests.find(database, client.tenant, shown.id)
    ledger = request.ledger(database, client.tenant)

    async def append(facts):
        await ledger.append([request.entry.follow(facts, {"by": "", "reason": ""})])

    def by(name):
        return kinds.Answer(request=request.id, signal=name, voter=voting.voter(ledger, name))

    await append(by("ada").extend(kinds.Vote))
    await append(kinds.Escalated(request=request.id))
    for facts, error in [
        (by("ada").extend(kinds.Vote), Forbidden),
        (by("sam").extend(kinds.Vote), Forbidden),
        (by("bob").extend(kinds.Decision, status="approved"), Forbidden),
        # This is what a worker of release 0.1.0 would write.
        (replace(by("bob"), voter="").extend(kinds.Decision, status="approved"), Forbidden),
        (by("bob").extend(kinds.Edit, fields=["input.vendor"], successor="req_1"), Forbidden),
        (by("sam").extend(kinds.Edit, fields=["input.cents"], successor="req_1"), Forbidden),
        (kinds.Used(request=request.id), WriteConflict),
        (kinds.Escalated(request=request.id), WriteConflict),
    ]:
        with pytest.raises(error):
            await append(facts)
    await append(by("bob").extend(kinds.Vote))
    with pytest.raises(Forbidden):
        await append(by("ada").extend(kinds.Decision, status="approved"))
    await append(by("cleo").extend(kinds.Decision, status="approved"))
    with pytest.raises(WriteConflict):
        await append(kinds.Reminded(request=request.id))
