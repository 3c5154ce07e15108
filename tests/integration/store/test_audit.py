"""`perdure audit` passes sound ledgers, and names the entry at fault in a damaged one."""

import asyncpg
import pytest

from perdure import Approval, NotFound, Pipeline
from perdure.store.audit import walk
from tests.paying import INVOICE, Payments
from tests.repairs import Bank, ended, request_of
from tests.waiting import entries, open_request


@pytest.fixture
async def refunded(harness, client):
    """A run that paid under approval, paid again with consent, and was cancelled with undo."""
    bank = Bank()
    steps = [Approval("first"), bank.pay(), bank.ship(approval=True), Approval("last")]
    async with harness.serve(Pipeline("order", steps=steps)):
        run = await client.start("order")
        seen = []

        async def approve(count):
            for _ in range(count):
                seen.append(await request_of(run, "approval", *seen))
                await client.approve(seen[-1].id)

        await approve(2)
        seen.append(await request_of(run, "approval", *seen))
        await run.rollback("pay")
        await approve(2)
        await request_of(run, "approval", *seen)
        await run.cancel(undo=True)
        await ended(run)
    assert bank.log == ["pay", "ship", "pay", "ship", "refund", "refund"]
    return run


async def damage(harness, run, *statements):
    """As the tables' owner, with their triggers off. Each statement may use $1, the run's uid."""
    uid = (await run.show()).uid
    connection = await asyncpg.connect(harness.stack.owner_url)
    try:
        async with connection.transaction():
            await connection.execute("SET LOCAL search_path = perdure; SET LOCAL perdure.tenant = 'default'")
            await connection.execute("ALTER TABLE ledger DISABLE TRIGGER append_only")
            for statement in statements:
                await connection.execute(statement, uid)
            await connection.execute("ALTER TABLE ledger ENABLE TRIGGER append_only")
    finally:
        await connection.close()


def change(entry, assignment):
    return f"UPDATE ledger SET {assignment} WHERE run = $1 AND seq = {entry.seq}"


def blank(entry):
    return change(entry, "kind = 'note', facts = '{}', position = '!note', topic = NULL")


def gap(find):
    entry = find("write")[1]
    return [f"DELETE FROM ledger WHERE run = $1 AND seq = {entry.seq}"], entry, "gapless"


def lost_end(find):
    [entry] = find("ended")
    return [f"DELETE FROM ledger WHERE run = $1 AND seq = {entry.seq}"], entry, "gapless"


def rejected_but_used(find):
    decision = find("decision", "ship")[0]
    return (
        [change(decision, """facts = facts || '{"status": "rejected"}'""")],
        find("used", "ship")[0],
        "approval",
    )


def never_asked(find):
    asked = [find(kind, "ship")[0] for kind in ("request", "decision", "used")]
    return [blank(entry) for entry in asked], find("intent", "ship")[0], "approval"


def approval_step_skipped(find):
    return [blank(find("done", "first")[0])], find("intent", "pay")[0], "approval"


def retried_unasked(find):
    intent, completion = find("intent", "pay")[0], find("completion", "pay")[0]
    retry = f"""kind = 'retry', facts = '{{"intent": {intent.seq}}}'"""
    return [change(completion, retry)], completion, "effect"


def completed_twice(find):
    completion, write = find("completion", "pay")[0], find("write", "pay")[0]
    copy = (
        f"kind = 'completion', facts = (SELECT facts FROM ledger WHERE run = $1 AND seq = {completion.seq})"
    )
    return [change(write, copy)], write, "effect"


def repeated_without_consent(find):
    intent = find("intent", "pay")[1]
    asked = [find(kind, "pay")[0] for kind in ("request", "decision", "used")]
    return [*map(blank, asked), change(intent, "facts = facts - 'repeats' - 'gated'")], intent, "consent"


def refund_dropped(find):
    seq = find("intent", "pay")[0].seq
    undo = [entry for place in (f"!undo:{seq}", f"!debt:{seq}") for entry in find(None, place)]
    return [blank(entry) for entry in undo], find("cancel")[0], "debt"


def settled_unpaid(find):
    seq = find("intent", "pay")[0].seq
    return [blank(entry) for entry in find(None, f"!undo:{seq}")], find("settled", f"!debt:{seq}")[0], "debt"


def owed_but_unlisted(find):
    seq = find("intent", "pay")[0].seq
    gone = [*find(None, f"!undo:{seq}"), *find("settled", f"!debt:{seq}")]
    return [blank(entry) for entry in gone], find("owed", f"!debt:{seq}")[0], "debt"


