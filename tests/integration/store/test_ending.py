"""A run with no loose end is ended without a lock. Whatever is written meanwhile must still be seen."""

import pytest

from perdure.store.database import StaleEpoch
from perdure.store.ledger import kinds, loose_ends, requests, runs
from perdure.store.ledger.entries import NewEntry
from perdure.store.ledger.starters import Person


@pytest.fixture
def just_after_the_look(monkeypatch):
    def arrange(write):
        look = loose_ends.head_if_none

        async def look_then_write(ledger):
            head = await look(ledger)
            assert head
            await write()
            return head

        monkeypatch.setattr(loose_ends, "head_if_none", look_then_write)

    return arrange


async def begin_payment(ledger):
    intent = kinds.Intent(tool="pay", effect="once", key="k", scheduled=0)
    return (await ledger.append([NewEntry(intent, "pay", {}, "pay", topic="effect")]))[0]


async def test_an_effect_is_a_loose_end_until_it_has_succeeded(ledger):
    intent = await begin_payment(ledger)
    assert await loose_ends.head_if_none(ledger) is None
    paid = kinds.Completion(intent=intent.seq, tool="pay", outcome="ok", attempt=intent.seq)
    [completion] = await ledger.append([intent.follow(paid, "a receipt")])
    assert await loose_ends.head_if_none(ledger) == completion.seq


async def test_an_effect_that_begins_as_the_run_ends_is_put_in_doubt(ledger, just_after_the_look):
    just_after_the_look(lambda: begin_payment(ledger))
    await runs.end(ledger, "failed", {"message": "It broke."}, 0)
    assert (await runs.current(ledger)).status == "failed"
    assert [request.kind for request in await requests.of_run(ledger, "open")] == ["in_doubt"]


async def test_a_cancellation_that_comes_as_the_run_completes_wins(ledger, just_after_the_look):
    just_after_the_look(lambda: runs.cancel(ledger, Person("ann"), undo=False))
    with pytest.raises(StaleEpoch, match="cancelled"):
        await runs.end(ledger, "completed", {"result": None}, 0)
    assert (await runs.current(ledger)).cancelling