def contradiction_unreported(find):
    intent, completion, write = (find(kind, "ship")[0] for kind in ("intent", "completion", "write"))
    late = (
        f"""kind = 'late', facts = '{{"intent": {intent.seq}, "attempt": {intent.seq}, "outcome": "ok"}}'"""
    )
    refused = change(completion, """facts = facts || '{"outcome": "refused"}'""")
    return [refused, change(write, late)], write, "conflict"


@pytest.mark.parametrize(
    "harm",
    [
        gap,
        lost_end,
        rejected_but_used,
        never_asked,
        approval_step_skipped,
        retried_unasked,
        completed_twice,
        repeated_without_consent,
        refund_dropped,
        settled_unpaid,
        owed_but_unlisted,
        contradiction_unreported,
    ],
)
async def test_the_entry_at_fault_is_named(harness, client, refunded, monkeypatch, harm):
    ledger = await refunded.ledger()
    # So that a call's entries fall on several pages.
    monkeypatch.setattr(walk, "_PAGE", 4)
    assert (await refunded.audit()).faults == []

    def find(kind, position=None):
        return [e for e in ledger if kind in (None, e.kind) and position in (None, e.position)]

    statements, entry, rule = harm(find)
    await damage(harness, refunded, *statements)
    faults = (await client.audit(refunded.id)).faults
    assert (entry.seq, rule) in [(fault.seq, fault.rule) for fault in faults], faults


@pytest.mark.parametrize("form", ["step", "tool"])
async def test_a_policy_that_was_not_kept_is_named(harness, client, model, form):
    policy = {"quorum": 2, "exclude_starter": True, "editable": ["cents"], "expires": 3600}

    def voter(name):
        return f"""facts = facts || '{{"voter": "{name}"}}'"""

    def other_arguments(found):
        if form == "step":
            return blank(found["write"][-2])
        call = next(entry for entry in found["intent"] if entry.facts.get("tool") == "pay")
        return change(call, "payload = (SELECT payload FROM ledger WHERE run = $1 AND seq = 1)")

    harms = [
        (lambda found: blank(found["vote"][0]), "1 of the 2 different approvers"),
        (lambda found: change(found["vote"][0], voter(found["decision"][0].facts["voter"])), "1 of the 2"),
        (lambda found: change(found["vote"][0], voter(found["request"][0].facts["excluded"][0])), "started"),
        (lambda found: change(found["decision"][0], "at = at + interval '2 hours'"), "after its deadline"),
        (other_arguments, "with other arguments"),
    ]
    async with harness.serve(Payments(model).pipeline(form, **policy)):
        for harm, message in harms:
            run = await client.start("pay", INVOICE, by="sam")
            first = await open_request(run)
            await client.approve(first.id, by="ada", edits={"cents": 900})
            await client.approve((await open_request(run, first)).id, by="bob")
            await run.result(60)
            assert (await run.audit()).faults == []
            kinds = ("request", "vote", "decision", "intent", "write")
            await damage(harness, run, harm({kind: await entries(run, kind) for kind in kinds}))
            faults = (await run.audit()).faults
            assert any(each.rule == "approval" and message in each.message for each in faults), faults


async def test_the_command_exits_1_for_a_fault_and_sees_one_tenant(harness, client, refunded):
    count = (await refunded.show()).entries
    sound = (await harness.cli("audit", refunded.id, "--json")).json()
    assert sound == {"runs": 1, "entries": count, "faults": [], "unknown": [], "truncated": False}
    await damage(harness, refunded, "DELETE FROM ledger WHERE run = $1 AND seq = 5")
    broken = await harness.cli("audit")
    assert broken.code == 1
    assert f"{refunded.id}, entry 5 (gapless): Entry 5 is missing." in broken.stdout
    other = await harness.cli("audit", "--tenant", harness.unique("acme"))
    assert (other.code, other.stdout.strip()) == (0, "Runs: 0. Entries: 0. Faults: 0.")
    assert (await harness.cli("audit", "no-such-run")).code == 2
    with pytest.raises(NotFound):
        await client.for_tenant(harness.unique("acme")).audit(refunded.id)


async def test_an_erased_run_is_still_audited(client, refunded):
    entries = (await refunded.show()).entries
    await client.erase(refunded.id)
    report = await client.audit(refunded.id)
    assert (report.entries, report.faults) == (entries, [])
